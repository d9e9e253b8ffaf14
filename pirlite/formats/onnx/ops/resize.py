"""This module exports the ops that resize or sample images to ONNX."""

from typing import Any

import numpy as np

from pirlite.dialects.formula import clamp
from pirlite.dialects.pd_op.resize import cubic
from pirlite.formats.onnx.converters import Fields, converts
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.formats.onnx.ops.images import channels_first
from pirlite.formats.onnx.ops.shapes import owners
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64


def _is_given(argument: Any) -> bool:
    return isinstance(argument, OnnxValue) or bool(argument)


def _sizes_and_factors(g: OnnxGraph, a: Fields) -> tuple[OnnxValue, Any]:
    """Adds nodes that compute `Resize.resized`. The factors are None if sizes are given."""
    count = a.x.rank - 2
    if sizes := [x for x in (a.size_tensor, a.out_size) if _is_given(x)]:
        return g.ints(sizes[0]), None
    if factors := [x for x in (a.scale_tensor, a.scale) if _is_given(x)]:
        if isinstance(given := factors[0], OnnxValue):
            term = given.reshape(-1).astype(FLOAT64)
        else:
            term = g.constant(np.array(given))
        return (a.x.sizes(2).astype(FLOAT64) * term).astype(INT64), term.expand(count)
    return g.ints((a.out_d, a.out_h, a.out_w)[-count:]), None


def _standard(g: OnnxGraph, a: Fields, resized: OnnxValue, factors: Any) -> OnnxValue | None:
    """Uses ONNX's `Resize` if it samples the same positions, and otherwise returns None."""
    if a.x.dtype != FLOAT32:
        return None
    if a.interp_method == "nearest":
        scale = a.scale_tensor if _is_given(a.scale_tensor) else a.scale
        is_fixed = factors is not None and not isinstance(scale, OnnxValue) and not a.align_corners
        if not is_fixed or not set(scale) <= {1, 2, 4, 8, 16, 32}:
            return None
        scales = np.array([1, 1, *np.broadcast_to(scale, a.x.rank - 2)], FLOAT32)
        return g(
            "Resize",
            a.x,
            None,
            scales,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
    if a.interp_method != "bilinear" or (factors is not None and not a.align_corners):
        return None
    mode = "pytorch_half_pixel" if a.align_mode == 0 else "asymmetric"
    mode = "align_corners" if a.align_corners else mode
    sizes = g.ints(a.x.sizes(0, 2), resized)
    return g("Resize", a.x, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)


def _neighbours(
    g: OnnxGraph, a: Fields, positions: OnnxValue, step: OnnxValue
) -> list[tuple[OnnxValue, Any]]:
    if a.interp_method == "nearest":
        return [((positions * step).astype(FLOAT64) + 0.5 * a.align_corners, None)]
    is_centred = not a.align_corners and (a.align_mode == 0 or a.interp_method == "bicubic")
    centres = (positions + 0.5) * step - 0.5 if is_centred else positions * step
    if a.interp_method != "bicubic":
        centres = g.where(centres < 0, 0, centres)
        below = g("Floor", centres)
        return [(below, 1 - (centres - below)), (below + 1, centres - below)]
    around = [g("Floor", centres) + offset for offset in (-1, 0, 1, 2)]
    return [(at, cubic(OnnxMath(g), g("Abs", centres - at))) for at in around]


@converts(
    "nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp",
    computed="out_size size_tensor scale_tensor",
)
@channels_first
def _resize(g: OnnxGraph, a: Fields) -> Any:
    resized, factors = _sizes_and_factors(g, a)
    if (standard := _standard(g, a, resized, factors)) is not None:
        return standard
    sizes, counts, m = a.x.sizes(2).astype(FLOAT32), resized.astype(FLOAT32), OnnxMath(g)
    steps = sizes / counts if factors is None else (1 / factors).astype(FLOAT32)
    steps = g.where(counts == 1, 0, (sizes - 1) / (counts - 1) if a.align_corners else steps)
    steps = g.where(g.reduce("Sum", g("Abs", sizes - counts), [0]) == 0, 1, steps)
    is_whole = a.x.dtype.kind != "f" and a.interp_method != "nearest"
    x = a.x.astype(FLOAT64) if is_whole else a.x
    for axis in range(2, a.x.rank):
        positions, parts = g.range(resized.take(axis - 2)).astype(FLOAT32), []
        for at, weights in _neighbours(g, a, positions, steps.take(axis - 2)):
            part = x.take(clamp(m, at.astype(INT64), 0, a.x.size(axis) - 1), axis)
            spread = range(1, a.x.rank - axis)
            parts.append(
                part if weights is None else part * weights.astype(x.dtype).unsqueeze(*spread)
            )
        x = sum(parts[1:], parts[0])
    return m.cast(x, a.op.result.dtype) if is_whole else x


@converts("grid_sample")
def _grid_sample(g: OnnxGraph, a: Fields) -> OnnxValue:
    settings = {"padding_mode": a.padding_mode, "align_corners": int(a.align_corners)}
    return g("GridSample", a.x, a.grid, mode=a.mode.removeprefix("bi"), **settings)


@converts("roi_align")
def _roi_align(g: OnnxGraph, a: Fields) -> OnnxValue:
    counts = a.boxes.size(0) if a.boxes_num is None else a.boxes_num
    return g(
        "RoiAlign",
        a.x,
        a.boxes,
        owners(g, counts),
        output_height=a.pooled_height,
        output_width=a.pooled_width,
        spatial_scale=a.spatial_scale,
        sampling_ratio=max(a.sampling_ratio, 0),
        coordinate_transformation_mode="half_pixel" if a.aligned else "output_half_pixel",
    )
