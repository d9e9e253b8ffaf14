"""This module serialises a program, by way of an `OnnxGraph`, as an ONNX model."""

from typing import Any

import numpy as np

from pirlite.formats.onnx.graph import Body, OnnxGraph, OnnxNode, OnnxValue
from pirlite.formats.onnx.translate import translate
from pirlite.ir.program import Program
from pirlite.ir.types import ArrayType, Type, tensors_in
from pirlite.runtime.errors import expect, missing_extra

try:
    from onnx import helper, numpy_helper
except ImportError:
    raise missing_extra("ONNX export", "onnx", "onnx") from None

OPSET, IR_VERSION = 21, 10
_MOST_BYTES = 2**31 - 2**24


def as_onnx(program: Program) -> bytes:
    expect(program.outputs, "a program with outputs", "none")
    return serialized(translate(program), program.metadata)


def serialized(g: OnnxGraph, metadata: dict[str, str] | None = None) -> bytes:
    needed: set[str] = set()
    graph = _graph(g.body, needed, is_outermost=True)
    constants = {name: array for name, array in g.constants.items() if name in needed}
    size = sum(array.nbytes for array in constants.values())
    expect(size < _MOST_BYTES, "weights that fit one ONNX file, of 2 GB", f"{size} bytes")
    for name, array in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
    versions = {"ir_version": IR_VERSION, "opset_imports": [helper.make_opsetid("", OPSET)]}
    model = helper.make_model(graph, producer_name="pirlite", **versions)
    helper.set_model_props(model, metadata or {})
    return bytes(model.SerializeToString())


def _graph(body: Body, needed: set[str], *, is_outermost: bool = False) -> Any:
    """Builds a `GraphProto` without dead nodes, adding every name that is read to `needed`."""
    needed.update(term.name for term, _ in body.outputs)
    nodes = []
    for node in reversed(body.nodes):
        if not needed.isdisjoint(term.name for term in node.outputs):
            needed.update(term.name for term in node.inputs if term is not None)
            nodes.append(_node(node, needed))
    inputs, outputs = (
        [_declared(term, type, is_outermost) for term, type in ports]
        for ports in (body.inputs, body.outputs)
    )
    return helper.make_graph(nodes[::-1], "main" if is_outermost else "block", inputs, outputs)


def _node(node: OnnxNode, needed: set[str]) -> Any:
    def attribute(value: Any) -> Any:
        if isinstance(value, Body):
            return _graph(value, needed)
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    inputs = ["" if term is None else term.name for term in node.inputs]
    outputs = [term.name for term in node.outputs]
    attributes = {name: attribute(value) for name, value in node.attributes.items()}
    return helper.make_node(node.kind, inputs, outputs, f"{node.kind}_{outputs[0]}", **attributes)


def _declared(term: OnnxValue, type: Type, names_its_axes: bool) -> Any:
    (tensor,) = tensors_in(type)
    given = dict(enumerate(term.g.size_names.get(term.name, ())))
    shape = [
        (given.get(axis) or f"{term.name}_{axis}") if size is None and names_its_axes else size
        for axis, size in enumerate(tensor.shape)
    ]
    declared = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)
    is_list = isinstance(type, ArrayType)
    return helper.make_value_info(
        term.name, helper.make_sequence_type_proto(declared) if is_list else declared
    )
