"""These are the ops that ONNX models need and Paddle does not have."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.pd_op.control_flow import expect_condition
from pirlite.dialects.pd_op.sorting import order_of
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.fields import Indices, Mask
from pirlite.ir.op import Op
from pirlite.ir.types import Type, expect_float, expect_one_dtype, may_equal, product, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, Array, widened
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType


class Check(Op, name="pirlite.check"):
    """Raises an error with `message` at run time, unless the condition holds."""

    HAS_EFFECT: ClassVar[bool] = True

    condition: Mask
    message: str = "the condition does not hold"

    def infer(self, condition: TensorType) -> list[Type]:
        expect_condition(condition)
        return []

    def reference(self, condition: Array) -> list[Array]:
        if not condition.all():
            raise PirliteError(self.message)
        return []


class NonMaxSuppression(Op, name="pirlite.non_max_suppression"):
    """ONNX's non-maximum suppression, for each image and class.

    A box is dropped if its intersection over union with a kept, higher-scoring box exceeds
    `iou_threshold`. The boxes are [images, boxes, 4], each as two opposite corners, and the scores
    are [images, classes, boxes]. Each row of the result holds the indices of an image, a class and
    a box.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    boxes: Value
    scores: Value
    most_per_class: Indices
    iou_threshold: Value
    score_threshold: Value | None = None

    def infer(
        self, boxes: TensorType, scores: TensorType, *limits: TensorType | None
    ) -> TensorType:
        expect_float(boxes)
        expect_one_dtype(boxes, scores, *filter(None, limits[1:]))
        expect(scores.rank == 3, "scores of rank 3", scores)
        same_shape("boxes and what the scores need", boxes.shape, (*scores.shape[::2], 4))
        for limit in filter(None, limits):
            expect(may_equal(product(limit.shape), 1), "a single number as a limit", limit)
        return TensorType((None, 3), INT64)

    def reference(
        self, boxes: Array, scores: Array, most: Array, overlap: Array, least: Array | None
    ) -> Array:
        corners, rows = widened(boxes).reshape(*boxes.shape[:2], 2, 2), []
        lows, highs = corners.min(2), corners.max(2)
        areas = (highs - lows).prod(2)
        for image, label in np.ndindex(scores.shape[:2]):
            own, low, high, area = scores[image, label], lows[image], highs[image], areas[image]
            left = order_of(own, 0, descending=True)
            left = left if least is None else left[own[left] > least.item()]
            for _ in range(min(most.item(), len(left))):
                if not len(left):
                    break
                best, left = left[0], left[1:]
                rows.append((image, label, best))
                sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
                shared = sides.clip(0).prod(1)
                left = left[
                    ~(shared / (area[left] + area[best] - shared) > widened(overlap).ravel())
                ]
        return np.array(rows, INT64).reshape(-1, 3)

    @staticmethod
    def samples() -> Samples:
        given = {"boxes": fed(2, 9, 4), "scores": fed(2, 3, 9), "iou_threshold": 0.1}
        yield given | {"most_per_class": 4}
        yield given | {"most_per_class": 99, "score_threshold": 0.5}
