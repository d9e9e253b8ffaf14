"""These ops multiply matrices and vectors."""

from typing import Any, ClassVar, TypeVar

import numpy as np

from pirlite.dialects.decomposing import in_float32, size_of, with_equal_sizes, with_size
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.op import Op
from pirlite.ir.types import (
    broadcast,
    expect_broadcasts_to,
    expect_float,
    expect_number,
    expect_one_dtype,
    expect_rank,
    may_equal,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64, INT64, Array, is_half, real_dtype, widened
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import TensorType

S = TypeVar("S", bound=int | None)


class Matmul(Op, name="pd_op.matmul"):
    """The matrix product, as NumPy's `matmul`.

    `transpose_x` and `transpose_y` swap an operand's last two axes, and leave a 1-D operand alone.
    """

    x: Value
    y: Value
    transpose_x: bool = False
    transpose_y: bool = False

    def takes_epilogue(self) -> bool:
        return len(self.y.shape) > 1  # otherwise the result's last axis is not the columns

    def as_matrices(
        self, x: tuple[S, ...], y: tuple[S, ...]
    ) -> tuple[tuple[S | int, ...], tuple[S | int, ...]]:
        """Returns the operand shapes as multiplied: [..., rows, depth], [..., depth, columns]."""
        return (
            (1, *x) if len(x) == 1 else (*x[:-2], x[-1], x[-2]) if self.transpose_x else x,
            (*y, 1) if len(y) == 1 else (*y[:-2], y[-1], y[-2]) if self.transpose_y else y,
        )

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        # Paddle's exports leave out the cast of a real operand beside a complex one.
        expect_one_dtype(*(z.with_dtype(real_dtype(z.dtype)) for z in (x, y)))
        expect_number(x)
        if not (x.rank and y.rank):
            raise mismatch("operands of rank 1 or more", f"{x} and {y}")
        left, right = self.as_matrices(x.shape, y.shape)
        if not may_equal(left[-1], right[-2]):
            raise mismatch("equal inner sizes", f"{left[-1]} in {x} and {right[-2]} in {y}")
        rows, columns = left[-2:-1] if x.rank > 1 else (), right[-1:] if y.rank > 1 else ()
        shape = broadcast(left[:-2], right[:-2]) + rows + columns
        return TensorType(shape, y.dtype if y.dtype.kind == "c" else x.dtype)

    def reference(self, x: Array, y: Array) -> Array:
        left = x.mT if self.transpose_x and x.ndim > 1 else x
        right = y.mT if self.transpose_y and y.ndim > 1 else y
        if x.dtype.kind == "i" and _largest(x) * _largest(y) * left.shape[-1] < 2**53:
            # NumPy multiplies floats many times faster, and these sums are exact in them.
            return (
                np.asarray(left.astype(FLOAT64) @ right.astype(FLOAT64))
                .astype(INT64)
                .astype(x.dtype)
            )
        return np.asarray(widened(left) @ widened(right), np.promote_types(x.dtype, y.dtype))

    def decomposition(self, b: Any, x: Value, y: Value) -> Value | None:
        """Computes a product of 16-bit floats in float32. Any other is a core op."""
        if not is_half(x.dtype):
            return None
        wide = b.cast(x, "float32"), b.cast(y, "float32")
        result: Value = b.cast(b.matmul(*wide, self.transpose_x, self.transpose_y), x.dtype)
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 7, 13), "y": weight(13, 21)}
        yield {"x": fed(5, 3), "y": weight(40, 5), "transpose_x": True, "transpose_y": True}
        yield {"x": fed(2, 1, 7, 9, unknown=(0, 2, 3)), "y": fed(3, 9, 19, unknown=(1, 2))}
        yield {"x": fed(2, 7, 9), "y": fed(2, 5, 9), "transpose_y": True}
        yield {"x": fed(9), "y": fed(9)}
        yield {"x": fed(3, 0), "y": fed(0, 2)}


def _largest(x: Array) -> int:
    return max(int(x.max(initial=0)), -int(x.min(initial=0)))


def _product_of_rank(rank: int, x: TensorType, y: TensorType) -> TensorType:
    expect_one_dtype(x, y)
    expect_number(x)
    for operand in (x, y):
        expect_rank("operands", operand, rank)
    if not may_equal(x.shape[-1], y.shape[-2]):
        raise mismatch("equal inner sizes", f"{x} and {y}")
    batch = same_shape("batches", x.shape[:-2], y.shape[:-2])
    return x.with_shape((*batch, x.shape[-2], y.shape[-1]))


class Bmm(Op, name="pd_op.bmm"):
    """The matrix products of two batches of matrices, which have the same batch size."""

    x: Value
    y: Value

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        return _product_of_rank(3, x, y)

    def reference(self, x: Array, y: Array) -> Array:
        return np.asarray(widened(x) @ widened(y), x.dtype)

    def decomposition(self, b: Any, x: Value, y: Value) -> Value:
        x, y = with_equal_sizes(b, x, y, range(1))
        return x @ y

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "y": fed(2, 4, 5)}


class AddMm(Op, name="pd_op.addmm"):
    """beta * input + alpha * (x @ y), for matrices."""

    RANK: ClassVar[int] = 2

    input: Value
    x: Value
    y: Value
    beta: Float32 = 1.0
    alpha: Float32 = 1.0

    def infer(self, input: TensorType, x: TensorType, y: TensorType) -> TensorType:
        expect_float(input)
        expect_one_dtype(input, x)
        result = _product_of_rank(self.RANK, x, y)
        expect_broadcasts_to("an input", input.shape, result.shape)
        return result

    def reference(self, input: Array, x: Array, y: Array) -> Array:
        # As in BLAS, a beta of 0 means that the input is not read.
        start = widened(input) * self.beta if self.beta else 0.0
        return np.asarray(start + (widened(x) @ widened(y)) * self.alpha, x.dtype)

    @in_float32
    def decomposition(self, b: Any, input: Value, x: Value, y: Value) -> Value:
        x, y = with_equal_sizes(b, x, y, range(self.RANK - 2))
        product = x @ y if self.alpha == 1 else x @ y * self.alpha
        if not self.beta:
            return product
        result = product + (input if self.beta == 1 else input * self.beta)
        for axis in range(-len(input.shape), 0):  # the input must not broadcast the product
            if input.shape[axis] != 1:
                result = with_size(b, result, axis, size_of(b, y if axis == -1 else x, axis))
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"input": weight(5), "x": fed(3, 4), "y": weight(4, 5), "beta": 0.5, "alpha": 2}


class BAddBmm(AddMm, name="pd_op.baddbmm"):
    """As `addmm`, for two batches of matrices that have the same batch size."""

    RANK: ClassVar[int] = 3

    @staticmethod
    def samples() -> Samples:
        yield {"input": fed(2, 1, 5), "x": fed(2, 3, 4), "y": fed(2, 4, 5), "beta": 0.5}


class Mv(Op, name="pd_op.mv"):
    """The product of a matrix and a 1-D tensor."""

    x: Value
    vec: Value

    def infer(self, x: TensorType, vec: TensorType) -> TensorType:
        expect_rank("a list as vec", vec, 1)
        return x.with_shape(_product_of_rank(2, x, vec.with_shape([*vec.shape, 1])).shape[:1])

    def reference(self, x: Array, vec: Array) -> Array:
        return np.asarray(widened(x) @ widened(vec), x.dtype)

    def decomposition(self, b: Any, x: Value, vec: Value) -> Value:
        return x @ vec

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "vec": weight(4)}


class Dot(Op, name="pd_op.dot"):
    """The inner product of two 1-D tensors, or of each pair of rows of two matrices."""

    x: Value
    y: Value

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        expect_number(x)
        expect(x.rank in (1, 2), "operands of rank 1 or 2", x)
        return x.with_shape(same_shape("operands", x.shape, y.shape)[:-1])

    def reference(self, x: Array, y: Array) -> Array:
        # `vecdot` conjugates its first operand, and Paddle does not.
        return np.asarray(np.vecdot(widened(x).conj(), widened(y)), x.dtype)

    @in_float32
    def decomposition(self, b: Any, x: Value, y: Value) -> Value:
        x, y = with_equal_sizes(b, x, y, range(len(x.shape)))
        result: Value = b.sum(x * y, -1, x.dtype.name)
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "y": weight(3, 4)}
