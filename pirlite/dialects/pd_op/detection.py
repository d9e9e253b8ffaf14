"""Non-maximum suppression."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from pirlite.dialects.pd_op.sorting import order_of
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Indices
from pirlite.ir.op import Op
from pirlite.ir.types import Type, expect_adds_up, expect_float, expect_one_dtype, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

_ROWS = 64
"""How many boxes are compared with all the others at once."""


class MulticlassNms3(Op, name="pd_op.multiclass_nms3"):
    """Keeps the best boxes of each class, and drops those that overlap a better one.

    The boxes are [images, boxes, 4] and the scores [images, classes, boxes]. Or they are
    [boxes, classes, 4] and [boxes, classes], and `rois_num` says how many boxes each image has.
    It gives rows of class, score and box; the index of each row's box; and each image's row count.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    bboxes: Value
    scores: Value
    rois_num: Indices | None = None
    score_threshold: Float32 = 0.0
    nms_top_k: int = -1
    keep_top_k: int = -1
    nms_threshold: Float32 = 0.3
    normalized: bool = True
    nms_eta: Float32 = 1.0
    background_label: int = -1

    def infer(
        self, bboxes: TensorType, scores: TensorType, rois_num: TensorType | None
    ) -> list[Type]:
        expect_float(bboxes)
        expect_one_dtype(bboxes, scores)
        if scores.rank == 3:
            wanted = scores.shape[0], scores.shape[2], 4
            images = same_shape("bboxes and what the scores need", bboxes.shape, wanted)[0]
        else:
            expect(scores.rank == 2, "scores of rank 2 or 3", scores)
            same_shape("bboxes and what the scores need", bboxes.shape, (*scores.shape, 4))
            expect(rois_num and rois_num.rank == 1, "a list as rois_num", rois_num)
            images = rois_num.shape[0] if rois_num else None
        rows = bboxes.with_shape((None, 6))
        return [rows, TensorType((None, 1), INT32), TensorType((images,), INT32)]

    def reference(self, bboxes: Array, scores: Array, rois_num: Array | None) -> list[Array]:
        boxes = widened(bboxes).reshape(-1, 4)
        ids = np.arange(len(boxes)).reshape(bboxes.shape[:2])
        if scores.ndim == 3:
            images = list(zip(np.broadcast_to(ids[:, None], scores.shape), scores, strict=True))
        else:
            counts = [] if rois_num is None else rois_num.tolist()
            expect_adds_up("rois_num", counts, len(scores))
            spans = zip(np.cumsum(counts) - counts, np.cumsum(counts), strict=True)
            images = [(ids[start:end].T, scores[start:end].T) for start, end in spans]
        found = [self._of_image(boxes, own_ids, widened(own)) for own_ids, own in images]
        labels, best, kept = np.concatenate([np.empty((3, 0)), *found], 1)
        rows = np.column_stack([labels, best, boxes[kept.astype(int)]]).astype(bboxes.dtype)
        return [rows, kept.astype(INT32)[:, None], np.array([x.shape[1] for x in found], INT32)]

    def _of_image(self, boxes: Array, ids: Array, scores: Array) -> Array:
        """Three rows: the class, the score and the id of each box that is kept."""
        for is_tried in self._ever_more(scores):
            pairs = [
                (label, box)
                for label in np.flatnonzero(is_tried.any(1))
                for box in self._of_class(boxes, ids[label], scores[label], is_tried[label])
            ]
            if len(pairs) >= self.keep_top_k:
                break
        labels, kept = np.array(pairs, int).reshape(-1, 2).T
        if 0 <= self.keep_top_k < len(pairs):
            best = order_of(scores[labels, kept], 0, descending=True)[: self.keep_top_k]
            labels, kept = labels[np.sort(best)], kept[np.sort(best)]
        if "rois_num" not in self.properties:  # in this form, Paddle lists them by index
            order = np.lexsort((kept, labels))
            labels, kept = labels[order], kept[order]
        return np.array([labels, scores[labels, kept], ids[labels, kept]], float)

    def _ever_more(self, scores: Array) -> Iterator[Array]:
        """The best candidates first. No worse box can drop one, so they may be all that count."""
        is_candidate = scores > self.score_threshold
        is_candidate[np.arange(len(scores)) == self.background_label] = False
        listed, count = scores[is_candidate], 2 * self.keep_top_k
        while 0 < count < len(listed):
            yield is_candidate & (scores >= np.partition(listed, -count)[-count])
            count *= 4
        yield is_candidate

    def _of_class(self, boxes: Array, ids: Array, scores: Array, is_tried: Array) -> list[int]:
        candidates = np.flatnonzero(is_tried)
        candidates = candidates[order_of(scores[candidates], 0, descending=True)]
        candidates = candidates[: self.nms_top_k] if self.nms_top_k >= 0 else candidates
        boxes, kept = boxes[ids[candidates]], list[int]()
        overlaps = np.zeros(len(boxes), boxes.dtype)  # the largest with any box that is kept
        threshold = np.float32(self.nms_threshold)
        for at, candidate in enumerate(candidates):
            if at % _ROWS == 0:
                table = self._overlaps(boxes[at : at + _ROWS].T[..., None], boxes.T)
            if not kept or overlaps[at] <= threshold:
                kept.append(int(candidate))
                np.maximum(overlaps, table[at % _ROWS], out=overlaps)
                if self.nms_eta < 1 and threshold > 0.5:
                    threshold *= np.float32(self.nms_eta)
        return kept

    def _overlaps(self, box: Array, others: Array) -> Array:
        """Intersection over union. The first axis holds the coordinates."""
        others = np.ascontiguousarray(others[:, None])
        low, high = np.maximum(box[:2], others[:2]), np.minimum(box[2:], others[2:])
        is_apart = ((others[:2] > box[2:]) | (others[2:] < box[:2])).any(0)
        shared = (high - low + (0.0 if self.normalized else 1.0)).prod(0)
        return np.where(is_apart, 0, shared / (self._area(box) + self._area(others) - shared))

    def _area(self, boxes: Array) -> Array:
        sides = boxes[2:] - boxes[:2]
        area = (sides + (0.0 if self.normalized else 1.0)).prod(0)
        return np.where((sides < 0).any(0), 0, area)

    @staticmethod
    def samples() -> Samples:
        corners = np.random.default_rng(0).uniform(0, 4, (2, 12, 2))
        boxes = np.concatenate([corners, corners + 3], -1).tolist()
        given = {"bboxes": boxes, "scores": fed(2, 3, 12)}
        yield given
        yield given | {"nms_top_k": 5, "keep_top_k": 4, "background_label": 0, "normalized": False}
        yield given | {"nms_threshold": 0.8, "nms_eta": 0.7, "score_threshold": -1}
        yield given | {"score_threshold": 99}
        counts = np.array([2, 0], "int32")
        yield {"bboxes": boxes, "scores": fed(2, 12), "rois_num": counts, "keep_top_k": 7}
