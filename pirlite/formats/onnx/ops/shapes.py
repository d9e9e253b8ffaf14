"""This module exports the ops that reshape, join, repeat or pad to ONNX."""

from typing import Any

from pirlite.dialects.formula import clamp
from pirlite.dialects.pd_op.creation import as_element
from pirlite.dialects.pd_op.shapes import squeezable
from pirlite.formats.onnx.converters import Fields, converts, need
from pirlite.formats.onnx.graph import LAST, OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.formats.onnx.ops.elementwise import number_like
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.tensor_type import TensorType


@converts("shape shape64")
def _shape(g: OnnxGraph, a: Fields) -> Any:
    return a.x.sizes()


@converts("numel")
def _numel(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("Size", a.x, to=INT64)


@converts("reshape", computed="shape")
def _reshape(g: OnnxGraph, a: Fields) -> Any:
    if not isinstance(a.shape, OnnxValue):
        shape = a.op.result.shape
        if None not in shape:
            return a.x.reshape(shape)
    return g("Reshape", a.x, g.ints(a.shape))


@converts("flatten")
def _flatten(g: OnnxGraph, a: Fields) -> Any:
    x = a.x
    if not x.rank:
        return x.reshape(1)
    start, end = a.start_axis % x.rank, a.stop_axis % x.rank + 1
    if None not in x.shape[start:] and 0 not in x.shape:  # then the shape needs no nodes
        return g("Reshape", x, [0] * start + list(a.op.result.shape[start:]))
    return x.reshape(x.sizes(0, start), g.reduce("Prod", x.sizes(start, end), [0]), x.sizes(end))


@converts("squeeze")
def _squeeze(g: OnnxGraph, a: Fields) -> Any:
    x = a.x
    dropped = a.op.dropped(TensorType(x.shape, x.dtype))
    # The result's rank would depend on the input, and the nodes that follow need to know it.
    kept = (x.shape[axis] for axis in squeezable(a.axis, x.rank) if axis not in dropped)
    need(None not in kept, "with no axes and an unknown size (list the axes)")
    return x.squeeze(*dropped)


@converts("unsqueeze")
def _unsqueeze(g: OnnxGraph, a: Fields) -> Any:
    is_new = [False] * a.x.rank
    for axis in a.axis:
        is_new.insert(axis % (len(is_new) + 1), True)
    return a.x.unsqueeze(*(axis for axis, flag in enumerate(is_new) if flag))


@converts("transpose")
def _transpose(g: OnnxGraph, a: Fields) -> Any:
    return a.x.transpose(*a.op.order)


@converts("concat")
def _concat(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g.concat(a.x, a.axis)


@converts("stack")
def _stack(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g.concat([x.unsqueeze(a.axis) for x in a.x], a.axis)


def _parts(g: OnnxGraph, a: Fields, sections: OnnxValue) -> tuple[OnnxValue, ...]:
    dtypes = [None] * len(a.op.result.type.elements)
    return tuple(g.several("Split", [a.x, sections], dtypes, axis=a.axis))


@converts("split", computed="sections")
def _split(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, ...]:
    sections = g.ints(a.sections)
    if isinstance(a.sections, OnnxValue) or -1 in a.sections:
        rest = a.x.size(a.axis) - g.reduce("Sum", sections, [0]) - 1
        sections = g.where(sections == -1, rest, sections)
    return _parts(g, a, sections)


@converts("split_with_num")
def _split_evenly(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, ...]:
    return _parts(g, a, (a.x.size(a.axis) // a.num).expand(a.num))


@converts("unbind unstack")
def _unbind(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, ...]:
    return tuple(a.x.take(index, a.axis) for index in range(len(a.op.result.type.elements)))


def broadcast_together(terms: Any) -> tuple[OnnxValue, ...]:
    whole = terms[0]
    for term in terms[1:]:
        whole = whole.expand(term.sizes())
    return tuple(term.expand(whole.sizes()) for term in terms)


@converts("meshgrid")
def _meshgrid(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, ...]:
    count = len(a.inputs)
    return broadcast_together(
        [x.reshape(-1, [1] * (count - 1 - i)) for i, x in enumerate(a.inputs)]
    )


@converts("broadcast_tensors")
def _broadcast(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, ...]:
    return broadcast_together(a.input)


@converts("expand", computed="shape")
def _expand(g: OnnxGraph, a: Fields) -> Any:
    shape = g.ints(a.shape)
    return a.x.expand(g.where(shape == -1, 1, shape))


@converts("expand_as")
def _expand_as(g: OnnxGraph, a: Fields) -> Any:
    return a.x.expand(a.target_shape if a.y is None else a.y.sizes())


@converts("tile", computed="repeat_times")
def _tile(g: OnnxGraph, a: Fields) -> Any:
    rank, count = len(a.op.result.shape), len(a.op.repeat_times)
    x = a.x.unsqueeze(*range(rank - a.x.rank))
    return g("Tile", x, g.ints([1] * (rank - count), a.repeat_times)) if rank else x


@converts("repeat_interleave")
def _repeat(g: OnnxGraph, a: Fields) -> Any:
    return a.x.take(g.range(a.x.size(a.axis) * a.repeats) // max(a.repeats, 1), a.axis)


def owners(g: OnnxGraph, counts: OnnxValue) -> OnnxValue:
    """Repeats each index `i` `counts[i]` times, so that [2, 0, 1] gives [0, 0, 2]."""
    counts = counts.astype(INT64)
    ends, places = g("CumSum", counts, g.scalar(0)), g.range(g.reduce("Sum", counts, [0]))
    return g.reduce("Sum", (places.unsqueeze(1) >= ends).astype(INT64), [1])


@converts("repeat_interleave_with_tensor_index")
def _repeat_each(g: OnnxGraph, a: Fields) -> Any:
    return a.x.take(owners(g, a.repeats), a.axis)


@converts("flip")
def _flip(g: OnnxGraph, a: Fields) -> Any:
    axes = sorted({axis % a.x.rank for axis in a.axis}) if a.x.rank else []
    back = [-1] * len(axes)
    return g("Slice", a.x, back, [-LAST] * len(axes), axes, back) if axes else a.x


@converts("roll", computed="shifts")
def _roll(g: OnnxGraph, a: Fields) -> Any:
    x, shifts = a.x if a.axis else a.x.reshape(-1), g.ints(a.shifts)
    for index, axis in enumerate(a.axis or [0]):
        size = x.size(axis)
        x = x.take((g.range(size) - shifts.take(index)) % g.where(size == 0, 1, size), axis)
    return x if a.axis else x.reshape(a.x.sizes())


@converts("tril triu")
def _triangle(g: OnnxGraph, a: Fields) -> OnnxValue:
    distances = g.range(a.x.size(-1)) - g.range(a.x.size(-2)).unsqueeze(1)
    return g.where(a.op.keeps(distances), a.x, 0)


def _pad_value(g: OnnxGraph, a: Fields) -> Any:
    if isinstance(a.pad_value, OnnxValue):
        return number_like(g, a.pad_value, a.x)
    return g.constant(as_element(a.pad_value, a.op.result.dtype)).astype(a.x.dtype)


@converts("pad", computed="pad_value")
def _pad(g: OnnxGraph, a: Fields) -> Any:
    sides = [*a.paddings[::2], *a.paddings[1::2]]
    return g("Pad", a.x, sides, _pad_value(g, a)) if sides else a.x


@converts("pad3d", computed="paddings")
def _pad3d(g: OnnxGraph, a: Fields) -> Any:
    first = 2 if a.data_format == "NCDHW" else 1
    sides, axes = g.ints(a.paddings).take([4, 2, 0, 5, 3, 1]), list(range(first, first + 3))
    if a.mode == "constant":
        return a.x.padded(5, axes, sides, _pad_value(g, a))
    x: OnnxValue = a.x
    for index, axis in enumerate(axes):
        size, before = x.size(axis), sides.take(index)
        at = g.range(size + before + sides.take(index + 3)) - before
        if a.mode == "reflect":
            at = size - 1 - g("Abs", size - 1 - g("Abs", at))
        at = at % size if a.mode == "circular" else clamp(OnnxMath(g), at, 0, size - 1)
        x = x.take(at, axis)
    return x
