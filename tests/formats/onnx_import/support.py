"""Makes small ONNX models, and compares pirlite with ONNX Runtime on them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import pirlite as pl
from tests.support import assert_close


class Fed:
    """An operand that is an input of the model. Any other array is an initializer."""

    def __init__(self, array, open_axes=None):
        self.array, self.open_axes = np.asarray(array), open_axes


def model_of_graph(graph, opset=19, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **options)


def model_of_node(kind, operands, *, outputs=1, opset=19, is_open=False, **attributes):
    """The model and its feeds. With `is_open`, the inputs' sizes are unknown."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(operands)]
    fed = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, Fed)}
    weights = [
        numpy_helper.from_array(np.asarray(x), name)
        for name, x in zip(names, operands, strict=True)
        if name and name not in fed
    ]

    def port(name, x):
        axes = range(x.array.ndim) if x.open_axes is None else x.open_axes
        shape = [None if is_open and at in axes else n for at, n in enumerate(x.array.shape)]
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.array.dtype), shape
        )

    domain, _, kind = kind.rpartition(".")
    results = [f"y{at}" for at in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    ports = [helper.make_empty_tensor_value_info(name) for name in results if name]
    graph = helper.make_graph([node], "graph", [port(*x) for x in fed.items()], ports, weights)
    return model_of_graph(graph, opset), {name: x.array for name, x in fed.items()}


def parsed(text, opset=19):
    """From ONNX's own text form."""
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}'
    )


def by_onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_like_onnx_runtime(model, *all_feeds, opt=1, tolerance=1e-5):
    run = pl.compile(pl.load(model), opt)
    for feeds in all_feeds:
        for found, expected in zip(run(feeds).values(), by_onnx_runtime(model, feeds), strict=True):
            assert_close(found, expected, tolerance)
    return run
