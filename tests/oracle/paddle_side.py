"""What the child process does with Paddle. Results always come from running the saved file."""

import warnings

import ml_dtypes
import numpy as np
import paddle
import paddle.inference

from tests.compat.transcripts import paddle_transcript
from tests.oracle import eager_models

warnings.simplefilter("ignore")


def export(prefix, code, feeds, settings, is_batch_unknown):
    """Save the program that an expression builds, in which each feed and setting is a name."""
    paddle.enable_static()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        inputs = {
            name: paddle.static.data(name, _shape(x, is_batch_unknown), x.dtype.name)
            for name, x in feeds.items()
        }
        names = {"paddle": paddle, "F": paddle.nn.functional, "nn": paddle.nn, "np": np}
        results = eval(code, names | {"setitem": paddle.static.setitem} | inputs | settings)
        executor = paddle.static.Executor("cpu")
        executor.run(startup)
        paddle.static.save_inference_model(
            prefix,
            [value for value in inputs.values() if not value.use_empty()],
            paddle.utils.flatten(results),
            executor,
            program=main,
        )
    return run(prefix, [feeds])[0]


def export_eager(prefix, name, specs, separate_parameters=False):
    """Save a function or a layer of `eager_models`, as users do."""
    paddle.disable_static()
    paddle.seed(0)
    model = getattr(eager_models, name)
    if isinstance(model, type):
        model = model()
        model.eval()
    inputs = [paddle.static.InputSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()]
    static = paddle.jit.to_static(model, input_spec=inputs, full_graph=True)
    paddle.jit.save(static, prefix, separate_parameters=separate_parameters)


def run(prefix, calls):
    """The outputs of each call, with one scope for them all."""
    paddle.enable_static()
    executor = paddle.static.Executor("cpu")
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, names, fetched = paddle.static.load_inference_model(prefix, executor)
        feeds = [{name: _for_paddle(call[name]) for name in names} for call in calls]
        # Paddle's own conversion refuses a tensor that has a LoD.
        calls = (executor.run(program, x, fetched, return_numpy=False) for x in feeds)
        return [[_from_paddle(np.array(tensor)) for tensor in call] for call in calls]


def predict(prefix, feeds):
    """As `run` for one call, through Paddle Inference, which is how models are deployed."""
    paddle.disable_static()
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]


def call_loaded(prefix, feeds):
    """As `run` for one call, through `paddle.jit.load`."""
    paddle.disable_static()
    results = paddle.jit.load(prefix)(*map(paddle.to_tensor, feeds.values()))
    return [result.numpy() for result in paddle.utils.flatten(results)]


def _shape(array, is_batch_unknown):
    return [-1, *array.shape[1:]] if is_batch_unknown and array.ndim > 1 else list(array.shape)


def _for_paddle(array):
    """In NumPy, Paddle keeps bfloat16 as uint16."""
    return array.view("uint16") if array.dtype == ml_dtypes.bfloat16 else array


def _from_paddle(array):
    return array.view(ml_dtypes.bfloat16) if array.dtype == "uint16" else array


def inference_transcript():
    return paddle_transcript(paddle.inference)
