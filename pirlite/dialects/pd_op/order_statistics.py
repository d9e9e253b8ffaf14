"""These ops pick an element by its sorted position or its frequency, and give its index too.

They order elements as `argsort` does: NaN is the largest, and equal elements keep their order.
"""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from pirlite.dialects.pd_op.reductions import accumulator
from pirlite.dialects.pd_op.sorting import order_of
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import DTypeName, Int64, Ints, Stored
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import Type, expect_number, normal_axes, normal_axis, reduced
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, Array, converted, kind_of, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class OneOfEachRow(Op):
    """Base of ops that pick one element along an axis. A subclass declares `axis` and `keepdim`."""

    x: Value

    def least_length(self) -> int:
        return 1

    def pick(self, ordered: Array) -> Array:
        """Returns the position to take in each sorted row, on a last axis of size 1."""
        raise NotImplementedError

    def infer(self, x: TensorType) -> list[Type]:
        axis, least = normal_axis(self.settings["axis"], max(x.rank, 1)), self.least_length()
        length = x.shape[axis] if x.rank else 1
        expect(length is None or ensured(length >= least), f"{least} or more to choose from", x)
        values = reduced(x, (axis,), self.settings["keepdim"])
        return [values, values.with_dtype(INT64)]

    def reference(self, x: Array) -> list[Array]:
        rows = np.moveaxis(np.atleast_1d(x), axis := self.settings["axis"], -1)
        order = order_of(rows, -1, descending=False)
        at = np.take_along_axis(order, self.pick(np.take_along_axis(widened(rows), order, -1)), -1)
        shape = reduced(TensorType.of(x), (axis % rows.ndim,), self.settings["keepdim"]).sizes
        return [np.take_along_axis(rows, at, -1).reshape(shape), at.reshape(shape)]


class KthValue(OneOfEachRow, name="pd_op.kthvalue"):
    """The kth smallest element along an axis, counted from 1, and its index."""

    k: Int64 = 1
    axis: int = -1
    keepdim: bool = False

    def least_length(self) -> int:
        expect(self.k >= 1, "a k of 1 or more", self.k)
        return self.k

    def pick(self, ordered: Array) -> Array:
        return np.full((*ordered.shape[:-1], 1), self.k - 1)

    def decomposition(self, b: Any, x: Value) -> Any:
        smallest = b.topk(x, self.k, self.axis, largest=False)
        if not x.shape:
            return smallest
        dropped = [] if self.keepdim else [self.axis]
        return [b.slice(y, [self.axis], [-1], [self.k], decrease_axis=dropped) for y in smallest]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(5, 3), "k": 2, "axis": 0}


class Mode(OneOfEachRow, name="pd_op.mode"):
    """The smallest of the most frequent elements along an axis, and its last index."""

    axis: int = -1
    keepdim: bool = False

    def pick(self, ordered: Array) -> Array:
        positions, is_new = np.arange(ordered.shape[-1]), np.ones(ordered.shape, bool)
        is_new[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
        run_starts = np.maximum.accumulate(positions * is_new, -1)
        return np.asarray((positions - run_starts).argmax(-1, keepdims=True))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9, dtype="int32"), "keepdim": True}


class Median(Op, name="pd_op.median"):
    """The median over `axis`, or over all axes, and its index. NaN if any element is NaN.

    For an even count, the mode "min" takes the smaller middle element. The mode "avg" takes the
    mean of the middle two, and gives both indices.
    """

    SKIPS_NAN: ClassVar[bool] = False

    x: Value
    axis: Annotated[Ints, Stored.SHAPE] = ()
    keepdim: bool = True
    mode: Literal["avg", "min"] = "avg"

    def axes(self, rank: int) -> tuple[int, ...]:
        axes = normal_axes(self.axis, max(rank, 1))
        return tuple(sorted(axes) if axes and rank else range(rank))

    def infer(self, x: TensorType) -> list[Type]:
        expect_number(x)
        values = reduced(x, self.axes(x.rank), self.keepdim)
        return [values, TensorType(values.shape + (2,) * (self.mode == "avg"), INT64)]

    def middle_indices(self, rows: Array) -> Array:
        """Returns the indices of each row's two middle elements, which are equal for odd counts."""
        is_nan = np.isnan(rows)
        counts = (~is_nan).sum(1, keepdims=True)
        middle = np.hstack([(counts - 1) // 2, counts // 2])
        indices = np.take_along_axis(order_of(rows, 1, descending=False), middle, 1)
        if self.SKIPS_NAN:
            return np.where(counts == 0, -1, indices)
        return np.where(counts < rows.shape[1], is_nan.argmax(1, keepdims=True), indices)

    def reference(self, x: Array) -> list[Array]:
        axes = self.axes(x.ndim)
        shape = reduced(TensorType.of(x), axes, self.keepdim).sizes
        if x.size:
            rows = np.moveaxis(widened(x), axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
            indices = self.middle_indices(rows)
            pairs = np.take_along_axis(rows, indices, 1).reshape(*shape, 2)
            indices = indices.reshape(pairs.shape)
        else:
            pairs = converted(np.full((*shape, 2), np.nan), x.dtype)
            indices = np.zeros(pairs.shape, INT64)
        if self.mode == "min":
            return [pairs[..., 0].astype(x.dtype), indices[..., 0]]
        return [converted(_mean_of(pairs.astype(accumulator(x.dtype))), x.dtype), indices]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(4, 3), "axis": [0]}


def _mean_of(pairs: Array) -> Any:
    """Returns the mean of each pair without overflow. An integer mean is rounded toward 0."""
    low, high = pairs[..., 0], pairs[..., 1]
    if kind_of(pairs.dtype) == "f":
        return np.where(np.isinf(low + high), low / 2 + high / 2, (low + high) / 2)
    floor = (low & high) + ((low ^ high) >> 1)
    return floor + ((floor < 0) & (low ^ high) & 1)


class NanMedian(Median, name="pd_op.nanmedian"):
    """As `median`, of the elements that are not NaN. If there are none, the index is -1."""

    SKIPS_NAN: ClassVar[bool] = True

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 2), "axis": [0, -1], "keepdim": False, "mode": "min"}


class CumMax(Op, name="pd_op.cummax"):
    """The running maximum along an axis, and the latest index at which it occurs.

    NaN propagates.
    """

    BETTER: ClassVar[np.ufunc] = np.maximum

    x: Value
    axis: int = -1
    dtype: DTypeName = "int64"

    def infer(self, x: TensorType) -> list[Type]:
        expect(self.dtype in ("int32", "int64"), "dtype int32 or int64", self.dtype)
        normal_axis(self.axis, max(x.rank, 1))
        return [x, x.with_dtype(self.dtype)]

    def reference(self, x: Array) -> list[Array]:
        rows = np.moveaxis(widened(np.atleast_1d(x)), self.axis, -1)
        is_best = (rows == self.BETTER.accumulate(rows, -1)) | np.isnan(rows)
        at = np.maximum.accumulate(np.arange(rows.shape[-1]) * is_best, -1)
        results = np.take_along_axis(rows, at, -1).astype(x.dtype), at.astype(self.dtype)
        return [np.moveaxis(result, -1, self.axis).reshape(x.shape) for result in results]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(5, 3), "axis": 0, "dtype": "int32"}


class CumMin(CumMax, name="pd_op.cummin"):
    """As `cummax`, for the running minimum."""

    BETTER: ClassVar[np.ufunc] = np.minimum
