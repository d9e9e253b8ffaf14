"""This module exports non-maximum suppression to ONNX."""

import math

import numpy as np

from pirlite.formats.onnx.converters import Fields, converts, need
from pirlite.formats.onnx.graph import LAST, OnnxGraph, OnnxValue
from pirlite.runtime.dtypes import FLOAT32, INT64
from pirlite.runtime.tensor_type import TensorType


@converts("multiclass_nms3")
def _nms(g: OnnxGraph, a: Fields) -> list[OnnxValue]:
    need(a.rois_num is None and a.scores.rank == 3, "with rois_num")
    need(a.bboxes.shape[2] in (4, None), "of polygons")
    need(a.nms_eta >= 1 or a.nms_threshold <= 0.5, "with an adaptive threshold")
    need(
        a.scores.dtype == FLOAT32 and 0 <= a.nms_threshold <= 1,
        "in float64, or with that threshold",
    )

    def step(image: OnnxValue, found: list[OnnxValue]) -> tuple[None, list[OnnxValue]]:
        boxes, scores = a.bboxes.take(image), a.scores.take(image)
        if a.bboxes.shape[2] is None:  # polygons must fail, and not pass for boxes
            boxes = boxes.reshape(boxes.size(0), [4])
        pairs = _of_image(g, a, boxes, scores)
        labels, kept = pairs.take([0], 1), pairs.take([1], 1)
        best = g("GatherND", scores, pairs).unsqueeze(1)
        rows = g.concat([labels.astype(FLOAT32), best, g("GatherND", boxes, kept)], 1)
        own = [rows, kept + image * boxes.size(0), pairs.size(0)]
        return None, [g.concat(pair, 0) for pair in zip(found, own, strict=True)]

    types = [
        TensorType([None, 6], FLOAT32),
        TensorType([None, 1], INT64),
        TensorType([None], INT64),
    ]
    empty = [g.constant(np.zeros(type.with_size(0, 0).sizes, type.dtype)) for type in types]
    return g.loop(a.scores.size(0), None, empty, types, step)


def _top(g: OnnxGraph, scores: OnnxValue, most: int) -> list[OnnxValue]:
    return g.several("TopK", [scores, g("Min", scores.size(-1), [most])], [None, INT64])


def _of_image(g: OnnxGraph, a: Fields, boxes: OnnxValue, scores: OnnxValue) -> OnnxValue:
    """Returns the label and box index of each detection, ordered by label and then by score."""
    is_label = (g.range(scores.size(0)) != a.background_label).unsqueeze(1)
    eligible = g.where(is_label & (scores > a.score_threshold), scores, -math.inf)
    if a.nms_top_k >= 0:
        best, where = _top(g, eligible, a.nms_top_k)
        eligible = g(
            "ScatterElements", scores.like(-math.inf).expand(scores.sizes()), where, best, axis=1
        )
    # ONNX would turn an inverted box round. To Paddle it has no area, and suppresses nothing.
    low, high = boxes.part(0, 2, 1), boxes.part(2, 4, 1)
    high = g.where(high < low, low, high + float(not a.normalized))
    limits = [LAST], np.array([a.nms_threshold], FLOAT32), np.array([a.score_threshold], FLOAT32)
    batch = g.concat([low, high], 1).unsqueeze(0), eligible.unsqueeze(0)
    pairs = g("NonMaxSuppression", *batch, *limits, to=INT64).part(1, 3, 1)
    if a.keep_top_k < 0:
        return pairs
    _, best = _top(g, g("GatherND", scores, pairs), a.keep_top_k)
    return pairs.take(g.several("TopK", [best, best.size(0)], [None, INT64], largest=0)[0])


@converts("pirlite.non_max_suppression")
def _onnx_nms(g: OnnxGraph, a: Fields) -> OnnxValue:
    need(a.boxes.dtype == FLOAT32, "in float64")
    limits = a.most_per_class.astype(INT64), a.iou_threshold, a.score_threshold
    return g("NonMaxSuppression", a.boxes, a.scores, *limits, to=INT64)
