"""These ops put windows or their maxima back into an image."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from pirlite.dialects.pd_op.image import Window
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Paddings, Paddings3d, Pair, Triple
from pirlite.ir.fields import Indices, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_float, expect_rank, may_equal, product, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class Fold(Op, name="pd_op.fold"):
    """Sums the columns that `unfold` gives into an NCHW image, each at its window (col2im)."""

    x: Value
    output_sizes: Pair
    kernel_sizes: Pair
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0, 0, 0)
    dilations: Pair = (1, 1)

    def _windows(self) -> list[Window]:
        sides = [*self.paddings[::2], *self.paddings[1::2]]
        return Window.each(self.kernel_sizes, self.strides, sides, dilations=self.dilations)

    def _counts(self) -> list[int]:
        return [n or 0 for n in map(Window.positions, self._windows(), self.output_sizes)]

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        expect_rank("columns", x, 3)
        (batch, rows, columns), taps = x.shape, self.kernel_sizes[0] * self.kernel_sizes[1]
        expect(rows is None or ensured(rows % taps == 0), f"a multiple of {taps} rows", x)
        count = product(self._counts())
        expect(may_equal(columns, count), f"a column for each of the {count} windows", x)
        return x.with_shape((batch, None if rows is None else rows // taps, *self.output_sizes))

    def reference(self, x: Array) -> Array:
        result = np.zeros(self.infer(TensorType.of(x)).sizes, widened(x).dtype)
        columns = widened(x).reshape(*result.shape[:2], *self.kernel_sizes, *self._counts())
        along = map(_landings, self._windows(), self._counts(), self.output_sizes)
        for landing in itertools.product(*along) if x.size else ():
            taps, sources, targets = zip(*landing, strict=True)
            result[:, :, *targets] += columns[:, :, *taps, *sources]
        return result.astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        given = {"x": fed(2, 12, 6), "output_sizes": [4, 5], "kernel_sizes": [2, 3]}
        yield given | {"strides": 2, "paddings": [1, 0, 1, 1]}


def _landings(window: Window, count: int, size: int) -> Iterator[tuple[int, slice, slice]]:
    """Yields each tap, the windows in which it is inside the image, and the pixels it hits."""
    before, _ = window.padding(size)
    for tap in range(window.taps):
        start = tap * window.dilation - before
        first = max(-(start // window.stride), 0)
        last = min((size - 1 - start) // window.stride, count - 1)
        if first <= last:
            places = start + first * window.stride, start + last * window.stride + 1
            yield tap, slice(first, last + 1), slice(*places, window.stride)


class Unpooling(Op):
    """Base of unpooling ops. A subclass declares `output_size`.

    The window attributes are unused: they only record how Paddle's API derived that size.
    """

    x: Value
    indices: Indices

    def spread(self, x: TensorType, indices: TensorType, sizes: Sequence[Any]) -> TensorType:
        expect_rank("an image batch", x, len(sizes) + 2)
        is_valid = all(n is None or ensured(n > 0) for n in sizes)
        expect(is_valid, "a positive output_size", list(sizes))
        return x.with_shape((*same_shape("x and indices", x.shape, indices.shape)[:2], *sizes))

    def reference(self, x: Array, indices: Array) -> Array:
        sizes = self.settings["output_size"]
        result = np.zeros((*x.shape[:2], *sizes), x.dtype)
        count = math.prod(sizes)
        for index in (indices.min(initial=0), indices.max(initial=0)):
            expect(0 <= index < count, f"indices from 0 to {count - 1}", index)
        starts = np.arange(len(x) * x.shape[1]).reshape(*x.shape[:2], *[1] * len(sizes)) * count
        result.put(starts + indices, x)
        return result


class Unpool(Unpooling, name="pd_op.unpool"):
    """An image of zeros, with each element of x at its index from `max_pool2d_with_index`."""

    output_size: IntList
    ksize: Pair = (2, 2)
    strides: Pair = (2, 2)
    padding: Paddings = (0, 0)
    data_format: Literal["NCHW"] = "NCHW"

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        expect(len(self.output_size) == 2, "2 sizes as output_size", len(self.output_size))
        return self.spread(x, indices, self.output_size)

    @staticmethod
    def samples() -> Samples:
        indices = np.array([[[[0, 7]]], [[[5, 2]]]], "int32")
        yield {"x": fed(2, 1, 1, 2), "indices": indices, "output_size": [2, 4]}


class Unpool3d(Unpooling, name="pd_op.unpool3d"):
    """As `unpool`, on volumes."""

    output_size: Triple
    ksize: Triple = (2, 2, 2)
    strides: Triple = (2, 2, 2)
    paddings: Paddings3d = (0, 0, 0)
    data_format: Literal["NCDHW"] = "NCDHW"

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return self.spread(x, indices, self.output_size)

    @staticmethod
    def samples() -> Samples:
        indices = np.array([[[[[0, 15]]]], [[[[5, 2]]]]], "int32")
        yield {"x": fed(2, 1, 1, 1, 2), "indices": indices, "output_size": [2, 2, 4]}
