"""These ops pool over a grid of bins in each box. The bins are rounded to whole pixels."""

import itertools

import numpy as np

from pirlite.dialects.pd_op.sampling import OfRegions, owners_of
from pirlite.dialects.samples import Samples, image
from pirlite.ir.attributes import Float32
from pirlite.ir.types import may_equal
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

_BOXES = [[0.5, 1.0, 7.0, 6.5], [-9.0, 3.0, 14.0, 4.0], [2.0, 2.0, 2.5, 2.25]]


def _rounded(x: Array) -> Array:
    """Rounds to whole numbers, with ties away from zero."""
    return np.asarray(np.trunc(x.astype(FLOAT64) + np.copysign(0.5, x)), x.dtype)


def _outward(edges: Array) -> Array:
    """Returns each bin's start and end, rounded outward to whole pixels."""
    return np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])])


class PoolingRegions(OfRegions):
    """Base of ops that pool whole pixels in each bin. A bin outside the image gives 0."""

    spatial_scale: Float32 = 1.0

    def spans(self, sides: Array, count: int) -> Array:
        """Returns where each of `count` bins starts and ends, from the boxes' sides on one axis."""
        raise NotImplementedError

    def pooled(self, pixels: Array, bin: int) -> Array:
        """Returns the result for one bin, from its pixels with the channels last."""
        raise NotImplementedError

    def _slices(self, sides: Array, count: int, size: int) -> list[list[slice]]:
        spans = self.spans(widened(sides).T[..., None], count)
        expect(np.isfinite(spans).all(), "finite boxes", "a NaN or an infinity")
        starts, ends = spans.clip(0, size).astype(int).tolist()
        return [list(map(slice, *box)) for box in zip(starts, ends, strict=True)]

    def reference(self, x: Array, boxes: Array, boxes_num: Array | None) -> Array:
        owners, bins = owners_of(boxes, boxes_num), (self.pooled_height, self.pooled_width)
        channels = self.settings.get("output_channels") or int(x.shape[1])
        pixels = np.ascontiguousarray(np.moveaxis(widened(x), 1, -1))
        result = np.zeros((len(boxes), channels, bins[0] * bins[1]), pixels.dtype)
        down = self._slices(boxes[:, 1::2], bins[0], x.shape[2])
        across = self._slices(boxes[:, ::2], bins[1], x.shape[3])
        for box, owner in enumerate(owners if channels else []):
            for bin, window in enumerate(itertools.product(down[box], across[box])):
                if (part := pixels[owner, *window]).size:
                    result[box, :, bin] = self.pooled(part, bin)
        return result.reshape(len(boxes), channels, *bins).astype(x.dtype)


class RoiPool(PoolingRegions, name="pd_op.roi_pool"):
    """The maximum of each bin of each box, or 0 outside the image. Boxes are as in `roi_align`."""

    def spans(self, sides: Array, count: int) -> Array:
        starts, ends = _rounded(sides * self.spatial_scale)
        steps = np.maximum(ends - starts + 1, 1).astype(FLOAT32) / count
        return np.asarray(_outward(np.arange(count + 1, dtype=FLOAT32) * steps) + starts)

    def pooled(self, pixels: Array, bin: int) -> Array:
        return np.asarray(pixels.max((0, 1)))

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(3), "boxes": _BOXES, "boxes_num": np.array([1, 2], "int32")}
        yield given | {"pooled_height": 2, "pooled_width": 3}


class PsroiPool(PoolingRegions, name="pd_op.psroi_pool"):
    """Position-sensitive pooling: the mean of each bin of each box, from the bin's own channels."""

    output_channels: int = 1

    def infer(self, x: TensorType, boxes: TensorType, boxes_num: TensorType | None) -> TensorType:
        result = super().infer(x, boxes, boxes_num)
        channels = self.output_channels * self.pooled_height * self.pooled_width
        expect(may_equal(x.shape[1], channels), f"{channels} channels: a set for each bin", x)
        return result.with_size(1, self.output_channels)

    def spans(self, sides: Array, count: int) -> Array:
        firsts, lasts = _rounded(sides)
        starts, ends = firsts * self.spatial_scale, (lasts + 1) * self.spatial_scale
        steps = np.maximum(ends - starts, 0.1) / count
        return _outward(np.arange(count + 1, dtype=steps.dtype) * steps + starts)

    def pooled(self, pixels: Array, bin: int) -> Array:
        own = pixels[..., bin :: self.pooled_height * self.pooled_width]
        return np.asarray(own.mean((0, 1), FLOAT64))

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(12), "boxes": _BOXES, "boxes_num": np.array([1, 2], "int32")}
        yield given | {"pooled_height": 2, "pooled_width": 3, "output_channels": 2}
