"""This module exports tensor arrays as ONNX sequences."""

import numpy as np

from pirlite.formats.onnx.converters import Fields
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.ir.types import blurred
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.tensor_type import TensorType


def convert(g: OnnxGraph, a: Fields) -> tuple[OnnxValue | None, list[OnnxValue]]:
    """Returns the array's new contents, or None if it is unchanged, and the op's results."""
    match a.op.name.removeprefix("pd_op."):
        case "create_array":
            dtype = np.dtype(a.dtype)
            return None, [g("SequenceEmpty", dtype=dtype, to=dtype)]
        case "array_write_":
            at = g.scalar(a.i)
            longer = g("SequenceInsert", a.array, a.x, at)
            branches = [lambda: [g("SequenceErase", longer, at + 1)], lambda: [longer]]
            return g.if_(at < _length(g, a), branches, [blurred(a.op.array.type)])[0], []
        case "array_read":
            return None, [g("SequenceAt", a.array, g.scalar(a.i))]
        case "array_pop":
            at = g.scalar(a.index)
            return g("SequenceErase", a.array, at), [g("SequenceAt", a.array, at)]
        case "array_length":
            return None, [_length(g, a).reshape(1)]
    joined = g("ConcatFromSequence", a.array, axis=a.axis, new_axis=int(a.use_stack))

    def step(turn: OnnxValue, sizes: list[OnnxValue]) -> tuple[None, list[OnnxValue]]:
        size = 1 if a.use_stack else g("SequenceAt", a.array, turn).size(a.axis)
        return None, [g.ints(sizes[0], size)]

    return None, [
        joined,
        *g.loop(_length(g, a), None, [g.ints()], [TensorType([None], INT64)], step),
    ]


def _length(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("SequenceLength", a.array, to=INT64)
