"""These ops put elements into bins, or count them."""

from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.samples import Sample, Samples, fed
from pirlite.ir.attributes import DTypeName, Float32, Int64, Ints
from pirlite.ir.fields import Argument, Indices
from pirlite.ir.op import Op
from pirlite.ir.types import (
    Type,
    expect_number,
    expect_rank,
    expect_sane_size,
    normal_axis,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, converted, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class SearchSorted(Op, name="pd_op.searchsorted"):
    """The index at which each value would be inserted into a sorted sequence.

    With a batch of sequences, each row of `values` is looked up in the matching row.
    """

    sorted_sequence: Value
    values: Value
    out_int32: bool = False
    right: bool = False

    def infer(self, sorted_sequence: TensorType, values: TensorType) -> TensorType:
        expect_number(sorted_sequence)
        expect_number(values)
        expect(sorted_sequence.rank, "a sequence of rank 1 or more", sorted_sequence)
        if sorted_sequence.rank > 1:
            expect_rank("values", values, sorted_sequence.rank)
            same_shape("batches", sorted_sequence.shape[:-1], values.shape[:-1])
        return values.with_dtype(INT32 if self.out_int32 else INT64)

    def reference(self, sorted_sequence: Array, values: Array) -> Array:
        lists, wanted = widened(sorted_sequence), widened(values)
        result = np.empty(values.shape, INT32 if self.out_int32 else INT64)
        for row in np.ndindex(lists.shape[:-1]) if result.size else ():
            result[row] = lists[row].searchsorted(wanted[row], "right" if self.right else "left")
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"sorted_sequence": fed(3, 5), "values": fed(3, 4), "right": True}


class BinCount(Op, name="pd_op.bincount"):
    """How often each of 0, 1, 2 and so on occurs in x, or the sum of its `weights`."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Indices
    weights: Value | None = None
    minlength: Argument[int] = 0

    def infer(self, x: TensorType, weights: TensorType | None) -> TensorType:
        expect_rank("a list", x, 1)
        expect((self.minlength or 0) >= 0, "a minlength of 0 or more", self.minlength)
        if weights is None:
            return TensorType([None], INT64)
        same_shape("numbers and weights", x.shape, weights.shape)
        return TensorType([None], FLOAT32 if weights.dtype == FLOAT32 else FLOAT64)

    def reference(self, x: Array, weights: Array | None) -> Array:
        expect(x.min(initial=0) >= 0, "numbers of 0 or more", x.min(initial=0))
        length = max(int(x.max(initial=-1)) + 1, self.minlength)
        result = self.infer(TensorType.of(x), None if weights is None else TensorType.of(weights))
        expect_sane_size(TensorType([length], INT64))
        wide = None if weights is None else weights.astype(FLOAT64)
        return np.bincount(x, wide, length).astype(result.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": Sample((9,), "int64", (0,), is_positive=True), "minlength": 3}


class Histogram(Op, name="pd_op.histogram"):
    """The counts in equal bins from `min` to `max` or, if those are equal, over all the data."""

    input: Value
    weight: Value | None = None
    bins: Int64 = 100
    min: Float32 = 0.0
    max: Float32 = 0.0
    density: bool = False

    def infer(self, input: TensorType, weight: TensorType | None) -> TensorType:
        expect_number(input)
        expect(self.bins > 0, "at least one bin", self.bins)
        expect(self.min <= self.max, "min to be at most max", f"{self.min} and {self.max}")
        if weight is not None:
            same_shape("an input and weights", input.shape, weight.shape)
        return TensorType([self.bins], FLOAT32 if self.density or weight is not None else INT64)

    def bounds(self, x: Array) -> tuple[Any, Any]:
        """Returns the range of the bins in the dtype of x, whose rounding decides edge cases."""
        low, high = converted([self.min, self.max], x.dtype)
        if low == high and x.size:
            low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        if low == high:
            low, high = low - 1, high + 1
        most = float(np.finfo(x.dtype).max) if x.dtype.kind == "f" else 2**63
        is_valid = 0 < (high.item() - low.item()) * self.bins < most
        expect(is_valid, "a finite range that can be cut into bins", f"{low} to {high}")
        return low, high

    def reference(self, input: Array, weight: Array | None) -> Array:
        x = input.astype(INT64).ravel() if input.dtype.kind in "iu" else widened(input).ravel()
        low, high = self.bounds(x)
        is_inside = (x >= low) & (x <= high)
        scaled = (x[is_inside] - low) * self.bins
        bins = scaled / (high - low) if x.dtype.kind == "f" else scaled // (high - low)
        weights = None if weight is None else weight.ravel()[is_inside].astype(FLOAT64)
        counts = np.bincount(np.minimum(bins.astype(INT64), self.bins - 1), weights, self.bins)
        if self.density and x.size:
            counts = counts / counts.sum() * self.bins / float(high - low)
        return counts.astype(FLOAT32 if self.density or weight is not None else INT64)

    @staticmethod
    def samples() -> Samples:
        yield {"input": fed(3, 9), "bins": 4, "min": -2, "max": 3}


class UniqueConsecutive(Op, name="pd_op.unique_consecutive"):
    """The first of each run of equal elements, or of equal slices along `axis`.

    Each NaN is a run of its own. The other two results are the index of each element's run, and the
    length of each run. Paddle gives those two only on request.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    return_inverse: bool = False
    return_counts: bool = False
    axis: Ints = ()
    dtype: DTypeName = "int64"

    def infer(self, x: TensorType) -> list[Type]:
        expect(self.dtype in ("int32", "int64"), "dtype int32 or int64", self.dtype)
        expect(len(self.axis) <= 1, "at most one axis", list(self.axis))
        rows = x if self.axis else x.with_shape([product(x.shape)])
        axis = normal_axis(self.axis[0], x.rank) if self.axis else 0
        inverse, counts = (TensorType([size], self.dtype) for size in (rows.shape[axis], None))
        return [rows.with_size(axis, None), inverse, counts]

    def reference(self, x: Array) -> list[Array]:
        rows, axis = (x, self.axis[0]) if self.axis else (x.ravel(), 0)
        table = np.moveaxis(widened(rows), axis, 0)
        is_new = np.ones(len(table), bool)
        is_new[1:] = (table[1:] != table[:-1]).any(tuple(range(1, table.ndim)))
        inverse = np.cumsum(is_new) - 1
        indices = (index.astype(self.dtype) for index in (inverse, np.bincount(inverse)))
        return [rows.compress(is_new, axis), *indices]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(4, 5, dtype="int32"), "return_inverse": True, "return_counts": True}
