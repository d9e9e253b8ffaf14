"""This module imports the ONNX ops that gather, scatter or sort."""

import math
from typing import Any

from pirlite.formats.onnx.importers.shapes import reshaped
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.errors import expect

_REDUCTIONS = {"none": "assign", "add": "add", "mul": "mul", "max": "amax", "min": "amin"}


def taken(x: Value, indices: Value, axis: int) -> Value:
    """Gathers along an axis, like `numpy.take`."""
    return x[(slice(None),) * normal_axis(axis, x.ndim) + (indices,)]


def along(x: Value, axis: int, rank: int) -> Value:
    """Appends axes of size 1, so that `x` broadcasts from `axis` of a tensor of rank `rank`."""
    count = rank - axis % rank - x.ndim
    return x[(..., *[None] * count)] if count and x.ndim else x


@imports("Gather")
def gather(n: Node, x: Value, indices: Value) -> Any:
    return taken(x, indices, n["axis"])


@imports("GatherElements")
def gather_elements(n: Node, x: Value, indices: Value) -> Any:
    return n.b.take_along_axis(x, indices, n["axis"])


@imports("GatherND")
def gather_nd(n: Node, x: Value, indices: Value) -> Any:
    """Imports `GatherND` by turning each batch axis into an extra index coordinate."""
    count = n.get("batch_dims", 0)
    expect(0 <= count < min(x.ndim, indices.ndim), "batch_dims below the ranks", count)
    shape = [*n.known.sizes(indices)[:-1], 1]
    own = (along(n.b.arange(0, n.known.size(x, axis)), axis, indices.ndim) for axis in range(count))
    coordinates = [*(n.b.expand(positions, shape) for positions in own), indices.astype(INT64)]
    return n.b.gather_nd(x, n.b.concat(coordinates, -1) if count else indices)


def _reduction(n: Node) -> str:
    name = n.get("reduction", "none")
    need(name in _REDUCTIONS, f"with reduction {name!r}")
    return _REDUCTIONS[name]


@imports("Scatter ScatterElements")
def scatter_elements(n: Node, x: Value, indices: Value, updates: Value) -> Any:
    return n.b.put_along_axis(x, indices, updates, n["axis"], _reduction(n))


@imports("ScatterND")
def scatter_nd(n: Node, x: Value, indices: Value, updates: Value) -> Any:
    reduction = _reduction(n)
    if reduction == "add":
        return n.b.scatter_nd_add(x, indices, updates)
    if reduction == "assign" and indices.shape[-1]:
        return n.b.index_put(x, n.b.unbind(indices, -1), updates)
    sizes = n.known.sizes(x)
    positions = n.b.gather_nd(n.b.arange(0, math.prod(sizes)).reshape(sizes), indices)
    flat = n.b.put_along_axis(x.flatten(), positions.flatten(), updates.flatten(), 0, reduction)
    return reshaped(n, flat, sizes)


@imports("TensorScatter")
def tensor_scatter(n: Node, cache: Value, update: Value, starts: Value | None = None) -> Any:
    axis, rank = normal_axis(n["axis"], cache.ndim), cache.ndim
    positions = along(n.b.arange(0, n.known.size(update, axis)), axis, rank)
    positions = positions if starts is None else positions + along(starts, 0, rank)
    if n.choice("mode", {"linear": False, "circular": True}):
        positions %= n.known.size(cache, axis)
    return n.b.put_along_axis(cache, n.b.expand(positions, n.known.sizes(update)), update, axis)


@imports("NonZero")
def non_zero(n: Node, x: Value) -> Any:
    return n.b.nonzero(x if x.ndim else x[None]).T


@imports("Compress")
def compress(n: Node, x: Value, condition: Value) -> Any:
    axis = n.get("axis")
    return taken(x.flatten() if axis is None else x, n.b.nonzero(condition)[:, 0], axis or 0)


@imports("OneHot")
def one_hot(n: Node, indices: Value, depth: Value, values: Value) -> Any:
    """Imports `OneHot`. An out-of-range index gives a row of off values."""
    count, axis = n.known.entry(depth), normal_axis(n["axis"], indices.ndim + 1)
    indices = n.b.unsqueeze(indices.astype(INT64), axis)
    indices = n.b.where(indices < 0, indices + count, indices) if n.opset >= 11 else indices
    return n.b.where(
        indices == along(n.b.arange(0, count), axis, indices.ndim), values[1], values[0]
    )


@imports("ReverseSequence")
def reverse_sequence(n: Node, x: Value, lengths: Value) -> Any:
    axis = n["time_axis"]
    steps = along(n.b.arange(0, n.known.size(x, axis)), axis, x.ndim)
    lengths = along(lengths, n["batch_axis"], x.ndim)
    sources = n.b.where(steps < lengths, lengths - 1 - steps, steps)
    return n.b.take_along_axis(x, n.b.expand(sources, n.known.sizes(x)), axis)


@imports("TopK", ignoring="sorted")
def top_k(n: Node, x: Value, k: Value | None = None) -> Any:
    count = n["k"] if k is None else n.known.entry(k)
    return n.b.topk(x, count, n["axis"], bool(n.get("largest", 1)))


@imports("Unique")
def unique(n: Node, x: Value) -> Any:
    axis = n.get("axis")
    values, first, inverse, counts = n.b.unique(x, True, True, True, [] if axis is None else [axis])
    if n["sorted"]:
        return [values, first, inverse, counts]
    first, order = n.b.argsort(first)
    return [taken(values, order, axis or 0), first, n.b.argsort(order)[1][inverse], counts[order]]
