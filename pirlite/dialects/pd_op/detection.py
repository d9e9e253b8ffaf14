"""These ops do non-maximum suppression (NMS). Overlap is measured as intersection over union."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from pirlite.dialects.pd_op.overlaps import (
    BLOCK,
    IS_LATER,
    Boxes,
    Polygons,
    are_best,
    best_first,
    survivors,
)
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Indices
from pirlite.ir.op import Op
from pirlite.ir.sizes import any_of, ensured
from pirlite.ir.types import (
    Type,
    expect_adds_up,
    expect_float,
    expect_one_dtype,
    expect_rank,
    same_shape,
    total,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, INT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType


class Nms(Op, name="pd_op.nms"):
    """The indices of the boxes that overlap no earlier kept box by more than `threshold`."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    threshold: Float32 = 1.0

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        same_shape("boxes and rows of 4", x.shape, (None, 4))
        expect(self.threshold >= 0, "a threshold of 0 or more", self.threshold)
        return TensorType((None,), INT64)

    def reference(self, x: Array) -> Array:
        boxes = Boxes(widened(x))
        has_area = boxes.areas > 0  # an empty box neither suppresses nor is suppressed
        kept = survivors(boxes, np.flatnonzero(has_area), self.threshold)
        return np.union1d(kept, np.flatnonzero(~has_area)).astype(INT64)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(40, 4), "threshold": 0.05}


class Detecting(Op):
    """Base of the multi-class NMS ops.

    The results are rows of class, score and box; the index of each row's box; and each image's row
    count.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    bboxes: Value
    scores: Value

    def types_for(self, bboxes: TensorType, images: Size, width: Size) -> list[Type]:
        rows = bboxes.with_shape((None, total([2, width])))
        return [rows, TensorType((None, 1), INT32), TensorType((images,), INT32)]

    def ever_more(self, scores: Array) -> Iterator[Array]:
        """Yields growing sets of the highest-scoring candidates, and finally all candidates.

        A box cannot be suppressed by a lower-scoring one, so a small set may already decide the
        result. A candidate is an index into the flattened scores, so candidates are grouped by
        class.
        """
        is_candidate = scores > self.settings["score_threshold"]
        is_candidate[np.arange(len(scores)) == self.settings["background_label"]] = False
        candidates, count = np.flatnonzero(is_candidate), 4 * self.settings["keep_top_k"]
        listed = scores.take(candidates)
        while 0 < count < len(candidates) // 4:
            yield candidates[are_best(listed, count)]
            count *= 8
        yield candidates

    def ranked(self, scores: Array, tried: Array) -> list[Array]:
        """Returns the `nms_top_k` best candidates of each class that has any, best first."""
        starts = np.searchsorted(tried, np.arange(1, len(scores)) * scores.shape[1])
        most, flat = self.settings["nms_top_k"], scores.ravel()
        return [own[best_first(flat[own], most)] for own in np.split(tried, starts) if len(own)]

    def listed(self, boxes: Array, found: list[Array]) -> list[Array]:
        """Assembles the op's three results.

        For each image, `found` has an array of three rows: classes, scores and indices into
        `boxes`.
        """
        labels, best, kept = np.concatenate([np.empty((3, 0)), *found], 1)
        rows = np.column_stack([labels, best, widened(boxes[kept.astype(int)])]).astype(boxes.dtype)
        return [rows, kept.astype(INT32)[:, None], np.array([x.shape[1] for x in found], INT32)]


class MulticlassNms3(Detecting, name="pd_op.multiclass_nms3"):
    """Keeps the best boxes of each class, and drops those that overlap a higher-scoring box.

    The boxes are [images, boxes, 4] and the scores [images, classes, boxes]. A box of 8, 16, 24 or
    32 numbers is a polygon. Alternatively, the boxes are [boxes, classes, 4], the scores are
    [boxes, classes], and `rois_num` says how many boxes each image has.

    The results are rows of class, score and box; the index of each row's box; and each image's row
    count.
    """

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
            wanted = scores.shape[0], scores.shape[2], None
            images, _, width = same_shape("bboxes and what the scores need", bboxes.shape, wanted)
            fits = width is None or ensured(any_of(width == n for n in (4, 8, 16, 24, 32)))
            expect(fits, "boxes of 4, 8, 16, 24 or 32 numbers", bboxes)
            return self.types_for(bboxes, images, width)
        expect(scores.rank == 2, "scores of rank 2 or 3", scores)
        same_shape("bboxes and what the scores need", bboxes.shape, (*scores.shape, 4))
        expect(rois_num and rois_num.rank == 1, "a list as rois_num", rois_num)
        return self.types_for(bboxes, rois_num.shape[0] if rois_num else None, 4)

    def reference(self, bboxes: Array, scores: Array, rois_num: Array | None) -> list[Array]:
        boxes = bboxes.reshape(-1, bboxes.shape[2])
        ids = np.arange(len(boxes)).reshape(bboxes.shape[:2])
        if scores.ndim == 3:
            images = list(zip(np.broadcast_to(ids[:, None], scores.shape), scores, strict=True))
        else:
            counts = [] if rois_num is None else rois_num.tolist()
            expect_adds_up("rois_num", counts, len(scores))
            spans = zip(np.cumsum(counts) - counts, np.cumsum(counts), strict=True)
            images = [(ids[start:end].T, scores[start:end].T) for start, end in spans]
        found = [self._of_image(widened(boxes), own_ids, widened(own)) for own_ids, own in images]
        return self.listed(boxes, found)

    def _of_image(self, boxes: Array, ids: Array, scores: Array) -> Array:
        scores = np.ascontiguousarray(scores)
        flat = scores.ravel()
        for tried in self.ever_more(scores):
            kept = self._kept(boxes, ids, np.concatenate([tried[:0], *self.ranked(scores, tried)]))
            if len(kept) >= self.keep_top_k:
                break
        kept = kept[are_best(flat[kept], self.keep_top_k)]
        if "rois_num" not in self.properties:  # in this form, Paddle lists them by index
            kept = np.sort(kept)
        return np.array([kept // max(scores.shape[1], 1), flat[kept], ids.flat[kept]], float)

    def _kept(self, boxes: Array, ids: Array, tried: Array) -> Array:
        labels, rows = tried // max(ids.shape[1], 1), boxes.take(ids.flat[tried], 0)
        regions = Boxes(rows, float(not self.normalized)) if rows.shape[1] == 4 else Polygons(rows)
        kept = [tried[:0]]
        for run in self._runs(labels):
            mixed = labels if labels[run[0]] != labels[run[-1]] else None
            most = self.keep_top_k if mixed is None else -1
            kept.append(survivors(regions, run, self.nms_threshold, self.nms_eta, most, mixed))
        return np.asarray(tried[np.concatenate(kept)])

    def _runs(self, labels: Array) -> list[Array]:
        """Splits the candidates' indices by class.

        Small classes are merged, to save NumPy calls.
        """
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        if self.nms_threshold >= 0 and self.nms_eta >= 1:
            is_large = np.diff(starts, append=len(labels)) > BLOCK
            starts = starts[is_large | (np.diff(starts // BLOCK, prepend=-1) > 0)]
        return np.split(np.arange(len(labels)), starts)[1:]

    @staticmethod
    def samples() -> Samples:
        given = {"bboxes": _sample_boxes(), "scores": fed(2, 3, 12)}
        yield given
        yield given | {"nms_top_k": 5, "keep_top_k": 4, "background_label": 0, "normalized": False}
        yield given | {"nms_threshold": 0.8, "nms_eta": 0.7, "score_threshold": -1}
        yield given | {"score_threshold": 99}
        counts = np.array([2, 0], "int32")
        yield given | {"scores": fed(2, 12), "rois_num": counts, "keep_top_k": 7}


class MatrixNms(Detecting, name="pd_op.matrix_nms"):
    """Lowers each box's score by its overlaps with better boxes of its class, and keeps the best.

    The operands and the results are those of `multiclass_nms3`, but each image's rows are sorted by
    score.
    """

    score_threshold: Float32 = 0.0
    nms_top_k: int = -1
    keep_top_k: int = -1
    post_threshold: Float32 = 0.0
    use_gaussian: bool = False
    gaussian_sigma: Float32 = 2.0
    background_label: int = 0
    normalized: bool = True

    def infer(self, bboxes: TensorType, scores: TensorType) -> list[Type]:
        expect_float(bboxes)
        expect_one_dtype(bboxes, scores)
        expect_rank("scores", scores, 3)
        wanted = scores.shape[0], scores.shape[2], 4
        images, _, _ = same_shape("bboxes and what the scores need", bboxes.shape, wanted)
        return self.types_for(bboxes, images, 4)

    def reference(self, bboxes: Array, scores: Array) -> list[Array]:
        boxes = bboxes.reshape(-1, 4)
        regions, count = Boxes(widened(boxes), float(not self.normalized)), scores.shape[2]
        found = [self._of_image(regions, at * count, widened(x)) for at, x in enumerate(scores)]
        return self.listed(boxes, found)

    def _of_image(self, boxes: Boxes, first: int, scores: Array) -> Array:
        for tried in self.ever_more(scores):
            columns = [np.empty((3, 0))]
            for own in self.ranked(scores, tried):
                labels, places = np.divmod(own, scores.shape[1])
                lowered = scores[labels, places] * self._decays(boxes, first + places)
                is_kept = lowered > self.post_threshold
                columns.append(np.array([labels, lowered, first + places], float)[:, is_kept])
            found = np.concatenate(columns, 1)
            # A decay cannot raise a positive score, so these beat all that were not tried.
            unbeaten = np.count_nonzero(found[1] > scores.take(tried).min(initial=np.inf))
            if self.score_threshold >= 0 and unbeaten >= self.keep_top_k:
                break
        return found[:, best_first(found[1], self.keep_top_k)]

    def _decays(self, boxes: Boxes, order: Array) -> Array:
        """Returns the factor by which each box's score decays.

        An overlap with a better box counts less if that box itself overlaps a still better one.
        """
        worst, decays = np.zeros((2, len(order)), boxes.bounds.dtype)
        for start in range(0, len(order), BLOCK):
            own, end = slice(start, start + BLOCK), start + BLOCK
            table = boxes.overlaps(order[own], order[:end])
            is_better = IS_LATER.T[: len(table), : len(table)]
            table[:, own][~is_better] = np.nan  # `fmax` and `fmin` ignore NaN
            worst[own] = np.fmax.reduce(table, 1, initial=0)
            if self.use_gaussian:
                table = np.exp((worst[:end] ** 2 - table**2) * self.gaussian_sigma)
            else:
                table = (1 - table) / (1 - worst[:end])
            decays[own] = np.fmin.reduce(table, 1, initial=1)
        return np.asarray(decays)

    @staticmethod
    def samples() -> Samples:
        given = {"bboxes": _sample_boxes(), "scores": fed(2, 3, 12)}
        yield given | {"nms_top_k": 5, "keep_top_k": 7, "post_threshold": 0.2}


def _sample_boxes() -> object:
    corners = np.random.default_rng(0).uniform(0, 4, (2, 12, 2))
    return np.concatenate([corners, corners + 3], -1).tolist()
