"""These ops order elements. NaN is the largest, and among equals the lowest index comes first."""

from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import DTypeName, Ints
from pirlite.ir.fields import Argument, Axis
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import Type, normal_axis, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def _expect_index_dtype(dtype: str) -> None:
    expect(dtype in ("int32", "int64"), "dtype int32 or int64", dtype)


def order_of(x: Array, axis: int, *, descending: bool) -> Array:
    """Returns the indices of a stable sort along `axis`, in either direction."""
    values = widened(x)
    if not descending:
        return np.argsort(values, axis, kind="stable")
    # Sorted from the far end and read backwards, equal elements keep their order.
    backwards = np.argsort(np.flip(values, axis), axis, kind="stable")
    return np.asarray(x.shape[axis] - 1 - np.flip(backwards, axis))


class ArgMax(Op, name="pd_op.argmax"):
    """The index of the largest element along an axis or, with `flatten`, of the whole tensor."""

    x: Value
    axis: Axis = -1
    keepdims: bool = False
    flatten: bool = False
    dtype: DTypeName = "int64"

    def infer(self, x: TensorType) -> TensorType:
        _expect_index_dtype(self.dtype)
        x = x if x.rank or self.flatten else x.with_shape([1])
        axes = range(x.rank) if self.flatten else [normal_axis(self.axis, x.rank)]
        expect(all(ensured(x.shape[axis] != 0) for axis in axes), "elements to choose from", x)
        kept = [axis for axis in range(x.rank) if self.keepdims or axis not in axes]
        return TensorType([1 if axis in axes else x.shape[axis] for axis in kept], self.dtype)

    def pick(self, x: Array, axis: Any) -> Array:
        return np.asarray(x.argmax(axis, keepdims=self.keepdims))

    def reference(self, x: Array) -> Array:
        rows, axis = (x, None) if self.flatten else (np.atleast_1d(x), self.axis)
        return self.pick(widened(rows), axis).astype(self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9)}
        yield {"x": fed(3, 4, 2), "axis": 1, "keepdims": True, "dtype": "int32"}
        yield {"x": fed(3, 9), "axis": 0, "flatten": True}


class ArgMin(ArgMax, name="pd_op.argmin"):
    """As `argmax`, for the smallest element. Like `argmax`, it picks the first NaN."""

    def pick(self, x: Array, axis: Any) -> Array:
        return np.asarray(x.argmin(axis, keepdims=self.keepdims))


class ArgSort(Op, name="pd_op.argsort"):
    """The elements sorted along an axis, and their original indices. The sort is always stable."""

    x: Value
    axis: int = -1
    descending: bool = False
    stable: bool = False

    def infer(self, x: TensorType) -> list[Type]:
        normal_axis(self.axis, max(x.rank, 1))
        return [x, x.with_dtype(INT64)]

    def reference(self, x: Array) -> list[Array]:
        rows = np.atleast_1d(x)
        order = order_of(rows, self.axis, descending=self.descending)
        return [np.take_along_axis(rows, order, self.axis).reshape(x.shape), order.reshape(x.shape)]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9)}
        yield {"x": fed(5, 2), "axis": 0, "descending": True}


class TopK(Op, name="pd_op.topk"):
    """The k largest or smallest elements, and their indices. They are always sorted."""

    x: Value
    k: Argument[int] = 1
    axis: int = -1
    largest: bool = True
    sorted: bool = True

    def infer(self, x: TensorType) -> list[Type]:
        axis = normal_axis(self.axis, max(x.rank, 1))
        if x.rank and self.k is not None:
            most = self.k if (size := x.shape[axis]) is None else size
            expect(ensured((self.k >= 0) & (self.k <= most)), f"k from 0 to {most}", self.k)
        values = x.with_size(axis, self.k) if x.rank else x
        return [values, values.with_dtype(INT64)]

    def reference(self, x: Array) -> list[Array]:
        if not x.ndim:
            return [x, np.zeros((), INT64)]
        order = order_of(x, self.axis, descending=self.largest).take(range(self.k), self.axis)
        return [np.take_along_axis(x, order, self.axis), order]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "k": 4}
        yield {"x": fed(5, 2), "k": 2, "axis": 0, "largest": False}


class Unique(Op, name="pd_op.unique"):
    """The distinct elements, or distinct slices along `axis`, sorted. Each NaN is distinct.

    The `return_` attributes add results: the index at which each distinct element first occurs, the
    index of each input element among the distinct ones, and the count of each.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: Ints = ()
    dtype: DTypeName = "int64"
    is_sorted: bool = True

    @property
    def asked(self) -> tuple[bool, ...]:
        return True, self.return_index, self.return_inverse, self.return_counts

    def infer(self, x: TensorType) -> list[Type]:
        _expect_index_dtype(self.dtype)
        expect(len(self.axis) <= 1, "at most one axis", list(self.axis))
        expect(self.is_sorted, "is_sorted = true", "false")
        rows = x if self.axis else x.with_shape([product(x.shape)])
        axis = normal_axis(self.axis[0], x.rank) if self.axis else 0
        each, inverse = (TensorType([size], self.dtype) for size in (None, rows.shape[axis]))
        results = [rows.with_size(axis, None), each, inverse, each]
        return [result for result, is_asked in zip(results, self.asked, strict=True) if is_asked]

    def reference(self, x: Array) -> list[Array]:
        rows, axis = (x, self.axis[0]) if self.axis else (x.ravel(), 0)
        count = rows.shape[axis]
        table = np.moveaxis(widened(rows), axis, 0).reshape(count, rows.size // max(count, 1))
        order = np.lexsort(table.T[::-1]) if table.size else np.arange(count)
        is_new = np.ones(count, bool)
        is_new[1:] = (table[order[1:]] != table[order[:-1]]).any(1)
        inverse = np.empty(count, INT64)
        inverse[order] = np.cumsum(is_new) - 1
        indices = [order[is_new], inverse, np.bincount(inverse)]
        results = [rows.take(order[is_new], axis), *(index.astype(self.dtype) for index in indices)]
        return [result for result, is_asked in zip(results, self.asked, strict=True) if is_asked]

    @staticmethod
    def samples() -> Samples:
        flags = dict.fromkeys(("return_index", "return_inverse", "return_counts"), True)
        yield {"x": fed(4, 5, dtype="int32"), **flags}
        yield {"x": fed(2, 3), "axis": 1, "return_counts": True, "dtype": "int32"}
