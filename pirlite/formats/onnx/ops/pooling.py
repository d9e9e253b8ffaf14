"""This module exports pooling to ONNX, gathering the windows where ONNX's ops would differ."""

import math
from typing import Any

from pirlite.dialects.pd_op.image import Window
from pirlite.formats.onnx.converters import Fields, converts, need
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.formats.onnx.ops.images import channels_first, padding_of, sliding
from pirlite.formats.onnx.ops.reductions import extreme, sort_key
from pirlite.runtime.dtypes import FLOAT32, INT64


def _windows(a: Fields) -> list[Window]:
    return Window.each(
        a.kernel_size, a.strides, a.paddings, getattr(a, "padding_algorithm", "EXPLICIT")
    )


def _is_standard(a: Fields, window: Window, size: int | None) -> bool:
    """Whether ONNX's own pooling op gives the same result along this axis.

    No window may hold only padding or overhang the image, and padding must count as in ONNX.
    """
    before, after = window.explicit_padding or (0, window.taps // 2)
    is_rounded_up = a.ceil_mode and window.stride > 1
    counts_padding = a.pooling_type == "avg" and not a.exclusive
    if window.explicit_padding is None and (is_rounded_up or window.stride > window.taps):
        return False
    if is_rounded_up and (counts_padding or after + window.stride > window.taps):
        return False
    fits = size is None or window.slack(size) >= 0
    return fits and max(before, after) < window.taps and not (counts_padding and before != after)


def _spans(g: OnnxGraph, a: Fields, axis: int) -> tuple[OnnxValue, OnnxValue, OnnxValue]:
    """Adds nodes that compute `Tiling.spans`: each window's start, end and divisor."""
    size = a.x.size(2 + axis)
    if a.global_pooling or a.adaptive:
        count = g.ints(1) if a.global_pooling else g.ints(a.kernel_size).take([axis])
        starts = g.range(count) * size // count
        ends = ((g.range(count) + 1) * size + count - 1) // count
        return starts, ends, ends - starts
    window = _windows(a)[axis]
    before, after = padding_of(g, window, size)
    slack = size + before + after - window.span + (window.stride - 1) * a.ceil_mode
    starts = g.range(slack // window.stride + 1) * window.stride - before
    ends = g("Min", starts + window.taps, size + before)
    first, last = (g("Min", g("Max", each, [0]), size) for each in (starts, ends))
    return first, last, last - first if getattr(a, "exclusive", True) else ends - starts


def _gathered(
    x: OnnxValue, rank: int, axis: int, spans: tuple[OnnxValue, ...], neutral: float
) -> OnnxValue:
    """Gathers each window onto a new axis, padding short windows with `neutral`."""
    g, (starts, ends, _) = x.g, spans
    longest = g("Max", g.reduce("Max", ends - starts, [0]), g.scalar(1))
    at = starts.unsqueeze(1) + g.range(longest)
    extended = x.padded(rank, [axis], [0, 1], x.like(neutral))
    return extended.take(g.where(at < ends.unsqueeze(1), at, -1), axis)


@converts("pool2d pool3d", computed="kernel_size")
@channels_first
def _pool(g: OnnxGraph, a: Fields) -> Any:
    x, rank, is_max = a.x, a.x.rank, a.pooling_type == "max"
    is_fixed = not isinstance(a.kernel_size, OnnxValue)
    need(is_fixed or a.adaptive or a.global_pooling, "with a computed kernel_size")
    if x.dtype == FLOAT32 and is_fixed:
        if a.global_pooling or (a.adaptive and set(a.kernel_size) == {1}):
            return g("GlobalMaxPool" if is_max else "GlobalAveragePool", x)
        windows = _windows(a)
        if not a.adaptive and all(map(_is_standard, [a] * rank, windows, x.shape[2:])):
            rounds_up = a.ceil_mode and any(window.stride > 1 for window in windows)
            attributes: dict[str, Any] = sliding(windows) | {"ceil_mode": int(rounds_up)}
            attributes |= {} if is_max else {"count_include_pad": int(not a.exclusive)}
            return g("MaxPool" if is_max else "AveragePool", x, **attributes)
    for axis in reversed(range(2, rank)):
        spans = _spans(g, a, axis - 2)
        if is_max:
            x = extreme(g, "Max", _gathered(x, rank, axis, spans, -math.inf), [axis + 1])
        else:
            divisors = spans[2].astype(x.dtype).unsqueeze(*range(1, rank - axis))
            x = g.reduce("Sum", _gathered(x, rank, axis, spans, 0), [axis + 1]) / divisors
    return x


@converts("max_pool2d_with_index max_pool3d_with_index")
def _pool_with_index(g: OnnxGraph, a: Fields) -> list[OnnxValue]:
    values, plane = a.x, a.x.sizes(2)
    positions = g.range(g.reduce("Prod", plane, [0])).reshape(plane).expand(a.x.sizes())
    for axis in reversed(range(2, a.x.rank)):
        spans = _spans(g, a, axis - 2)
        pair = (
            _gathered(values, a.x.rank, axis, spans, -math.inf),
            _gathered(positions, a.x.rank, axis, spans, -1),
        )
        best = g("ArgMax", sort_key(g, pair[0]), axis=axis + 1, to=INT64)
        values, positions = (
            g("GatherElements", x, best, axis=axis + 1).squeeze(axis + 1) for x in pair
        )
    return [values, positions]
