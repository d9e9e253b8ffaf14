"""This module exports the ops that read or write by slices and indices to ONNX."""

from typing import Any

import numpy as np

from pirlite.dialects.pd_op.creation import listed
from pirlite.formats.onnx.converters import Fields, converts, need
from pirlite.formats.onnx.graph import LAST, OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.formats.onnx.ops.shapes import broadcast_together
from pirlite.runtime.dtypes import BOOL, FLOAT64, INT64


def _sliced(g: OnnxGraph, x: OnnxValue, a: Fields, only: int | None = None) -> OnnxValue:
    """Applies the op's slices to `x`.

    With `only`, `x` is a vector, and only the slice at that position in the op's axes is applied.
    """
    if not a.axes:
        return x
    starts, ends = g.ints(a.starts), g.ints(a.ends)
    steps = g.ints(given_steps := getattr(a, "strides", getattr(a, "steps", [1] * len(a.axes))))
    if dropped := {axis % a.x.rank for axis in a.op.dropped()}:  # the index -1 ends at 0
        is_dropped = g.constant(np.array([axis % a.x.rank in dropped for axis in a.axes]))
        ends = g.where(is_dropped & (starts == -1) & (ends == 0), LAST, ends)
    if isinstance(given_steps, OnnxValue) or min(given_steps) < 0:
        # Going backwards, ONNX moves a start before the first element onto it, and ONNX Runtime
        # takes the largest integer as the end for "up to the first". Both ranges are empty.
        sizes = g.ints(*map(a.x.size, a.axes))
        ends = g.where((steps < 0) & (starts < -sizes), 0, g.where(ends > sizes, sizes, ends))
    if only is None:
        return g("Slice", x, starts, ends, list(a.axes), steps)
    return g("Slice", x, starts.take([only]), ends.take([only]), [0], steps.take([only]))


@converts("slice strided_slice", computed="starts ends strides")
def _slice(g: OnnxGraph, a: Fields) -> OnnxValue:
    return _sliced(g, a.x, a).squeeze(*a.op.dropped())


@converts("set_value set_value_with_tensor", computed="starts ends steps")
def _set_value(g: OnnxGraph, a: Fields) -> Any:
    x, values = a.x, a.values
    if not isinstance(values, OnnxValue):
        values = g.constant(listed(values, a.op.x.dtype).reshape(a.shape)).astype(x.dtype)
    axes = [axis % x.rank for axis in a.axes]
    kept = [axis for axis in range(x.rank) if axis not in {d % x.rank for d in a.op.dropped()}]
    part = _sliced(g, x, a)
    target: list[Any] = [part.size(axis) for axis in kept]
    for axis in sorted(a.none_axes, reverse=True):
        target.insert(sum(other < axis for other in kept), 1)
    spread = values.expand(*target).reshape(part.sizes())
    if not axes:
        return spread
    # With the sliced axes in front, each index stands for a whole block.
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    ranges = [_sliced(g, g.range(x.size(axis)), a, i) for i, axis in enumerate(axes)]
    grid = broadcast_together([r.unsqueeze(*range(1, len(axes) - i)) for i, r in enumerate(ranges)])
    indices = g.concat([coordinate.unsqueeze(-1) for coordinate in grid], -1)
    result = g("ScatterND", x.transpose(*order), indices, spread.transpose(*order))
    return result.transpose(*map(order.index, range(x.rank)))


@converts("gather index_select")
def _gather(g: OnnxGraph, a: Fields) -> Any:
    return a.x.take(a.index.squeeze(1) if a.index.rank == 2 else a.index, a.axis)


@converts("gather_nd")
def _gather_nd(g: OnnxGraph, a: Fields) -> Any:
    if a.index.shape[-1] == 0:
        return a.x.expand(a.index.sizes(0, -1), a.x.sizes())
    return g("GatherND", a.x, a.index.astype(INT64))


@converts("take_along_axis")
def _take_along_axis(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("GatherElements", a.arr, a.indices, axis=a.axis)


@converts("index_sample")
def _index_sample(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("GatherElements", a.x, a.index, axis=1)


@converts("embedding")
def _embedding(g: OnnxGraph, a: Fields) -> Any:
    if a.padding_idx == -1:
        return a.weight.take(a.x)
    is_padding = a.x == a.padding_idx
    return g.where(is_padding.unsqueeze(-1), 0, a.weight.take(g.where(is_padding, 0, a.x)))


@converts("one_hot", computed="num_classes")
def _one_hot(g: OnnxGraph, a: Fields) -> Any:
    return a.x.astype(INT64).unsqueeze(-1) == g.range(a.num_classes)


@converts("masked_select")
def _masked_select(g: OnnxGraph, a: Fields) -> OnnxValue:
    values, mask = (term.reshape(-1) for term in broadcast_together([a.x, a.mask]))
    return g("Compress", values, mask, axis=0)


def _nonzero(g: OnnxGraph, x: OnnxValue) -> OnnxValue:
    """Returns the indices of the non-zero elements, with a row for each axis."""
    return g("NonZero", x if x.dtype == BOOL else x != 0, to=INT64)


@converts("nonzero")
def _argwhere(g: OnnxGraph, a: Fields) -> OnnxValue:
    x = a.condition
    return _nonzero(g, x if x.rank else x.reshape(1)).part(0, x.rank).transpose(1, 0)


@converts("sequence_mask", computed="max_len")
def _sequence_mask(g: OnnxGraph, a: Fields) -> Any:
    lengths = g.ints(0, OnnxMath(g).cast(a.x, INT64))
    width = g.where(g.scalar(a.max_len) < 0, g.reduce("Max", lengths, [0]), g.scalar(a.max_len))
    return a.x.astype(FLOAT64).unsqueeze(-1) > g.range(width).astype(FLOAT64)


def _scattered(
    g: OnnxGraph, x: OnnxValue, indices: OnnxValue, updates: OnnxValue, how: str
) -> OnnxValue:
    """Emulates `ScatterND`, which leaves the order of repeated indices undefined.

    `ScatterElements` applies them in order.
    """
    depth = indices.shape[-1]
    assert depth is not None
    offsets, indices = g.scalar(0).expand(indices.sizes(0, -1)), indices.astype(INT64)
    for axis in range(depth):
        index, size = indices.take(axis, -1), g.scalar(x.size(axis))
        offsets = offsets * size + g.where(index < 0, index + size, index)
    shape = [g.reduce("Prod", sizes, [0]) for sizes in (x.sizes(0, depth), x.sizes(depth))]
    count = g("Size", offsets, to=INT64)
    rows = offsets.reshape(count, 1).expand(count, shape[1])
    flat = g(
        "ScatterElements", x.reshape(*shape), rows, updates.reshape(count, shape[1]), reduction=how
    )
    return flat.reshape(x.sizes())


def _as_coordinates(index: OnnxValue, depth: int) -> OnnxValue:
    return OnnxValue(index.g, index.name, index.dtype, (depth,))


@converts("scatter")
def _scatter(g: OnnxGraph, a: Fields) -> Any:
    rows = _as_coordinates(a.index.reshape(-1, 1), 1)
    used = a.updates.part(0, rows.sizes(0, 1)) if a.index.rank else a.updates.unsqueeze(0)
    if a.overwrite:
        return _scattered(g, a.x, rows, used, "none")
    cleared = _scattered(g, a.x, rows, used.like(0).expand(used.sizes()), "none")
    return _scattered(g, cleared, rows, used, "add")


@converts("scatter_nd_add")
def _scatter_nd_add(g: OnnxGraph, a: Fields) -> OnnxValue:
    return _scattered(g, a.x, a.index, a.updates, "add")


@converts("index_add")
def _index_add(g: OnnxGraph, a: Fields) -> OnnxValue:
    later_axes = a.x.rank - 1 - a.axis % a.x.rank
    indices = a.index.reshape(-1, [1] * later_axes).expand(a.add_value.sizes())
    return g("ScatterElements", a.x, indices, a.add_value, axis=a.axis, reduction="add")


@converts("index_put")
def _index_put(g: OnnxGraph, a: Fields) -> OnnxValue:
    lists: list[OnnxValue] = []
    for index in a.indices:
        is_mask = index.dtype == BOOL
        lists += [_nonzero(g, index).take(i) for i in range(index.rank)] if is_mask else [index]
    grid = broadcast_together([each.astype(INT64) for each in lists])
    indices = _as_coordinates(g.concat([each.unsqueeze(-1) for each in grid], -1), len(grid))
    values = a.value.expand(grid[0].sizes(), a.x.sizes(len(grid)))
    return _scattered(g, a.x, indices, values, "add" if a.accumulate else "none")


@converts("put_along_axis")
def _put_along_axis(g: OnnxGraph, a: Fields) -> Any:
    def put(start: OnnxValue, values: OnnxValue, how: str) -> OnnxValue:
        spread = values.expand(a.indices.sizes())
        return g("ScatterElements", start, a.indices, spread, axis=a.axis, reduction=how)

    x, how = a.arr, {"assign": "none", "mean": "add", "multiply": "mul"}.get(a.reduce, a.reduce)
    need(x.dtype != BOOL or how == "none", "that combines bools")
    how = how.replace("am", "m")
    values = g("Slice", a.values, [0] * x.rank, a.indices.sizes())
    if how != "none" and not a.include_self:
        x = put(x, {"add": x.like(0), "mul": x.like(1)}.get(how, values), "none")
    result = put(x, values, how)
    if a.reduce != "mean":
        return result
    counts = put(x.like(int(a.include_self)).expand(x.sizes()), x.like(1), "add")
    counts = g.where(counts == 0, 1, counts)
    return result / counts if x.dtype.kind == "f" else OnnxMath(g).floor_divide(result, counts)
