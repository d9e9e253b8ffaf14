"""Describes the layout of a matmul's operands, for the schedules of any target."""

from typing import NamedTuple

from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.runtime.tensor_type import Shape


class MatmulForm(NamedTuple):
    right: Shape
    """The right operand as [..., depth, columns]."""
    is_x_transposed: bool
    is_y_transposed: bool
    batch_rank: int
    """The number of batch axes, or 0 if one right-hand matrix serves every row of the batch."""

    @staticmethod
    def of(op: Matmul, x: Shape, y: Shape) -> "MatmulForm":
        left, right = op.as_matrices(x, y)
        is_x_transposed = op.transpose_x and len(x) > 1
        is_batched = len(right) > 2 or is_x_transposed
        batch_rank = max(len(left), len(right)) - 2 if is_batched else 0
        return MatmulForm(right, is_x_transposed, op.transpose_y and len(y) > 1, batch_rank)
