"""These ops are products that decompose into `multiply` or into several `matmul`s."""

import functools
import itertools
from typing import Any

import numpy as np

from pirlite.dialects.decomposing import in_float32, with_equal_sizes, with_size
from pirlite.dialects.pd_op.joining import first_of
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.fields import Vector
from pirlite.ir.op import Op
from pirlite.ir.types import (
    VectorType,
    expect_number,
    expect_one_dtype,
    may_equal,
    normal_axis,
    pad_to_rank,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType, show_shape

_FIRST_OF_SIZE_3 = 9
"""Paddle's value of `axis` for a `cross` that was given no axis."""
_NEXT, _PREVIOUS = [1, 2, 0], [2, 0, 1]


class Cross(Op, name="pd_op.cross"):
    """The cross product along an axis of size 3. An `axis` of 9 means the first axis of size 3."""

    x: Value
    y: Value
    axis: int = _FIRST_OF_SIZE_3

    def candidates(self, shape: Shape) -> list[int]:
        """Returns the axes that may have size 3. The product uses the first that really has."""
        is_given = self.axis != _FIRST_OF_SIZE_3
        axes = [normal_axis(self.axis, len(shape))] if is_given else range(len(shape))
        return [axis for axis in axes if shape[axis] in (3, None)]

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        expect_number(x)
        shape = same_shape("operands", x.shape, y.shape)
        expect(self.candidates(shape), "an axis of size 3", show_shape(shape))
        return x.with_shape(shape)

    def reference(self, x: Array, y: Array) -> Array:
        return np.cross(widened(x), widened(y), axis=self.candidates(x.shape)[0]).astype(x.dtype)

    @in_float32
    def decomposition(self, b: Any, x: Value, y: Value) -> Any:
        x, y = with_equal_sizes(b, x, y, range(len(x.shape)))
        axis, *others = self.candidates(x.shape)
        if others and x.shape[axis] is None:  # the axis is known only at run time
            return None
        x, take = with_size(b, x, axis, 3), functools.partial(b.gather, axis=axis)
        return take(x, _NEXT) * take(y, _PREVIOUS) - take(x, _PREVIOUS) * take(y, _NEXT)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "y": fed(2, 3), "axis": 1}


class Kron(Op, name="pd_op.kron"):
    """The Kronecker product: a copy of y for each element of x, times that element."""

    x: Value
    y: Value

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        expect_number(x)
        expect((rank := max(x.rank, y.rank)) <= 16, "at most 16 axes", rank)
        pairs = zip(pad_to_rank(x.shape, rank), pad_to_rank(y.shape, rank), strict=True)
        return x.with_shape(map(product, pairs))

    def reference(self, x: Array, y: Array) -> Array:
        return np.asarray(np.kron(widened(x), widened(y)), x.dtype)

    def decomposition(self, b: Any, x: Value, y: Value) -> Any:
        if not (x.shape and y.shape):
            return x * y
        # The axes of x and y are interleaved, so that broadcasting pairs all their elements.
        result = b.unsqueeze(x, range(1, 2 * len(x.shape), 2))
        result *= b.unsqueeze(y, range(0, 2 * len(y.shape), 2))
        for axis in range(len(result.shape) // 2):
            result = b.flatten(result, axis, axis + 1)
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "y": weight(2)}


class MultiDot(Op, name="pd_op.multi_dot"):
    """The product of a chain of matrices. The first and the last may be 1-D."""

    x: Vector

    def infer(self, x: VectorType) -> TensorType:
        expect_number(first_of(x))
        expect(len(x.elements) >= 2, "at least two tensors", x)
        first, *middle, last = x.elements
        is_chain = {first.rank, last.rank} <= {1, 2} and all(each.rank == 2 for each in middle)
        expect(is_chain, "matrices, or a list at either end", x)
        for left, right in itertools.pairwise(x.elements):
            is_equal = may_equal(left.shape[-1], right.shape[0])
            expect(is_equal, "equal inner sizes", f"{left} and {right}")
        return first.with_shape(first.shape[:-1] + last.shape[1:])

    def reference(self, x: tuple[Array, ...]) -> Array:
        return np.asarray(np.linalg.multi_dot(list(map(widened, x))), x[0].dtype)

    @in_float32
    def decomposition(self, b: Any, x: tuple[Value, ...]) -> Value:
        chain = list(x)
        while len(chain) > 1:
            # The largest inner size goes first, which keeps the partial products small.
            at = max(range(1, len(chain)), key=lambda at: chain[at].shape[0] or np.inf)
            chain[at - 1 : at + 1] = [chain[at - 1] @ chain[at]]
        return chain[0]

    @staticmethod
    def samples() -> Samples:
        yield {"x": [fed(2, 3), weight(3, 5), weight(5)]}
