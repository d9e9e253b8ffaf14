"""This module reads an ONNX graph's declared inputs. Other declared shapes are not trusted."""

import contextlib
import re
from typing import Any

from pirlite.formats.onnx.node import Unsupported, need
from pirlite.formats.onnx.tensors import dtype_called
from pirlite.runtime.dtypes import DType
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType

_NO_NAME = re.compile(r"(?i)\?.*|[\W\d]*|none|unk|unknown|dyn|dynamic|any")
"""Placeholder names that exporters give to every unknown size, and that imply no equality."""
_KEEPING_THE_RANK = {
    *("Abs", "Add", "BatchNormalization", "Cast", "Clip", "Concat", "Div", "Dropout", "Exp"),
    *("Identity", "LeakyRelu", "Mul", "Neg", "Pad", "Relu", "Resize", "Sigmoid", "Slice"),
    *("Softmax", "Sub", "Tanh"),
}
_RANKS = {"Gemm": 2, "LSTM": 3, "GRU": 3, "RNN": 3}


def inputs_of(graph: Any) -> list[Any]:
    """Returns the graph's inputs, except those with an initializer, which are weights."""
    weights = {x.name for x in graph.initializer} | {
        x.values.name for x in graph.sparse_initializer
    }
    return [port for port in graph.input if port.name not in weights]


def declared_dtype(port: Any) -> DType:
    """Returns the dtype of an input or output. An optional tensor is assumed to be present."""
    type = port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type
    need(type.HasField("tensor_type"), "that is no tensor")
    return dtype_called(type.tensor_type.elem_type)


def declared_shape(port: Any) -> list[int | str | None] | None:
    type = port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type
    return (
        list(map(_size, type.tensor_type.shape.dim)) if type.tensor_type.HasField("shape") else None
    )


def declared_type(port: Any) -> TensorType | None:
    """Returns the declared type, or None if the rank is unknown or the type is unsupported."""
    with contextlib.suppress(Unsupported, PirliteError):
        if (shape := declared_shape(port)) is not None:
            return TensorType(
                (x if isinstance(x, int) else None for x in shape), declared_dtype(port)
            )
    return None


def _size(dimension: Any) -> int | str | None:
    if dimension.HasField("dim_value"):
        return int(dimension.dim_value) if dimension.dim_value >= 0 else None
    return None if _NO_NAME.fullmatch(dimension.dim_param) else str(dimension.dim_param)


def input_shape(port: Any, graph: Any) -> list[int | str | None]:
    """Returns an input's declared shape or, failing that, a rank inferred from its uses."""
    if (shape := declared_shape(port)) is not None:
        return shape
    if (rank := _rank_from_its_uses(port.name, graph)) is None:
        raise PirliteError(
            f"input {port.name!r} has no shape, and its rank does not follow from its uses; "
            "declare its shape in the file, in which any size may be unknown"
        )
    return [None] * rank


def _rank_from_its_uses(name: str, graph: Any) -> int | None:
    """Guesses an input's rank. A wrong guess is safe, as feeds of another rank are refused."""
    alike, weights = {name}, {x.name: len(x.dims) for x in graph.initializer}
    for node in (node for node in graph.node if alike.intersection(node.input)):
        lists = {attribute.name: len(attribute.ints) for attribute in node.attribute}
        if node.op_type in _KEEPING_THE_RANK:
            alike.update(node.output[:1])
        elif node.input[0] not in alike:
            continue
        elif node.op_type in ("Conv", "ConvTranspose") and node.input[1] in weights:
            return weights[node.input[1]]
        elif "kernel_shape" in lists or "perm" in lists:
            return lists.get("perm") or lists["kernel_shape"] + 2
        elif node.op_type in _RANKS:
            return _RANKS[node.op_type]
        elif node.op_type == "MatMul":
            alike.update(node.output)
    shapes = (
        declared_shape(port) for port in (*graph.output, *graph.value_info) if port.name in alike
    )
    return next((len(shape) for shape in shapes if shape is not None), None)
