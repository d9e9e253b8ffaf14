"""Matrix products."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from pirlite.dialects.pd_op.elementwise import widened
from pirlite.dialects.samples import fed, weight
from pirlite.ir.errors import expect, mismatch
from pirlite.ir.op import Op
from pirlite.ir.types import Array, TensorType, broadcast, expect_one_dtype, may_equal
from pirlite.ir.value import Value

S = TypeVar("S", bound=int | None)


class Matmul(Op, name="pd_op.matmul"):
    """As NumPy's `matmul`. Transposing swaps the last two axes, and leaves a vector alone."""

    x: Value
    y: Value
    transpose_x: bool = False
    transpose_y: bool = False

    def takes_epilogue(self) -> bool:
        return len(self.y.shape) > 1  # otherwise the result's last axis is not the columns

    def as_matrices(
        self, x: tuple[S, ...], y: tuple[S, ...]
    ) -> tuple[tuple[S | int, ...], tuple[S | int, ...]]:
        """The shapes [..., rows, depth] and [..., depth, columns] that are multiplied."""
        return (
            (1, *x) if len(x) == 1 else (*x[:-2], x[-1], x[-2]) if self.transpose_x else x,
            (*y, 1) if len(y) == 1 else (*y[:-2], y[-1], y[-2]) if self.transpose_y else y,
        )

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        expect(x.dtype.kind != "b", "numbers", x.dtype)
        if not (x.rank and y.rank):
            raise mismatch("operands of rank 1 or more", f"{x} and {y}")
        left, right = self.as_matrices(x.shape, y.shape)
        if not may_equal(left[-1], right[-2]):
            raise mismatch("equal inner sizes", f"{left[-1]} in {x} and {right[-2]} in {y}")
        rows, columns = left[-2:-1] if x.rank > 1 else (), right[-1:] if y.rank > 1 else ()
        return x.with_shape(broadcast(left[:-2], right[:-2]) + rows + columns)

    def reference(self, x: Array, y: Array) -> Array:
        left = x.mT if self.transpose_x and x.ndim > 1 else x
        right = y.mT if self.transpose_y and y.ndim > 1 else y
        return np.asarray(widened(left) @ widened(right), x.dtype)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(2, 7, 13), "y": weight(13, 21)}
        yield {"x": fed(5, 3), "y": weight(40, 5), "transpose_x": True, "transpose_y": True}
        yield {"x": fed(2, 1, 7, 9, unknown=(0, 2, 3)), "y": fed(3, 9, 19, unknown=(1, 2))}
        yield {"x": fed(2, 7, 9), "y": fed(2, 5, 9), "transpose_y": True}
        yield {"x": fed(9), "y": fed(9)}
        yield {"x": fed(3, 0), "y": fed(0, 2)}
