"""This module imports ONNX's `GridSample`, `RoiAlign` and `NonMaxSuppression`."""

from typing import Any

from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value


@imports("GridSample")
def grid_sample(n: Node, x: Value, grid: Value) -> Any:
    mode = n.choice("mode", {"linear": "bilinear", "bilinear": "bilinear", "nearest": "nearest"})
    need(x.ndim in (4, 5), f"over {x.ndim - 2} axes")
    return n.b.grid_sample(
        x, grid.astype(x.dtype), mode, n["padding_mode"], bool(n["align_corners"])
    )


@imports("RoiAlign")
def roi_align(n: Node, x: Value, boxes: Value, images: Value) -> Any:
    """Sorts the boxes by image, as pirlite's `roi_align` needs, then restores their order."""
    n.choice("mode", {"avg": True})
    is_aligned = n.get("coordinate_transformation_mode") == "half_pixel"
    order = n.b.argsort(images)[1]
    counts = (n.b.arange(0, n.known.size(x, 0))[:, None] == images).sum(1)
    bins = n["output_height"], n["output_width"]
    pooled = n.b.roi_align(
        x, boxes[order], counts, *bins, n["spatial_scale"], n["sampling_ratio"], is_aligned
    )
    return pooled[n.b.argsort(order)[1]]


@imports("NonMaxSuppression")
def non_max_suppression(
    n: Node,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    least: Value | None = None,
) -> Any:
    if n["center_point_box"]:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = n.b.concat([centres - halves, centres + halves], -1)
    count = n.known.scalar(0 if most is None else n.known.entry(most))
    overlap = n.known.scalar(0, boxes.dtype) if overlap is None else overlap
    return n.b.non_max_suppression(boxes, scores, count, overlap, least)
