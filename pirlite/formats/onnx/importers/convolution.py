"""This module imports ONNX's convolutions over one, two or three spatial axes."""

from typing import Any

import attrs

from pirlite.formats.onnx.importers.indexing import along
from pirlite.formats.onnx.importers.padding import padded
from pirlite.formats.onnx.importers.windows import (
    AxisWindow,
    as_images,
    paddings_of,
    stated_windows,
    windows_over,
)
from pirlite.formats.onnx.known import are_constant
from pirlite.formats.onnx.node import Node, imports
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect


def _taps(n: Node, w: Value) -> Any:
    taps = n.get("kernel_shape") or w.shape[2:]
    expect(w.tensor_type.admits((None, None, *taps)), f"a filter with windows of {taps}", w.type)
    return taps


def _is_plain(windows: list[AxisWindow]) -> bool:
    paddings = paddings_of(windows)
    return are_constant(paddings) and min(paddings) >= 0


def _applied(
    n: Node, suffix: str, x: Value, w: Value, windows: list[AxisWindow], **more: Any
) -> Any:
    """Adds the convolution op. A 1-D input gives a result that is an image of one row."""
    (x, _), (w, windows) = as_images(x, windows), as_images(w, windows)
    return getattr(n.b, f"conv{len(windows)}d{suffix}")(
        x,
        w,
        strides=[window.stride for window in windows],
        paddings=paddings_of(windows),
        dilations=[window.dilation for window in windows],
        groups=n["group"],
        **more,
    )


def _finished(image: Value, bias: Value | None, rank: int) -> Value:
    image = image if bias is None else image + along(bias, 1, image.ndim)
    return image if image.ndim == rank else image.squeeze(2)


@imports("Conv")
def conv(n: Node, x: Value, w: Value, bias: Value | None = None) -> Any:
    windows = windows_over(n, x, _taps(n, w))
    if not _is_plain(windows):
        x = padded(n, x, [(window.before, window.after) for window in windows])
        windows = [attrs.evolve(window, before=0, after=0) for window in windows]
    return _finished(_applied(n, "", x, w, windows), bias, x.ndim)


@imports("ConvTranspose")
def conv_transpose(n: Node, x: Value, w: Value, bias: Value | None = None) -> Any:
    """Imports `ConvTranspose`, whose paddings crop the result."""
    windows, shape = stated_windows(n, _taps(n, w)), n.get("output_shape")
    extras = list(n.get("output_padding") or [0] * len(windows))
    for axis, window in enumerate(windows if shape or n["auto_pad"].startswith("SAME") else ()):
        total = window.span + extras[axis] - window.stride
        if shape:
            total += window.stride * n.known.size(x, axis + 2) - shape[axis - len(windows)]
        extras[axis] += n.known.most(-total, 0)
        windows[axis] = window.sharing(
            n.known.most(total, 0), is_more_after=n["auto_pad"] == "SAME_UPPER"
        )
    if _is_plain(windows) and are_constant(extras):
        output_padding = [0] * (len(windows) == 1) + extras if any(extras) else []
        image = _applied(n, "_transpose", x, w, windows, output_padding=output_padding)
    else:
        whole = _applied(
            n, "_transpose", x, w, [attrs.evolve(y, before=0, after=0) for y in windows]
        )
        image = padded(
            n,
            whole,
            [(-y.before, extra - y.after) for y, extra in zip(windows, extras, strict=True)],
        )
    return _finished(image, bias, x.ndim)
