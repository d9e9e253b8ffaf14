"""This module imports ONNX's pooling ops.

Where ONNX's rules differ from Paddle's, the windows are gathered explicitly, one axis at a time.
"""

import math
from typing import Any

from pirlite.formats.onnx.importers.creation import filled
from pirlite.formats.onnx.importers.elementwise import is_float
from pirlite.formats.onnx.importers.indexing import along, taken
from pirlite.formats.onnx.importers.reductions import lowest
from pirlite.formats.onnx.importers.shapes import reshaped
from pirlite.formats.onnx.importers.windows import AxisWindow, as_images, paddings_of, windows_over
from pirlite.formats.onnx.known import are_constant
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value


def _rounds_up(n: Node) -> bool:
    return bool(n.get("ceil_mode")) and n["auto_pad"] in ("NOTSET", "VALID", "")


def _as_paddles(
    n: Node, x: Value, windows: list[AxisWindow], kind: str, *, counts_padding: bool = False
) -> Any:
    """Pools with pirlite's own op, or returns None if that op's result would differ."""
    if not (is_float(x) and len(windows) <= 3 and are_constant(paddings_of(windows))):
        return None
    for window in windows:
        # Paddle keeps a last window that starts in the padding, and counts that padding otherwise.
        may_start_outside = _rounds_up(n) and window.after + window.stride > window.taps
        is_lopsided = counts_padding and window.before != window.after
        if window.dilation > 1 or may_start_outside or is_lopsided:
            return None
    image, windows = as_images(x, windows)
    pooled = getattr(n.b, f"pool{len(windows)}d")(
        image,
        [window.taps for window in windows],
        [window.stride for window in windows],
        paddings_of(windows),
        ceil_mode=_rounds_up(n),
        exclusive=not counts_padding,
        pooling_type=kind,
    )
    return pooled if image is x else pooled.squeeze(2)


def _positions(n: Node, size: Any, window: AxisWindow) -> Any:
    """Returns each window's input indices, as [outputs, taps]. Some lie in the padding."""
    slack = size + window.before + window.after - window.span
    count = (slack + (window.stride - 1) * _rounds_up(n)) // window.stride + 1
    if _rounds_up(n):  # no window starts after the input
        count = n.known.choose(
            (count - 1) * window.stride >= size + window.before, count - 1, count
        )
    starts = n.b.arange(0, count) * window.stride - window.before
    return starts[:, None] + n.b.arange(0, window.span, window.dilation)


def _gathered(n: Node, x: Value, axis: int, positions: Value, fill: Any) -> Any:
    """Gathers the windows along `axis` onto a new axis, with `fill` in the padding."""
    size = n.known.size(x, axis)
    is_inside = along((positions >= 0) & (positions < size), axis, x.ndim + 1)
    return n.b.where(is_inside, taken(x, positions.clip(0, size - 1), axis), fill)


@imports("MaxPool")
def max_pool(n: Node, x: Value) -> Any:
    windows, is_column_major = windows_over(n, x, n["kernel_shape"]), n.get("storage_order")
    if not n.uses(1) and (pooled := _as_paddles(n, x, windows, "max")) is not None:
        return pooled
    sizes = n.known.sizes(x)
    order = [0, 1, *(range(x.ndim - 1, 1, -1) if is_column_major else range(2, x.ndim))]
    indices = (
        n.b.arange(0, math.prod(sizes)).reshape([sizes[axis] for axis in order]).transpose(order)
    )
    for axis, window in reversed(list(enumerate(windows, 2))):
        positions = _positions(n, sizes[axis], window)
        values = _gathered(n, x, axis, positions, lowest(x.dtype))
        best = values.argmax(axis + 1, keepdims=True)
        sources = taken(indices, positions.clip(0, sizes[axis] - 1), axis)
        x, indices = (
            values.max(axis + 1),
            n.b.take_along_axis(sources, best, axis + 1).squeeze(axis + 1),
        )
    return [x, indices]


@imports("AveragePool")
def average_pool(n: Node, x: Value) -> Any:
    windows, counts_padding = windows_over(n, x, n["kernel_shape"]), bool(n["count_include_pad"])
    is_disputed = counts_padding and _rounds_up(n) and any(y.dilation > 1 for y in windows)
    need(
        not is_disputed, "with dilations, ceil_mode and count_include_pad, where runtimes disagree"
    )
    if (pooled := _as_paddles(n, x, windows, "avg", counts_padding=counts_padding)) is not None:
        return pooled
    pooled = x
    for axis, window in enumerate(windows, 2):
        size = n.known.size(x, axis)
        positions = _positions(n, size, window)
        first, end = (-window.before, size + window.after) if counts_padding else (0, size)
        counts = ((positions >= first) & (positions < end)).sum(1, pooled.dtype)
        pooled = _gathered(n, pooled, axis, positions, 0).sum(axis + 1) / along(
            counts, axis, x.ndim
        )
    return pooled


@imports("LpPool")
def lp_pool(n: Node, x: Value) -> Any:
    total = n.b.pow(abs(x), n["p"])
    for axis, window in enumerate(windows_over(n, x, n["kernel_shape"]), 2):
        total = _gathered(n, total, axis, _positions(n, n.known.size(x, axis), window), 0).sum(
            axis + 1
        )
    return n.b.pow(total, 1 / n["p"])


@imports("GlobalAveragePool GlobalMaxPool")
def global_pool(n: Node, x: Value) -> Any:
    is_mean = n.kind == "GlobalAveragePool"
    if x.ndim == 4:
        return n.b.pool2d(x, 1, global_pooling=True, pooling_type="avg" if is_mean else "max")
    return (x.mean if is_mean else x.max)(tuple(range(2, x.ndim)), keepdims=True)


@imports("GlobalLpPool")
def global_lp_pool(n: Node, x: Value) -> Any:
    total = n.b.pow(abs(x.astype("float64")), n["p"]).sum(tuple(range(2, x.ndim)), keepdims=True)
    return n.b.pow(total, 1 / n["p"]).astype(x.dtype)


@imports("MaxUnpool")
def max_unpool(n: Node, x: Value, indices: Value, shape: Value | None = None) -> Any:
    """Imports `MaxUnpool`, whose indices address the whole flattened result."""
    taps, (batch, channels, *sizes) = n["kernel_shape"], n.known.sizes(x)
    strides, pads = n.get("strides") or [1] * len(taps), n.get("pads") or [0, 0] * len(taps)
    grown = [
        (size - 1) * strides[axis] + taps[axis] - pads[axis] - pads[axis + len(taps)]
        for axis, size in enumerate(sizes)
    ]
    need(shape is None, "with an output_shape, on whose meaning runtimes disagree")
    zeros = filled(n, [batch * channels * math.prod(grown)], 0, x.dtype)
    flat = n.b.put_along_axis(zeros, indices.flatten(), x.flatten(), 0)
    return reshaped(n, flat, [batch, channels, *grown])
