"""This module imports the ONNX ops that read shapes, or that reshape, slice and join tensors."""

import math
from collections.abc import Sequence
from typing import Any

from pirlite.formats.onnx.importers.creation import filled
from pirlite.formats.onnx.known import Entry, are_constant, is_number
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axes, normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect

END, _END_OF_INT32 = 2**63 - 1, 2**31 - 1


def listed(n: Node, name: str, given: Value | None) -> list[Entry] | None:
    """Reads a list that is the attribute `name` in older opsets and an input in newer ones."""
    return n.get(name) if given is None else n.known.entries(given)


def per_axis(
    n: Node, axes: Sequence[Entry], items: Sequence[Entry], rank: int, default: int
) -> list[Entry]:
    """Spreads `items`, one for each of `axes`, over all `rank` axes, with `default` elsewhere."""
    expect(len(axes) == len(items), f"an entry for each of {len(axes)} axes", len(items))
    spread: list[Entry] = [default] * rank
    if are_constant(axes):
        return [
            dict(zip(normal_axes(axes, rank), items, strict=True)).get(x, default)
            for x in range(rank)
        ]
    for axis, item in zip(axes, items, strict=True):
        spread = [n.known.choose(axis % rank == at, item, old) for at, old in enumerate(spread)]
    return spread


def _with_kept_sizes(n: Node, x: Value, shape: Sequence[Entry]) -> list[Entry]:
    """Writes 0 ("keep") for computed sizes that `x` already has, to aid shape inference."""
    sizes = list(shape)
    for axis, entry in enumerate(shape[: x.ndim]):
        if isinstance(entry, Value) and n.known.is_size(entry, x, axis):
            sizes[axis] = 0
    return sizes


def reshaped(n: Node, x: Value, shape: Sequence[Entry]) -> Value:
    """Reshapes `x`, taking a 0 literally, whereas `reshape` may read it as "keep this size"."""
    sizes = _with_kept_sizes(n, x, shape)
    doubtful = [at for at, size in enumerate(shape) if isinstance(size, Value) or size == 0]
    changed = [at for at in doubtful if at >= x.ndim or not n.known.is_size(shape[at], x, at)]
    if not changed or any(is_number(size, -1) for size in shape):
        return x.reshape(sizes)
    # One 0 that meets an empty axis would make every other 0 keep its axis too.
    empty = [at for at in doubtful if at < x.ndim and not x.shape[at]]
    is_ambiguous = any(other != at < x.ndim for at in changed for other in empty)
    return (x.flatten() if is_ambiguous else x).reshape(list(shape))


@imports("Shape")
def shape(n: Node, x: Value) -> Any:
    axes = range(x.ndim)[n.get("start") : n.get("end")]
    return n.known.listed([n.known.size(x, axis) for axis in axes])


@imports("Size")
def size(n: Node, x: Value) -> Any:
    return n.known.scalar(math.prod(n.known.sizes(x)))


@imports("Reshape")
def reshape(n: Node, x: Value, shape: Value) -> Any:
    sizes = n.known.entries(shape)
    if not n.get("allowzero"):
        return x.reshape(_with_kept_sizes(n, x, sizes))
    if any(is_number(entry, 0) for entry in sizes):
        expect(None in x.shape or 0 in x.shape, "an empty tensor for a size of 0", x.type)
        return filled(n, sizes, 0, x.dtype)
    return reshaped(n, x, sizes)


@imports("Flatten")
def flatten(n: Node, x: Value) -> Any:
    axis = x.ndim if n["axis"] == x.ndim else normal_axis(n["axis"], x.ndim)
    x = n.b.flatten(x, axis) if axis < x.ndim else x[..., None]
    return n.b.flatten(x, 0, axis - 1) if axis else x[None]


@imports("Squeeze")
def squeeze(n: Node, x: Value, axes: Value | None = None) -> Any:
    """Imports `Squeeze`. Without axes, any unknown size must not be 1 at run time."""
    given = listed(n, "axes", axes)
    if not given:
        return n.b.squeeze(x)
    return x.squeeze(given) if are_constant(given) else n.b.squeeze(x, given)


@imports("Unsqueeze")
def unsqueeze(n: Node, x: Value, axes: Value | None = None) -> Any:
    """Sorts the axes, because ONNX numbers them in the result and pirlite inserts them in turn."""
    given = listed(n, "axes", axes) or []
    rank = x.ndim + len(given)
    if are_constant(given):
        return n.b.unsqueeze(x, sorted(normal_axes(given, rank)))
    return n.b.unsqueeze(x, n.b.argsort(n.known.listed(given) % rank)[0])


@imports("Transpose")
def transpose(n: Node, x: Value) -> Any:
    return x.transpose(n.get("perm"))


@imports("Concat")
def concat(n: Node, *parts: Value) -> Any:
    """Imports `Concat`, skipping parts of shape [0] whatever the rank, as ONNX Runtime does."""
    kept = [part for part in parts if part.shape != (0,)] or parts[:1]
    return n.b.concat(list(kept), n["axis"])


@imports("Split")
def split(n: Node, x: Value, sizes: Value | None = None) -> Any:
    axis, sections = n["axis"], listed(n, "split", sizes)
    if not sections:
        count = len(n.used_outputs)
        expect(
            n.get("num_outputs", count) == count, f"{count} as num_outputs", n.get("num_outputs")
        )
        sections = [(n.known.size(x, axis) + count - 1) // count] * (count - 1) + [-1]
    return n.b.split(x, sections, axis)


@imports("Slice")
def slice_(n: Node, x: Value, *given: Value | None) -> Any:
    names = "starts", "ends", "axes", "steps"
    starts, ends, axes, steps = map(listed, [n] * 4, names, [*given, None, None, None, None])
    expect(starts is not None and ends is not None, "starts and ends", "none")
    starts, ends = list(starts or ()), ends or []
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    if not are_constant(axes):
        pairs = (starts, 0), (ends, END), (steps, 1)
        starts, ends, steps = (
            per_axis(n, axes, items, x.ndim, default) for items, default in pairs
        )
        axes = list(range(x.ndim))
    if all(is_number(step, 1) for step in steps):
        return n.b.slice(x, axes, starts, ends)
    for at, (axis, start) in enumerate(zip(axes, starts, strict=True)):
        if not (
            isinstance(start, int) and start >= -1
        ):  # a backward slice clamps its start to the first element
            starts[at] = n.known.most(start, -n.known.size(x, axis))
    ends = [_end(n, end, step) for end, step in zip(ends, steps, strict=True)]
    return n.b.strided_slice(x, axes, starts, ends, steps)


def _end(n: Node, end: Entry, step: Entry) -> Entry:
    """Adjusts a slice's end: to ONNX Runtime the largest integer means "all", backwards too."""
    if isinstance(step, int) and step > 0:
        return end
    backward = n.known.choose((end == END) | (end == _END_OF_INT32), -END, end)
    return n.known.choose(step < 0, backward, end)


@imports("Expand")
def expand(n: Node, x: Value, shape: Value) -> Any:
    """Imports `Expand`, which broadcasts both ways: a 1 in the shape keeps the input's size."""
    sizes = n.known.entries(shape)
    sizes = [1] * (x.ndim - len(sizes)) + sizes
    for axis in range(-x.ndim, 0):
        if n.known.is_size(sizes[axis], x, axis):
            sizes[axis] = -1
        elif x.shape[axis] != 1:
            sizes[axis] = n.known.choose(sizes[axis] == 1, -1, sizes[axis])
    return n.b.expand(x, sizes)


@imports("Tile")
def tile(n: Node, x: Value, repeats: Value) -> Any:
    return n.b.tile(x, n.known.entries(repeats))


@imports("Trilu")
def trilu(n: Node, x: Value, k: Value | None = None) -> Any:
    diagonal = 0 if k is None else n.known.entry(k)
    rows, columns = (n.b.arange(0, n.known.size(x, axis)) for axis in (-2, -1))
    distance = columns - rows[:, None]
    return n.b.where(distance >= diagonal if n["upper"] else distance <= diagonal, x, 0)


@imports("DepthToSpace")
def depth_to_space(n: Node, x: Value) -> Any:
    side, (batch, channels, height, width) = n["blocksize"], n.known.sizes(x)
    need(n.get("mode", "DCR") in ("DCR", "CRD"), f"with mode {n.get('mode')!r}")
    if n.get("mode") == "CRD":
        return n.b.pixel_shuffle(x, side)
    blocks = reshaped(n, x, [batch, side, side, channels // side**2, height, width])
    moved = blocks.transpose(0, 3, 4, 1, 5, 2)
    return n.b.flatten(n.b.flatten(moved, 4, 5), 2, 3)


@imports("SpaceToDepth")
def space_to_depth(n: Node, x: Value) -> Any:
    side, (batch, channels, height, width) = n["blocksize"], n.known.sizes(x)
    need(n.get("mode", "DCR") in ("DCR", "CRD"), f"with mode {n.get('mode')!r}")
    if n.get("mode") == "CRD":
        return n.b.pixel_unshuffle(x, side)
    blocks = reshaped(n, x, [batch, channels, height // side, side, width // side, side])
    return n.b.flatten(blocks.transpose(0, 3, 5, 1, 2, 4), 1, 3)
