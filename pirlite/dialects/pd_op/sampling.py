"""These ops sample an image at computed positions."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from pirlite.dialects.composed import Composed, Tensor, positions
from pirlite.dialects.decomposing import with_size
from pirlite.dialects.pd_op.image import expect_pixels
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Indices, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_adds_up, expect_float, expect_one_dtype, expect_rank, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class GridSample(Op, name="pd_op.grid_sample"):
    """Samples a channels-first image or volume at the grid's points, which run from -1 to 1.

    The grid's last axis holds the coordinates along the width, the height and, for a volume, the
    depth.
    """

    x: Value
    grid: Value
    mode: Literal["bilinear", "nearest"] = "bilinear"
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros"
    align_corners: bool = True

    def infer(self, x: TensorType, grid: TensorType) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, grid)
        expect(x.rank in (4, 5), "an input of rank 4 or 5", x)
        expect_pixels(*x.shape[2:])
        wanted = (x.shape[0], *[None] * (x.rank - 2), x.rank - 2)
        batch, *sizes, _ = same_shape("a grid and what the input needs", grid.shape, wanted)
        return x.with_shape((batch, x.shape[1], *sizes))

    def _position(self, point: Array, size: int) -> Array:
        last = size - 1
        at = (point + 1) * (last / 2) if self.align_corners else (point + 1) * (size / 2) - 0.5
        if self.padding_mode == "reflection":
            low, length = (0.0, last) if self.align_corners else (-0.5, size)
            folded = np.abs(at - low) % (2 * length) if length else at * 0
            at = np.minimum(folded, 2 * length - folded) + low
        return np.asarray(at if self.padding_mode == "zeros" else at.clip(0, last))

    def _neighbours(self, at: Array) -> list[tuple[Array, Array]]:
        if self.mode == "nearest":
            return [(np.rint(at), at * 0 + 1)]
        below = np.floor(at)
        return [(below, below + 1 - at), (below + 1, at - below)]

    def reference(self, x: Array, grid: Array) -> Array:
        sizes, pixels = x.shape[2:], np.moveaxis(widened(x), 1, -1)
        points = np.moveaxis(widened(grid), -1, 0)[::-1]
        batch = np.arange(len(x)).reshape(-1, *[1] * len(sizes))
        result = np.zeros((*grid.shape[:-1], x.shape[1]), pixels.dtype)
        for corner in itertools.product(*map(self._neighbours, map(self._position, points, sizes))):
            places = [at for at, _ in corner]
            is_inside = np.all(
                [(at >= 0) & (at < n) for at, n in zip(places, sizes, strict=True)], 0
            )
            read = pixels[batch, *(np.where(is_inside, at, 0).astype(INT64) for at in places)]
            share = np.prod([weight for _, weight in corner], 0)
            result += np.where(is_inside[..., None], read, 0) * share[..., None]
        return np.moveaxis(result, -1, 1).astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        given = {"x": image(3), "grid": fed(2, 4, 5, 2)}
        yield given
        yield given | {"mode": "nearest", "padding_mode": "border", "align_corners": False}
        yield {"x": fed(1, 2, 3, 4, 5), "grid": fed(1, 2, 2, 3, 3), "padding_mode": "reflection"}


class AffineGrid(Composed, name="pd_op.affine_grid"):
    """The grid with which `grid_sample` applies each affine matrix: 2x3, or 3x4 for volumes.

    `output_shape` is the shape of the sampled batch. Its first two sizes are ignored.
    """

    input: Value
    output_shape: IntList
    align_corners: bool = True

    def infer(self, input: TensorType) -> TensorType:
        expect_float(input)
        sizes = self.output_shape[2:]
        is_valid = len(sizes) in (2, 3) and all(n is None or ensured(n > 0) for n in sizes)
        expect(is_valid, "the shape of a batch of images or volumes", list(self.output_shape))
        wanted = None, len(sizes), len(sizes) + 1
        batch, *_ = same_shape("matrices and what output_shape needs", input.shape, wanted)
        return input.with_shape((batch, *sizes, len(sizes)))

    def composed(self, b: Any, input: Tensor) -> Tensor:
        sizes = [size or 0 for size in self.output_shape[2:]]
        input = with_size(b, with_size(b, input, 1, len(sizes)), 2, len(sizes) + 1)
        matrices = b.unsqueeze(input, list(range(1, len(sizes) + 1)))
        grid = matrices[..., -1]
        for column, size in enumerate(reversed(sizes)):
            span = max(size - self.align_corners, 1)
            places = (positions(b, size, input) * 2 - (size - 1)) / span
            grid = grid + matrices[..., column] * b.reshape(places, [size, *[1] * (column + 1)])
        return grid

    @staticmethod
    def samples() -> Samples:
        yield {"input": fed(2, 2, 3), "output_shape": [2, 1, 3, 4]}


def owners_of(boxes: Array, boxes_num: Array | None) -> Array:
    """Returns the index of the image that each box belongs to."""
    counts = [len(boxes)] if boxes_num is None else boxes_num.tolist()
    expect_adds_up("boxes_num", counts, len(boxes))
    return np.repeat(np.arange(len(counts)), counts)


class OfRegions(Op):
    """Base of ops that give a grid of bins for each box."""

    x: Value
    boxes: Value
    boxes_num: Indices | None = None
    pooled_height: int = 1
    pooled_width: int = 1

    def infer(self, x: TensorType, boxes: TensorType, boxes_num: TensorType | None) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, boxes)
        expect_rank("an image batch", x, 4)
        expect_pixels(*x.shape[2:])
        count, _ = same_shape("boxes and rows of 4", boxes.shape, (None, 4))
        same_shape("images and boxes_num", x.shape[:1], boxes_num.shape if boxes_num else (1,))
        bins = self.pooled_height, self.pooled_width
        is_valid = all(0 < count <= 2**20 for count in bins)
        expect(is_valid, "a positive pooled_height and pooled_width, up to 2**20", list(bins))
        return x.with_shape((count, x.shape[1], *bins))


class RoiAlign(OfRegions, name="pd_op.roi_align"):
    """Averages bilinear samples in each bin of a grid over each box, [left, top, right, bottom].

    `boxes_num` says how many boxes each image has, and may be omitted for a single image.
    """

    spatial_scale: Float32 = 1.0
    sampling_ratio: int = -1
    aligned: bool = True

    def _shares(self, start: Array, end: Array, bins: int, size: int) -> Array:
        """Returns the weight of each position along an axis in each bin, as [bins, size]."""
        length = end - start if self.aligned else np.maximum(end - start, 1)
        count = self.sampling_ratio if self.sampling_ratio > 0 else math.ceil(length / bins)
        expect(count * bins <= 2**24, "a box with at most 2**24 samples a side", count * bins)
        if count <= 0:  # the average of no samples
            return np.full((bins, size), np.nan, start.dtype)
        shares = np.zeros((bins, size), start.dtype)
        rows, steps = np.indices((bins, count), start.dtype)
        at = start + rows * (length / bins) + (steps + 0.5) * (length / bins) / count
        is_inside = (at >= -1) & (at <= size)
        at = at.clip(0, size - 1)
        below, rows = at.astype(INT64), rows.astype(INT64)
        np.add.at(shares, (rows, below), is_inside * (1 - (at - below)) / count)
        np.add.at(shares, (rows, np.minimum(below + 1, size - 1)), is_inside * (at - below) / count)
        return shares

    def reference(self, x: Array, boxes: Array, boxes_num: Array | None) -> Array:
        corners = widened(boxes) * self.spatial_scale - (0.5 if self.aligned else 0.0)
        expect(np.isfinite(corners).all(), "finite boxes", "a NaN or an infinity")
        result = np.empty((len(boxes), x.shape[1], self.pooled_height, self.pooled_width), x.dtype)
        for box, owner in enumerate(owners_of(boxes, boxes_num)):
            left, top, right, bottom = corners[box]
            down = self._shares(top, bottom, self.pooled_height, x.shape[2])
            across = self._shares(left, right, self.pooled_width, x.shape[3])
            rows, columns = down.any(0), across.any(0)  # a pixel that is not read may be NaN
            result[box] = (
                down[:, rows] @ widened(x[owner][:, rows][..., columns]) @ across.T[columns]
            )
        return result

    @staticmethod
    def samples() -> Samples:
        boxes = [[0.5, 1.0, 7.0, 6.5], [-2.0, 3.0, 14.0, 4.0], [2.0, 2.0, 2.5, 2.25]]
        given = {"x": image(3), "boxes": boxes, "boxes_num": np.array([1, 2], "int32")}
        yield given | {"pooled_height": 2, "pooled_width": 3}
        yield given | {"sampling_ratio": 2, "aligned": False, "spatial_scale": 0.5}
