"""Pooling over a grid of bins in each box, with whole pixels."""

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
    """A half goes away from zero."""
    return np.asarray(np.trunc(x.astype(FLOAT64) + np.copysign(0.5, x)), x.dtype)


def _bins(edges: Array, size: int) -> list[list[slice]]:
    """For each box, the pixels that each of its bins touches."""
    expect(np.isfinite(edges).all(), "finite boxes", "a NaN or an infinity")
    starts, ends = (x.clip(0, size).astype(int).tolist() for x in edges)
    return [list(map(slice, *box)) for box in zip(starts, ends, strict=True)]


def _outward(edges: Array) -> Array:
    return np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])])


class RoiPool(OfRegions, name="pd_op.roi_pool"):
    """The maximum of each bin of each box, or 0 outside the image. Boxes are as in `roi_align`."""

    spatial_scale: Float32 = 1.0

    def _along(self, boxes: Array, axis: int, count: int, size: int) -> list[list[slice]]:
        starts, ends = _rounded(widened(boxes[:, axis::2]) * self.spatial_scale).T[..., None]
        lengths = np.maximum(ends - starts + 1, 1).astype(FLOAT32)
        return _bins(
            _outward(np.arange(count + 1, dtype=FLOAT32) * (lengths / count)) + starts, size
        )

    def reference(self, x: Array, boxes: Array, boxes_num: Array | None) -> Array:
        pixels = np.ascontiguousarray(np.moveaxis(widened(x), 1, -1))
        down = self._along(boxes, 1, self.pooled_height, x.shape[2])
        across = self._along(boxes, 0, self.pooled_width, x.shape[3])
        result = np.zeros((len(boxes), self.pooled_height, self.pooled_width, x.shape[1]), x.dtype)
        for box, owner in enumerate(owners_of(boxes, boxes_num)):
            for row, column in np.ndindex(result.shape[1:3]):
                if (part := pixels[owner, down[box][row], across[box][column]]).size:
                    result[box, row, column] = part.max((0, 1))
        return np.moveaxis(result, -1, 1)

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(3), "boxes": _BOXES, "boxes_num": np.array([1, 2], "int32")}
        yield given | {"pooled_height": 2, "pooled_width": 3}


class PsroiPool(OfRegions, name="pd_op.psroi_pool"):
    """The mean of each bin of each box, where each bin reads channels of its own."""

    output_channels: int = 1
    spatial_scale: Float32 = 1.0

    def infer(self, x: TensorType, boxes: TensorType, boxes_num: TensorType | None) -> TensorType:
        result = super().infer(x, boxes, boxes_num)
        channels = self.output_channels * self.pooled_height * self.pooled_width
        expect(may_equal(x.shape[1], channels), f"{channels} channels: a set for each bin", x)
        return result.with_size(1, self.output_channels)

    def _along(self, boxes: Array, axis: int, count: int, size: int) -> list[list[slice]]:
        firsts, lasts = _rounded(widened(boxes[:, axis::2])).T[..., None]
        starts, ends = firsts * self.spatial_scale, (lasts + 1) * self.spatial_scale
        steps = np.maximum(ends - starts, 0.1) / count
        return _bins(_outward(np.arange(count + 1, dtype=steps.dtype) * steps + starts), size)

    def reference(self, x: Array, boxes: Array, boxes_num: Array | None) -> Array:
        shape = self.output_channels, self.pooled_height, self.pooled_width
        pixels = widened(x).reshape(len(x), *shape, *x.shape[2:])
        down = self._along(boxes, 1, self.pooled_height, x.shape[2])
        across = self._along(boxes, 0, self.pooled_width, x.shape[3])
        result = np.zeros((len(boxes), *shape), pixels.dtype)
        for box, owner in enumerate(owners_of(boxes, boxes_num)):
            for row, column in np.ndindex(shape[1:]):
                if (
                    part := pixels[owner, :, row, column, down[box][row], across[box][column]]
                ).size:
                    result[box, :, row, column] = part.mean((1, 2), FLOAT64)
        return result.astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(12), "boxes": _BOXES, "boxes_num": np.array([1, 2], "int32")}
        yield given | {"pooled_height": 2, "pooled_width": 3, "output_channels": 2}
