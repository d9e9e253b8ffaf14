"""These ops work on the diagonals and triangles of matrices.

A positive offset is above the main diagonal.
"""

from typing import Any

import numpy as np

from pirlite.dialects.decomposing import in_float32, size_of
from pirlite.dialects.pd_op.reductions import accumulator
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import DTypeName, Float32
from pirlite.ir.op import Op
from pirlite.ir.sizes import maximum, minimum
from pirlite.ir.types import expect_number, normal_axes, total
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, converted, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType


def _diagonal_length(rows: Size, columns: Size, offset: int) -> Size:
    expect(abs(offset) < 2**31, "an offset that fits int32", offset)
    if rows is None or columns is None:
        return None
    return maximum(minimum(rows - max(-offset, 0), columns - max(offset, 0)), 0)


def _with_last(axes: tuple[int, ...], rank: int) -> list[int]:
    """Returns the permutation that moves `axes` to the end."""
    return [*(axis for axis in range(rank) if axis not in axes), *axes]


def _embedded(x: Array, offset: int, padding: float) -> Array:
    """Returns a square matrix for each row of x, with that row on the diagonal at `offset`."""
    at, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    result = np.full((*x.shape[:-1], side, side), converted(padding, x.dtype))
    result[..., at + max(-offset, 0), at + max(offset, 0)] = x
    return result


def _build_embedded(b: Any, x: Value, offset: int, padding: float) -> Value:
    at = b.arange(0, size_of(b, x, -1))
    result: Value = b.where(at[:, None] == at, x[..., None], converted(padding, x.dtype))
    if offset:
        above, below = max(offset, 0), max(-offset, 0)
        result = b.pad(result, [0, 0] * (len(x.shape) - 1) + [below, above, above, below], padding)
    return result


class Diagonal(Op, name="pd_op.diagonal"):
    """The diagonals of the matrices spanned by `axis1` and `axis2`, along a new last axis."""

    x: Value
    offset: int = 0
    axis1: int = 0
    axis2: int = 1

    def infer(self, x: TensorType) -> TensorType:
        axes = normal_axes([self.axis1, self.axis2], x.rank)
        *others, rows, columns = (x.shape[axis] for axis in _with_last(axes, x.rank))
        return x.with_shape([*others, _diagonal_length(rows, columns, self.offset)])

    def reference(self, x: Array) -> Array:
        return x.diagonal(self.offset, self.axis1, self.axis2)

    def decomposition(self, b: Any, x: Value) -> Value:
        rank = len(x.shape)
        x = b.transpose(x, _with_last(normal_axes([self.axis1, self.axis2], rank), rank))
        x = x[..., max(-self.offset, 0) :, max(self.offset, 0) :]
        rows, columns = size_of(b, x, -2), size_of(b, x, -1)
        length = b.minimum(rows, columns) if None in x.shape[-2:] else min(rows, columns)
        result: Value = b.gather(b.flatten(x, -2), b.arange(0, length) * (columns + 1), rank - 2)
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(4, 2, 3), "offset": -1, "axis2": -1}


class Trace(Diagonal, name="pd_op.trace"):
    """The sum of each diagonal that `diagonal` gives."""

    def infer(self, x: TensorType) -> TensorType:
        expect_number(x)
        return x.with_shape(super().infer(x).shape[:-1])

    def reference(self, x: Array) -> Array:
        return converted(widened(super().reference(x)).sum(-1, accumulator(x.dtype)), x.dtype)

    @in_float32
    def decomposition(self, b: Any, x: Value) -> Value:
        result: Value = b.sum(super().decomposition(b, x), -1, x.dtype.name)
        return result


class Diag(Op, name="pd_op.diag"):
    """A diagonal of a matrix or, for a 1-D x, a square matrix with x on a diagonal.

    The rest of that matrix holds `padding_value`.
    """

    x: Value
    offset: int = 0
    padding_value: Float32 = 0.0

    def infer(self, x: TensorType) -> TensorType:
        expect(x.rank <= 2, "a list or a matrix", x)
        if x.rank == 2:
            return x.with_shape([_diagonal_length(x.shape[0], x.shape[1], self.offset)])
        return x.with_shape([total([*(x.shape or [1]), abs(self.offset)])] * 2)

    def reference(self, x: Array) -> Array:
        if x.ndim == 2:
            return x.diagonal(self.offset)
        return _embedded(x.ravel(), self.offset, self.padding_value)

    def decomposition(self, b: Any, x: Value) -> Any:
        if len(x.shape) == 2:
            return b.diagonal(x, self.offset)
        return _build_embedded(b, b.flatten(x), self.offset, self.padding_value)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3), "offset": 1, "padding_value": 2}


class DiagEmbed(Op, name="pd_op.diag_embed"):
    """Makes each row the diagonal of a square matrix of zeros, on axes `dim1` and `dim2`."""

    input: Value
    offset: int = 0
    dim1: int = -2
    dim2: int = -1

    def order(self, rank: int) -> list[int]:
        """Returns the permutation that moves the last two axes to `dim1` and `dim2`."""
        order = _with_last(normal_axes([self.dim1, self.dim2], rank), rank)
        return [order.index(axis) for axis in range(rank)]

    def infer(self, input: TensorType) -> TensorType:
        expect(input.rank, "an input of rank 1 or more", input)
        sizes = [*input.shape[:-1], *[total([input.shape[-1], abs(self.offset)])] * 2]
        return input.with_shape(sizes[axis] for axis in self.order(input.rank + 1))

    def reference(self, input: Array) -> Array:
        return _embedded(input, self.offset, 0).transpose(self.order(input.ndim + 1))

    def decomposition(self, b: Any, input: Value) -> Any:
        squares = _build_embedded(b, input, self.offset, 0)
        return b.transpose(squares, self.order(len(squares.shape)))

    @staticmethod
    def samples() -> Samples:
        yield {"input": fed(2, 3), "offset": -1, "dim1": 2, "dim2": 0}


def _lower_count(rows: int, columns: int, offset: int) -> int:
    """Returns how many elements lie on or below the diagonal at `offset`."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    unbounded = triangle(rows + offset) - triangle(offset)
    return unbounded - (triangle(rows + offset - columns) - triangle(offset - columns))


class TriangleIndices(Op):
    """Base of ops whose first fields are the row count, the column count, an offset and a dtype."""

    def count(self) -> int:
        raise NotImplementedError

    def runs(self) -> tuple[Array, Any, Any]:
        """Returns the non-empty rows of the triangle, and the start and end column of each."""
        raise NotImplementedError

    def infer(self) -> TensorType:
        rows, columns, offset, dtype, *_ = self.settings.values()
        is_valid = min(rows, columns) >= 0 and max(rows, columns, abs(offset)) < 2**31
        expect(is_valid, "sizes from 0, and an offset, that fit int32", [rows, columns, offset])
        expect(dtype in ("int32", "int64"), "dtype int32 or int64", dtype)
        return TensorType([2, self.count()], dtype)

    def reference(self) -> Array:
        result = self.infer()
        if not self.count():
            return np.empty(result.sizes, result.dtype)
        rows, starts, stops = self.runs()
        lengths = stops - starts
        columns = np.arange(self.count()) + np.repeat(stops - lengths.cumsum(), lengths)
        return np.array([np.repeat(rows, lengths), columns], result.dtype)

    def decomposition(self, b: Any) -> Any:
        return b.program.add_constant(self.reference())


class TrilIndices(TriangleIndices, name="pd_op.tril_indices"):
    """The row indices and the column indices of the elements that `tril` keeps, as two rows."""

    rows: int
    cols: int
    offset: int = 0
    dtype: DTypeName = "int64"

    def count(self) -> int:
        return _lower_count(self.rows, self.cols, self.offset)

    def runs(self) -> tuple[Array, Any, Any]:
        rows = np.arange(max(-self.offset, 0), self.rows)
        return rows, 0, np.minimum(rows + self.offset + 1, self.cols)

    @staticmethod
    def samples() -> Samples:
        yield {"rows": 4, "cols": 2, "offset": -1}


class TriuIndices(TriangleIndices, name="pd_op.triu_indices"):
    """The row indices and the column indices of the elements that `triu` keeps, as two rows."""

    row: int
    col: int
    offset: int = 0
    dtype: DTypeName = "int64"

    def count(self) -> int:
        return _lower_count(self.col, self.row, -self.offset)

    def runs(self) -> tuple[Array, Any, Any]:
        rows = np.arange(min(self.row, self.col - self.offset))
        return rows, np.maximum(rows + self.offset, 0), self.col

    @staticmethod
    def samples() -> Samples:
        yield {"row": 3, "col": 4, "offset": 1, "dtype": "int32"}
