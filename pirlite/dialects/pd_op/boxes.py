"""These ops make boxes from anchors and a network's outputs.

A box is [left, top, right, bottom].
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pirlite.dialects.composed import Composed, Tensor, as_float, positions
from pirlite.dialects.decomposing import size_of, with_equal_sizes, with_size
from pirlite.dialects.pd_op.image import expect_pixels
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Float32, Ints, to_float32
from pirlite.ir.fields import Indices
from pirlite.ir.types import (
    Type,
    expect_float,
    expect_one_dtype,
    expect_rank,
    may_equal,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class YoloBox(Composed, name="pd_op.yolo_box"):
    """Decodes a YOLO head into a box and class scores for each anchor in each grid cell.

    Both are zeros where the confidence is below `conf_thresh`. `img_size` is each image's height
    and width, and `anchors` alternates widths and heights.
    """

    x: Value
    img_size: Indices
    anchors: Ints
    class_num: int = 1
    conf_thresh: Float32 = 0.01
    downsample_ratio: int = 32
    clip_bbox: bool = True
    scale_x_y: Float32 = 1.0
    iou_aware: bool = False
    iou_aware_factor: Float32 = 0.5

    @property
    def _channels(self) -> int:
        return len(self.anchors) // 2 * (5 + self.class_num + self.iou_aware)

    def infer(self, x: TensorType, img_size: TensorType) -> list[Type]:
        expect_float(x)
        expect_rank("an image batch", x, 4)
        count, is_odd = divmod(len(self.anchors), 2)
        expect(count and not is_odd, "pairs of a width and a height as anchors", list(self.anchors))
        expect(self.class_num > 0, "a positive class_num", self.class_num)
        expect(self.downsample_ratio > 0, "a positive downsample_ratio", self.downsample_ratio)
        expect(may_equal(x.shape[1], self._channels), f"{self._channels} channels", x)
        batch, _ = same_shape("img_size and a row an image", img_size.shape, (x.shape[0], 2))
        boxes = product([count, *x.shape[2:]])
        return [x.with_shape((batch, boxes, size)) for size in (4, self.class_num)]

    def composed(self, b: Any, x: Tensor, img_size: Tensor) -> list[Tensor]:
        x, img_size = with_equal_sizes(b, with_size(b, x, 1, self._channels), img_size, range(1))
        count, share = len(self.anchors) // 2, self.iou_aware_factor
        own = x[:, count:] if self.iou_aware else x
        cells = b.reshape(own[:, :, None], [0, count, 5 + self.class_num, 0, 0])
        confidence = b.sigmoid(cells[:, :, 4])
        if self.iou_aware:
            confidence = b.pow(confidence, 1 - share) * b.pow(b.sigmoid(x[:, :count]), share)
        extents = b.cast(with_size(b, img_size, 1, 2), x.dtype)[:, :, None, None, None]
        left, right = self._sides(b, cells, extents[:, 1], 0)
        top, bottom = self._sides(b, cells, extents[:, 0], 1)
        boxes, confidence = b.stack([left, top, right, bottom], -1), confidence[..., None]
        scores = b.sigmoid(b.transpose(cells[:, :, 5:], [0, 1, 3, 4, 2])) * confidence
        is_unsure = confidence < self.conf_thresh
        return [b.flatten(b.where(is_unsure, 0.0, each), 1, 3) for each in (boxes, scores)]

    def _sides(self, b: Any, cells: Tensor, extent: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        """Returns the boxes' low and high coordinates, horizontal (axis 0) or vertical (axis 1)."""
        size = size_of(b, cells, -1 - axis)
        places, count = positions(b, size, cells), as_float(b, size, cells)
        shifts = b.sigmoid(cells[:, :, axis]) * self.scale_x_y + (1 - self.scale_x_y) / 2
        centres = (shifts + (places[:, None] if axis else places)) * extent / count
        anchors = np.array(self.anchors[axis::2], cells.dtype)[:, None, None]
        lengths = b.exp(cells[:, :, 2 + axis]) * anchors * extent / (count * self.downsample_ratio)
        low, high = centres - lengths / 2, centres + lengths / 2
        return (b.maximum(low, 0.0), b.minimum(high, extent - 1)) if self.clip_bbox else (low, high)

    @staticmethod
    def samples() -> Samples:
        sizes = np.array([[90, 120], [64, 70]], "int32")
        given = {"x": image(16, 2, 3), "img_size": sizes, "anchors": [10, 13, 40, 30]}
        yield given | {"class_num": 2, "conf_thresh": 0.3, "iou_aware": True, "scale_x_y": 1.05}


class PriorBox(Composed, name="pd_op.prior_box"):
    """SSD's prior boxes for each cell of `input`, relative to the size of `image`.

    The second result holds their variances.
    """

    input: Value
    image: Value
    min_sizes: Sequence[Float32]
    max_sizes: Sequence[Float32] = ()
    aspect_ratios: Sequence[Float32] = (1.0,)
    variances: Sequence[Float32] = (0.1, 0.1, 0.2, 0.2)
    flip: bool = False
    clip: bool = False
    step_w: Float32 = 0.0
    step_h: Float32 = 0.0
    offset: Float32 = 0.5
    min_max_aspect_ratios_order: bool = False

    def _sizes(self) -> list[tuple[Any, Any]]:
        """Returns the width and the height of each box of a cell."""
        ratios, sizes = [1.0], []
        for ratio in self.aspect_ratios:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, to_float32(1 / ratio)] if self.flip else [ratio]
        roots = np.sqrt(np.array(ratios, FLOAT32))  # Paddle's precision, whatever the dtype
        for at, least in enumerate(np.array(self.min_sizes, FLOAT32)):
            square, *others = zip(least * roots, least / roots, strict=True)
            large = [(np.sqrt(least * most),) * 2 for most in self.max_sizes[at : at + 1]]
            rest = large + others if self.min_max_aspect_ratios_order else others + large
            sizes += [square, *rest]
        return sizes

    def infer(self, input: TensorType, image: TensorType) -> list[Type]:
        expect_float(input)
        for operand in (input, image):
            expect_rank("image batches", operand, 4)
            expect_pixels(*operand.shape[2:])
        numbers = [*self.min_sizes, *self.max_sizes, *self.aspect_ratios]
        is_valid = (
            self.min_sizes and len(numbers) <= 256 and all(2**-31 < x < 2**31 for x in numbers)
        )
        expect(is_valid, "1 to 256 positive sizes and aspect_ratios", numbers)
        is_paired = len(self.max_sizes) in (0, len(self.min_sizes))
        expect(is_paired, "as many max_sizes as min_sizes, or none", list(self.max_sizes))
        expect(len(self.variances) == 4, "4 variances", list(self.variances))
        return [input.with_shape((*input.shape[2:], len(self._sizes()), 4))] * 2

    def composed(self, b: Any, input: Tensor, image: Tensor) -> list[Tensor]:
        def coordinates(axis: int, step: float, lengths: Sequence[float]) -> Tensor:
            """Returns [low, low, high, high] along one axis, for each box of each cell."""
            cells, extent = size_of(b, input, axis), as_float(b, size_of(b, image, axis), input)
            if not (self.step_w and self.step_h):
                step = extent / as_float(b, cells, input)
            centres = (positions(b, cells, input) + self.offset) * step
            reaches = np.outer(lengths, [-0.5, -0.5, 0.5, 0.5]).astype(input.dtype)
            return (centres[:, None, None] + reaches) / extent

        widths, heights = zip(*self._sizes(), strict=True)
        across, down = coordinates(3, self.step_w, widths), coordinates(2, self.step_h, heights)
        boxes = b.where(np.array([True, False, True, False]), across, down[:, None])
        variances = b.expand_as(np.array(self.variances, input.dtype), boxes)
        return [b.clip(boxes, 0, 1) if self.clip else boxes, variances]

    @staticmethod
    def samples() -> Samples:
        given = {"input": image(1, 2, 3), "image": image(3), "min_sizes": [2], "max_sizes": [5]}
        yield given | {"aspect_ratios": [2], "flip": True, "clip": True}


class BoxCoder(Composed, name="pd_op.box_coder"):
    """Encodes each target box relative to each prior box, or decodes such codes into boxes.

    Codes are [targets, priors, 4] or, to decode with an `axis` of 1, [priors, targets, 4].
    """

    prior_box: Value
    target_box: Value
    prior_box_var: Value | None = None
    code_type: Literal["encode_center_size", "decode_center_size"] = "encode_center_size"
    box_normalized: bool = True
    axis: Literal[0, 1] = 0
    variance: Sequence[Float32] = ()

    def infer(self, priors: TensorType, targets: TensorType, var: TensorType | None) -> TensorType:
        expect_float(priors)
        expect_one_dtype(priors, targets, var or priors)
        count, _ = same_shape(
            "priors and rows of 4", priors.shape, (var or priors).shape, (None, 4)
        )
        is_valid = not self.variance or (len(self.variance) == 4 and not var)
        expect(is_valid, "prior_box_var or a variance of 4 numbers", list(self.variance))
        if self.code_type == "encode_center_size":
            rows, _ = same_shape("targets and rows of 4", targets.shape, (None, 4))
            return targets.with_shape((rows, count, 4))
        wanted = (count, None, 4) if self.axis else (None, count, 4)
        return targets.with_shape(same_shape("codes and the priors", targets.shape, wanted))

    def composed(self, b: Any, priors: Tensor, targets: Tensor, var: Tensor | None) -> Tensor:
        priors, targets = with_size(b, priors, 1, 4), with_size(b, targets, -1, 4)
        if var is None:
            var = np.array([self.variance or (1, 1, 1, 1)], priors.dtype)
        else:
            priors, var = with_equal_sizes(b, priors, var, range(2))
        pixel = float(not self.box_normalized)
        if self.code_type == "encode_center_size":
            return _encoded(b, priors, targets[:, None], pixel) / var
        targets = with_size(b, targets, 1 - self.axis, size_of(b, priors, 0))
        if self.axis:
            priors, var = priors[:, None], var[:, None]
        codes = targets * var
        return decoded(b, priors, codes[..., :2], codes[..., 2:], pixel)

    @staticmethod
    def samples() -> Samples:
        priors = [[0.5, 1.0, 7.0, 6.5], [-2.0, 3.0, 14.0, 4.0]]
        yield {"target_box": fed(3, 4), "prior_box": priors, "variance": [0.1, 0.1, 0.2, 0.2]}
        given: dict[str, Any] = {"prior_box": fed(2, 4), "target_box": fed(3, 2, 4)}
        given |= {"prior_box_var": [[0.1, 0.2, 0.1, 0.2], [0.3, 0.1, 0.2, 0.1]]}
        yield given | {"code_type": "decode_center_size", "box_normalized": False}


def _encoded(b: Any, priors: Tensor, boxes: Tensor, pixel: float) -> Tensor:
    sizes, own_sizes = (x[..., 2:] - x[..., :2] + pixel for x in (priors, boxes))
    shifts = (boxes[..., 2:] + boxes[..., :2]) / 2 - (priors[..., :2] + sizes / 2)
    return b.concat([shifts / sizes, b.log(abs(own_sizes / sizes))], -1)


def decoded(b: Any, priors: Tensor, shifts: Tensor, growths: Tensor, pixel: float) -> Tensor:
    """Returns the prior boxes, moved by `shifts` times their sizes and scaled by `exp(growths)`.

    `pixel` is 1 if a box includes its last row and column, and else 0.
    """
    sizes = priors[..., 2:] - priors[..., :2] + pixel
    centres, halves = shifts * sizes + (priors[..., :2] + sizes / 2), b.exp(growths) * sizes / 2
    return b.concat([centres - halves, centres + halves - pixel], -1)
