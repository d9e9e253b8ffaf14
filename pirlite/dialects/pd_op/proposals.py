"""These ops handle the regions that a two-stage detector's first stage proposes to its second."""

import math
from typing import ClassVar

import numpy as np

from pirlite.dialects.composed import AtOnce
from pirlite.dialects.pd_op.boxes import decoded
from pirlite.dialects.pd_op.overlaps import Boxes, best_first, survivors
from pirlite.dialects.pd_op.sampling import owners_of
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Indices
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import (
    Type,
    VectorType,
    expect_float,
    expect_one_dtype,
    expect_rank,
    may_equal,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

_MOST_GROWTH = math.log(1000 / 16)


class GenerateProposals(Op, name="pd_op.generate_proposals"):
    """Moves the highest-scoring anchors by their deltas, and applies non-maximum suppression.

    The results are the boxes, their scores and each image's box count. An image with no box left
    gets one box of zeros.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    scores: Value
    bbox_deltas: Value
    im_shape: Value
    anchors: Value
    variances: Value
    pre_nms_top_n: int = 6000
    post_nms_top_n: int = 1000
    nms_thresh: Float32 = 0.5
    min_size: Float32 = 0.1
    eta: Float32 = 1.0
    pixel_offset: bool = False

    def infer(
        self, scores: TensorType, deltas: TensorType, im_shape: TensorType, *anchors: TensorType
    ) -> list[Type]:
        expect_float(scores)
        expect_one_dtype(scores, deltas, im_shape, *anchors)
        expect_rank("scores", scores, 4)
        wanted = scores.with_size(1, product([scores.shape[1], 4])).shape
        images, *sizes = same_shape("bbox_deltas and what the scores need", deltas.shape, wanted)
        # Older models also list each image's scale, which plays no part.
        _, width = same_shape("im_shape and a row an image", im_shape.shape, (images, None))
        expect(width is None or ensured(width >= 2), "a height and a width in im_shape", im_shape)
        for each in anchors:
            fits = may_equal(product(each.shape), product(sizes))
            expect(fits, "an anchor and a variance for each of an image's deltas", each)
        rows = [scores.with_shape((None, size)) for size in (4, 1)]
        return [*rows, TensorType((images,), INT32)]

    def reference(
        self, scores: Array, deltas: Array, im_shape: Array, anchors: Array, variances: Array
    ) -> list[Array]:
        anchors, variances = (widened(x).reshape(-1, 4) for x in (anchors, variances))
        found = []
        for own, moves, extent in zip(*map(widened, (scores, deltas, im_shape)), strict=True):
            own, moves = np.moveaxis(own, 0, -1).ravel(), np.moveaxis(moves, 0, -1).reshape(-1, 4)
            best = best_first(np.where(np.isnan(own), np.inf, own), self.pre_nms_top_n or -1)
            boxes = self._moved(anchors[best], moves[best] * variances[best], extent[1::-1])
            rows = np.column_stack([boxes, own[best]])[self._kept(boxes, extent[1::-1])]
            found.append(rows if len(rows) else np.zeros((1, 5)))
        rows = np.concatenate([np.empty((0, 5)), *found]).astype(scores.dtype)
        return [rows[:, :4], rows[:, 4:], np.array(list(map(len, found)), INT32)]

    def _moved(self, anchors: Array, codes: Array, extent: Array) -> Array:
        pixel, growths = float(self.pixel_offset), np.minimum(codes[:, 2:], _MOST_GROWTH)
        boxes = decoded(AtOnce(), anchors, codes[:, :2], growths, pixel)
        return np.asarray(np.maximum(np.minimum(boxes, np.tile(extent - pixel, 2)), 0))

    def _kept(self, boxes: Array, extent: Array) -> Array:
        pixel = float(self.pixel_offset)
        sizes = boxes[:, 2:] - boxes[:, :2] + pixel
        fits = sizes >= max(self.min_size, 1)
        if self.pixel_offset:
            fits &= boxes[:, :2] + sizes / 2 <= extent
        order = np.flatnonzero(fits.all(1))
        if self.nms_thresh <= 0:
            return order
        limits = self.nms_thresh, self.eta, self.post_nms_top_n or -1
        return survivors(Boxes(boxes, pixel), order, *limits)

    @staticmethod
    def samples() -> Samples:
        corners = np.random.default_rng(0).uniform(0, 9, (12, 2))
        yield {
            "scores": image(2, 2, 3),
            "bbox_deltas": image(8, 2, 3),
            "im_shape": [[20, 24], [16, 12]],
            "anchors": np.concatenate([corners, corners + 8], 1).tolist(),
            "variances": [[0.1] * 4] * 12,
            "post_nms_top_n": 5,
        }


class DistributeFpnProposals(Op, name="pd_op.distribute_fpn_proposals"):
    """Assigns boxes to the levels of a feature pyramid, by their areas.

    The results are each level's boxes, each level's box count for each image, and the index of each
    input box in the concatenated levels. Without `rois_num`, all boxes belong to one image.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    fpn_rois: Value
    rois_num: Indices | None = None
    min_level: int = 2
    max_level: int = 5
    refer_level: int = 4
    refer_scale: int = 224
    pixel_offset: bool = False

    def infer(self, rois: TensorType, rois_num: TensorType | None) -> list[Type]:
        expect_float(rois)
        count, _ = same_shape("boxes and rows of 4", rois.shape, (None, 4))
        (images,) = same_shape("rois_num and a list", rois_num.shape if rois_num else (1,), (None,))
        levels = self.max_level - self.min_level + 1
        expect(1 <= levels <= 64, "1 to 64 levels from min_level to max_level", levels)
        expect(self.refer_scale > 0, "a positive refer_scale", self.refer_scale)
        per_level = rois.with_shape((None, 4)), TensorType((images,), INT32)
        return [*(VectorType([x] * levels) for x in per_level), TensorType((count, 1), INT32)]

    def reference(self, rois: Array, rois_num: Array | None) -> list[object]:
        owners, images = owners_of(rois, rois_num), 1 if rois_num is None else len(rois_num)
        sides = np.sqrt(Boxes(widened(rois), float(self.pixel_offset)).areas)
        levels = np.floor(np.log2(sides / self.refer_scale + 1e-6) + self.refer_level)
        last = self.max_level - self.min_level
        levels = np.fmin(np.fmax(levels - self.min_level, 0), last)
        masks = [levels == level for level in range(last + 1)]
        counts = (np.bincount(owners[mask], minlength=images).astype(INT32) for mask in masks)
        places = np.argsort(np.argsort(levels, kind="stable")).astype(INT32)
        return [tuple(rois[mask] for mask in masks), tuple(counts), places[:, None]]

    @staticmethod
    def samples() -> Samples:
        given = {"fpn_rois": fed(20, 4), "rois_num": np.array([12, 8], "int32")}
        yield given | {"min_level": 3, "refer_scale": 2}
