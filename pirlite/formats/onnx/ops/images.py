"""This module exports convolutions, shuffles and `unfold` to ONNX."""

import functools
from typing import Any

import numpy as np

from pirlite.dialects.pd_op.image import Window
from pirlite.formats.onnx.converters import Convert, Fields, converts, need
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue


def channels_first(convert: Convert) -> Convert:
    """Wraps a converter in transposes for channels-last ops. ONNX's are channels-first."""

    @functools.wraps(convert)
    def in_any_layout(g: OnnxGraph, a: Fields) -> Any:
        if not a.op.is_channels_last:
            return convert(g, a)
        last = a.x.rank - 1
        a.x = a.x.transpose(0, last, *range(1, last))
        return convert(g, a).transpose(0, *range(2, last + 1), 1)

    return in_any_layout


def sliding(windows: list[Window]) -> dict[str, Any]:
    """Returns the ONNX window attributes that convolutions and pooling share."""
    attributes: dict[str, Any] = {
        "kernel_shape": [window.taps for window in windows],
        "strides": [window.stride for window in windows],
    }
    sides = [window.explicit_padding for window in windows]
    if None in sides:
        return attributes | {"auto_pad": "SAME_UPPER"}
    pads = [n for side in zip(*filter(None, sides), strict=True) for n in side]
    return attributes | {"pads": pads}


def padding_of(g: OnnxGraph, window: Window, size: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """Adds nodes that compute `Window.padding` for a run-time size."""
    if window.explicit_padding:
        return g.ints(window.explicit_padding[0]), g.ints(window.explicit_padding[1])
    total = g("Max", (size - 1) // window.stride * window.stride + window.span - size, [0])
    return total // 2, total - total // 2


def _windows(a: Fields) -> tuple[list[Window], dict[str, Any]]:
    need(None not in a.filter.shape[2:], "with a filter of unknown size")
    windows = a.op.windows(a.filter.shape)
    dilations = [window.dilation for window in windows]
    return windows, sliding(windows) | {"dilations": dilations, "group": a.groups}


@converts("conv2d depthwise_conv2d conv3d")
@channels_first
def _convolution(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("Conv", a.x, a.filter, **_windows(a)[1])


@converts("conv2d_transpose depthwise_conv2d_transpose conv3d_transpose", computed="output_size")
@channels_first
def _transposed(g: OnnxGraph, a: Fields) -> OnnxValue:
    windows, attributes = _windows(a)
    is_sized = isinstance(a.output_size, OnnxValue) or a.output_size
    if "pads" in attributes and not (is_sized or any(a.output_padding)):
        return g("ConvTranspose", a.x, a.filter, **attributes)
    # Compute the result without padding, then crop or extend it.
    attributes = {key: x for key, x in attributes.items() if key not in ("pads", "auto_pad")}
    whole = g("ConvTranspose", a.x, a.filter, **attributes)
    pairs = (padding_of(g, window, a.x.size(2 + i)) for i, window in enumerate(windows))
    before, after = (g.concat(side, 0) for side in zip(*pairs, strict=True))
    extra = g.ints(a.output_padding or 0)
    end = g.ints(a.output_size) + before if is_sized else whole.sizes(2) - after + extra
    spatial, missing = list(range(2, a.x.rank)), g("Max", end - whole.sizes(2), [0])
    extended = whole.padded(a.x.rank, spatial, g.ints([0] * len(windows), missing))
    return g("Slice", extended, before, end, spatial)


@converts("pixel_shuffle")
@channels_first
def _pixel_shuffle(g: OnnxGraph, a: Fields) -> Any:
    (batch, channels, height, width), n = map(a.x.size, range(4)), a.upscale_factor
    split = a.x.reshape(batch, channels // n**2, n, n, height, width)
    return split.transpose(0, 1, 4, 2, 5, 3).reshape(batch, channels // n**2, height * n, width * n)


@converts("pixel_unshuffle")
@channels_first
def _pixel_unshuffle(g: OnnxGraph, a: Fields) -> Any:
    (batch, channels, height, width), n = map(a.x.size, range(4)), a.downscale_factor
    split = a.x.reshape(batch, channels, height // n, n, width // n, n)
    moved = split.transpose(0, 1, 3, 5, 2, 4)
    return moved.reshape(batch, channels * n**2, height // n, width // n)


@converts("channel_shuffle")
@channels_first
def _channel_shuffle(g: OnnxGraph, a: Fields) -> Any:
    return a.x.take(g.range(a.x.size(1)).reshape(a.groups, -1).transpose(1, 0).reshape(-1), 1)


@converts("unfold")
def _unfold(g: OnnxGraph, a: Fields) -> Any:
    windows = a.op.windows()
    x = a.x.padded(4, [2, 3], sliding(windows)["pads"])
    for axis, window in zip((3, 2), windows[::-1], strict=True):
        places = g.range((x.size(axis) - window.span) // window.stride + 1) * window.stride
        x = x.take(places + np.arange(window.taps)[:, None] * window.dilation, axis)
    depth = a.x.size(1) * int(np.prod(a.kernel_sizes))
    return x.transpose(0, 1, 2, 4, 3, 5).reshape(a.x.size(0), depth, x.size(3) * x.size(5))
