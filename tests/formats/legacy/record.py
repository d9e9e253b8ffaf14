"""Has an old Paddle save and run many small programs, and packs them with its answers.

    python -m tests.formats.legacy.record [CASES_FOR_EACH_CALL] [ARCHIVE]

Run it with Paddle 1.8.5 (on Python 3.7), and with Paddle 2.6.2 and ml_dtypes.
"""

import importlib
import io
import itertools
import os
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle

IS_PADDLE_1 = paddle.__version__.startswith("1.")
if IS_PADDLE_1:
    from paddle import fluid
    from paddle.fluid import layers
    from paddle.fluid.proto.framework_pb2 import ProgramDesc
else:
    from paddle import base as fluid
    from paddle.base.proto.framework_pb2 import ProgramDesc

FAULTY = [
    # Paddle 2.6.2 reads outside its tensors for some of these, or gives what no one means.
    "paddle.gather(x, i, axis)",
    "paddle.take_along_axis(x, i, axis, spread)",
    "paddle.strided_slice(x, [1], [a], [b], [c])",
    "paddle.diagonal(x, k, a, b), paddle.trace(x, k, a, b)",
    "F.grid_sample(x, grid, mode, outside, corners)",
    # pirlite refuses a few of these: an index without entries, and a rank that sizes decide.
    "paddle.linalg.solve(x, y)",
    "paddle.gather_nd(x, i)",
]
LAYOUTS = [(None, None), ("net", "weights"), ("model", "params"), (None, "__params__")]


def op(type, slots, **given):
    """Adds an op. A keyword in capitals is an input slot."""
    block = fluid.default_main_program().current_block()
    outputs = {slot: block.create_var(dtype="float32") for slot in slots.split()}
    inputs = {name: x for name, x in given.items() if name[0].isupper()}
    attributes = {name: x for name, x in given.items() if name not in inputs}
    block.append_op(type=type, inputs=inputs, outputs=outputs, attrs=attributes)
    return list(outputs.values()) if len(outputs) > 1 else outputs[slots]


def export(folder, code, feeds, settings, number):
    """Saves the program that an expression builds, and gives its answers."""
    main, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        data = fluid.data if IS_PADDLE_1 else paddle.static.data
        inputs = {
            name: data(name, [-1, *x.shape[1:]] if number % 2 and x.ndim > 2 else x.shape, x.dtype)
            for name, x in feeds.items()
        }
        if IS_PADDLE_1:
            names = {"L": layers, "fluid": fluid}
        else:
            names = {"F": paddle.nn.functional, "nn": paddle.nn, "setitem": paddle.static.setitem}
        results = eval(code, {"paddle": paddle, "np": np, "op": op, **names, **inputs, **settings})
        results = (layers if IS_PADDLE_1 else paddle).utils.flatten(results)
    executor.run(startup)
    read = {name for block in main.blocks for op in block.ops for name in op.input_arg_names}
    inputs = {name: x for name, x in inputs.items() if name in read}
    if not IS_PADDLE_1:
        prefix = str(folder / "model")
        paddle.static.save_inference_model(
            prefix, [*inputs.values()], results, executor, program=main
        )
        return answers(paddle.static.load_inference_model(prefix, executor), feeds)
    layout = LAYOUTS[number % len(LAYOUTS)]
    fluid.io.save_inference_model(str(folder), list(inputs), results, executor, main, *layout)
    weights = layout[1] if (folder / str(layout[1])).exists() else None
    return answers(fluid.io.load_inference_model(str(folder), executor, layout[0], weights), feeds)


def export_eager(folder, name):
    paddle.disable_static()
    model = getattr(importlib.import_module("tests.oracle.eager_models"), name)
    if isinstance(model, type):
        model = model()
        model.eval()
    specs = [paddle.static.InputSpec([None, 4], "float32", "x")]
    paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), str(folder / "model"))
    paddle.enable_static()
    loaded = paddle.static.load_inference_model(str(folder / "model"), fluid.Executor("cpu"))
    calls = [(3, 1), (5, -1), (1, 0), (6, -0.3)]
    noise = np.random.RandomState(0).randn
    return [answers(loaded, {"x": (noise(n, 4) + shift).astype("f")}) for n, shift in calls]


def answers(loaded, feeds):
    program, names, fetched = loaded
    feeds = {name: feeds[name] for name in names}
    outputs = fluid.Executor(fluid.CPUPlace()).run(program, feeds, fetched, return_numpy=False)
    return feeds, list(map(np.array, outputs))


def keep(folder, what, calls):
    if any(y.dtype == "uint16" for _, outputs in calls for y in outputs):  # it stands for bfloat16
        return False
    arrays = {}
    for call, (feeds, outputs) in enumerate(calls):
        arrays.update({f"{call} in {name}": x for name, x in feeds.items()})
        arrays.update({f"{call} out {number}": y for number, y in enumerate(outputs)})
    np.savez(folder / "answers.npz", **arrays)
    (folder / "what.txt").write_text(what)
    return True


def record_sweep(root, code, cases, most):
    kept = 0
    for number in np.random.RandomState(0).permutation(len(cases)):
        feeds = {name: x for name, x in cases[number].items() if isinstance(x, np.ndarray)}
        settings = {name: x for name, x in cases[number].items() if name not in feeds}
        if kept < most and not any("float16" in x.dtype.name for x in feeds.values()):
            folder = Path(f"{root}_{number}")
            try:
                with fluid.scope_guard(fluid.Scope()):
                    call = export(folder, code, feeds, settings, number + len(code))
                kept += keep(folder, f"{code} with {settings}", [call])
            except Exception:  # this release has no such function or kernel
                continue


def in_a_child(function, *arguments):
    """Paddle can crash, or never end."""
    if os.fork() == 0:
        signal.alarm(40)
        try:
            function(*arguments)
        finally:
            os._exit(0)
    os.wait()


def without_tracebacks(data):
    program = ProgramDesc.FromString(data)
    for op in itertools.chain(*(block.ops for block in program.blocks)):
        for attribute in op.attrs:
            if attribute.name == "op_callstack":
                del attribute.strings[:]
    return program.SerializeToString()


def pack(root, archive):
    with tarfile.open(archive, "w:xz") as packed:
        for file in sorted(x for done in root.glob("*/what.txt") for x in done.parent.iterdir()):
            data = file.read_bytes()
            is_a_program = file.name in ("__model__", "net", "model", "model.pdmodel")
            data = without_tracebacks(data) if is_a_program else data
            entry = tarfile.TarInfo(str(file.relative_to(root)))
            entry.size = len(data)
            packed.addfile(entry, io.BytesIO(data))


def main(most=None, archive=None):
    if IS_PADDLE_1:
        sweeps, eager = importlib.import_module("tests.formats.legacy.paddle_1_sweeps").SWEEPS, []
    else:
        paddle.enable_static()
        for file in sorted(Path("tests/oracle").glob("sweeps*.py")):
            importlib.import_module(f"tests.oracle.{file.stem}")
        importlib.import_module("tests.formats.legacy.paddle_2_sweeps")
        sweeps = sys.modules["tests.oracle.sweeps"].SWEEPS
        models = vars(importlib.import_module("tests.oracle.eager_models"))
        eager = [name for name, x in models.items() if callable(x)]
    with tempfile.TemporaryDirectory() as root:
        for number, (code, cases) in enumerate(sweeps.items()):
            if code not in FAULTY:
                count = int(most or (4 if IS_PADDLE_1 else 1))
                in_a_child(record_sweep, Path(root, str(number)), code, cases, count)
        for name in eager:
            in_a_child(lambda at: keep(at, at.name, export_eager(at, at.name)), Path(root, name))
        pack(Path(root), archive or Path(__file__).with_name(f"{paddle.__version__}.tar.xz"))


if __name__ == "__main__":
    main(*sys.argv[1:])
