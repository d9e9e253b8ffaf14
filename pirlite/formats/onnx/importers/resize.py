"""This module imports `Resize` and `Upsample`, with float32 coordinates as in ONNX Runtime."""

from typing import Any, NamedTuple

import numpy as np

from pirlite.formats.onnx.importers.elementwise import is_float
from pirlite.formats.onnx.importers.indexing import along, taken
from pirlite.formats.onnx.known import Entry, is_number
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.types import normal_axes
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64
from pirlite.runtime.errors import expect

_TRANSFORMS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
    *("asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
)


class _Axis(NamedTuple):
    """How one axis is resized."""

    number: int
    size: Entry
    count: Entry
    """The size of the result."""
    scale: Value
    is_by_sizes: bool = False
    """Whether the scale is just the ratio of the two sizes."""
    region: tuple[Value, Value] | None = None


class _Method(NamedTuple):
    mode: str
    transform: str
    rounding: str


@imports("Upsample")
def upsample(n: Node, x: Value, scales: Value | None = None) -> Any:
    scales = n.known.value(np.array(n["scales"], FLOAT32)) if scales is None else scales
    mode = n.choice("mode", {"nearest": "nearest", "linear": "linear", "bilinear": "linear"})
    return _resized(
        n, x, _by_scales(n, x, range(x.ndim), scales), _Method(mode, "asymmetric", "simple")
    )


@imports(
    "Resize",
    ignoring="cubic_coeff_a exclude_outside extrapolation_value antialias keep_aspect_ratio_policy",
)
def resize(
    n: Node,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
) -> Any:
    """Imports `Resize`. The attributes listed as ignored are read in the modes that use them."""
    if n.opset < 11:
        return upsample(n, x, roi)
    method = _Method(n["mode"], n["coordinate_transformation_mode"], n["nearest_mode"])
    need(method.mode in ("nearest", "linear", "cubic"), f"with mode {method.mode!r}")
    need(method.transform in _TRANSFORMS, f"with the transformation {method.transform!r}")
    numbers = normal_axes(n.get("axes") or range(x.ndim), x.ndim)
    if sizes is not None and 0 not in sizes.shape:
        axes = _by_sizes(n, x, numbers, n.known.entries(sizes))
    else:
        expect(scales is not None, "scales or sizes", "neither")
        axes = _by_scales(n, x, numbers, scales)
    if method.transform == "tf_crop_and_resize" and roi is not None and 0 not in roi.shape:
        bounds = roi.astype(FLOAT32)
        axes = [
            y._replace(region=(bounds[at], bounds[at + len(axes)])) for at, y in enumerate(axes)
        ]
    return _resized(n, x, axes, method)


def _by_scales(n: Node, x: Value, numbers: Any, scales: Any) -> list[_Axis]:
    expect(scales.tensor_type.admits((len(numbers),)), f"{len(numbers)} scales", scales.type)
    axes = []
    for at, number in enumerate(numbers):
        size, scale = n.known.size(x, number), scales[at]
        if (factor := n.known.number(scale)) is not None and factor % 1 == 0:
            count = size if factor == 1 else size * int(factor)
        else:
            count = n.known.entry((n.known.scalar(size, FLOAT32) * scale).astype(INT64))
        axes.append(_Axis(number, size, count, scale))
    return axes


def _by_sizes(n: Node, x: Value, numbers: Any, counts: list[Entry]) -> list[_Axis]:
    expect(len(counts) == len(numbers), f"{len(numbers)} sizes", len(counts))
    sizes, real = [n.known.size(x, number) for number in numbers], n.known.scalar
    scales = [
        real(1, FLOAT32)
        if n.known.is_size(count, x, number)
        else real(count, FLOAT32) / real(size, FLOAT32)
        for number, size, count in zip(numbers, sizes, counts, strict=True)
    ]
    if not (stretches := n.get("keep_aspect_ratio_policy", "stretch") == "stretch"):
        pick = n.choice("keep_aspect_ratio_policy", {"not_larger": n.b.min, "not_smaller": n.b.max})
        scales = [pick(n.b.stack(scales))] * len(scales)
        counts = [
            n.known.entry((real(size, FLOAT32) * scales[0] + 0.5).astype(INT64)) for size in sizes
        ]
    return list(map(_Axis, numbers, sizes, counts, scales, [stretches] * len(sizes)))


def _resized(n: Node, x: Value, axes: list[_Axis], method: _Method) -> Any:
    axes = [y for y in axes if y.region or n.known.number(y.scale) != 1]
    if axes and (result := _as_paddles(n, x, axes, method)) is not None:
        return result
    is_blended = method.mode != "nearest"
    result = x.astype(FLOAT32) if is_blended and x.dtype not in (FLOAT32, FLOAT64) else x
    outside = []
    for axis in axes:
        at = _coordinates(n, axis, method.transform)
        result = (_blended if is_blended else _nearest)(n, result, axis, at, method)
        if axis.region:
            outside.append(
                along((at < 0) | (at > n.known.scalar(axis.size - 1, FLOAT32)), axis.number, x.ndim)
            )
    for is_outside in outside:
        result = n.b.where(
            is_outside, n.known.scalar(n["extrapolation_value"], result.dtype), result
        )
    if result.dtype == x.dtype:
        return result
    return (result if is_float(x) else n.b.round(result)).astype(x.dtype)


def _coordinates(n: Node, axis: _Axis, transform: str) -> Any:
    """Returns the input coordinate of each output position along the axis."""
    at, scale = n.b.arange(0, axis.count).astype(FLOAT32), axis.scale
    size, count = (n.known.scalar(entry, FLOAT32) for entry in (axis.size, axis.count))
    centred, gaps = (at + 0.5) / scale - 0.5, n.b.maximum(count - 1, 1)
    match transform:
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + size / 2 * (1 - count / (scale * size))
        case "pytorch_half_pixel":
            return n.b.where(count > 1, centred, 0)
        case "asymmetric" | "tf_half_pixel_for_nn":
            return (at if transform == "asymmetric" else at + 0.5) / scale
        case "align_corners":
            return at * (size - 1) / gaps
    start, end = axis.region or (0, 1)
    spread = start * (size - 1) + at * (end - start) * (size - 1) / gaps
    return n.b.where(count > 1, spread, (size - 1) * (start + end) * 0.5)


def _nearest(n: Node, x: Value, axis: _Axis, at: Value, method: _Method) -> Any:
    b = n.b
    roundings = {
        "round_prefer_floor": b.ceil(at - 0.5),
        "round_prefer_ceil": b.floor(at + 0.5),
        "floor": b.floor(at),
        "ceil": b.ceil(at),
        "simple": b.where(axis.scale < 1, b.ceil(at), b.floor(at)),
    }
    need(method.rounding in roundings, f"with nearest_mode {method.rounding!r}")
    return taken(x, roundings[method.rounding].astype(INT64).clip(0, axis.size - 1), axis.number)


def _blended(n: Node, x: Value, axis: _Axis, at: Value, method: _Method) -> Any:
    """Interpolates along one axis. With `antialias`, downscaling widens the kernel to match."""
    b, reach = n.b, 1 if method.mode == "linear" else 2
    zoom = b.minimum(axis.scale, 1) if n.get("antialias") else n.known.scalar(1, FLOAT32)
    half = n.known.entry(b.ceil(reach / zoom).astype(INT64))
    taps = b.floor(at).astype(INT64)[:, None] + b.arange(1 - half, half + 1)
    distance = abs(taps.astype(FLOAT32) - at[:, None]) * zoom
    weights = b.maximum(1 - distance, 0) if reach == 1 else _cubic(n, distance)
    if n.get("exclude_outside"):
        weights = b.where((taps >= 0) & (taps < axis.size), weights, 0)
    if n.get("exclude_outside") or n.get("antialias"):
        weights /= weights.sum(1, keepdims=True)
    taps, weights = taps.clip(0, axis.size - 1), weights.astype(x.dtype)
    if not is_number(half, reach):
        return (taken(x, taps, axis.number) * along(weights, axis.number, x.ndim + 1)).sum(
            axis.number + 1
        )
    first, *rest = (
        taken(x, taps[:, tap], axis.number) * along(weights[:, tap], axis.number, x.ndim)
        for tap in range(2 * reach)
    )
    return sum(rest, first)


def _cubic(n: Node, distance: Value) -> Any:
    """Evaluates Keys' cubic convolution kernel."""
    a = n["cubic_coeff_a"]
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return n.b.where(distance <= 1, near, n.b.where(distance < 2, far, 0))


def _as_paddles(n: Node, x: Value, axes: list[_Axis], method: _Method) -> Any:
    """Resizes with pirlite's own op, or returns None if that op's result could differ."""
    if (
        x.ndim != 4
        or x.dtype != FLOAT32
        or any(y.number < 2 or y.region for y in axes)
        or n.get("antialias")
    ):
        return None
    counts, factors = n.known.sizes(x)[2:], [1, 1]
    for axis in axes:
        counts[axis.number - 2], factors[axis.number - 2] = axis.count, n.known.number(axis.scale)
    is_whole = all(factor is not None and factor >= 1 and factor % 1 == 0 for factor in factors)
    is_centred = method.transform in ("half_pixel", "pytorch_half_pixel")
    if method.mode == "nearest":
        repeats = (method.transform == "asymmetric" and method.rounding in ("floor", "simple")) or (
            is_centred and method.rounding.startswith("round")
        )
        is_alike = is_whole and repeats and all(map(_divides_exactly, factors))
        return n.b.nearest_interp(x, scale=factors) if is_alike else None
    is_aligned = method.transform == "align_corners"
    if method.mode != "linear" or not (
        is_centred or is_aligned or method.transform == "asymmetric"
    ):
        return None
    settings = {"align_corners": is_aligned, "align_mode": int(not is_centred)}
    if is_whole:
        return n.b.bilinear_interp(x, scale=factors, **settings)
    # Paddle's coordinates follow from the sizes alone, and put a single output on the first pixel.
    is_by_sizes = is_aligned or all(axis.is_by_sizes for axis in axes)
    may_be_single = not all(isinstance(count, int) and count > 1 for count in counts)
    if is_by_sizes and not (method.transform == "half_pixel" and may_be_single):
        return n.b.bilinear_interp(x, out_size=counts, **settings)
    return None


def _divides_exactly(factor: float) -> bool:
    """Whether multiplying by `1 / factor`, as Paddle does, never lands one pixel short."""
    positions = np.arange(2**17, dtype=FLOAT32)
    return bool((np.floor(positions * np.float32(1 / factor)) == positions // factor).all())
