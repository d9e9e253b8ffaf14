"""These ops are norms that decompose into other reductions."""

from typing import Any

import numpy as np

from pirlite.dialects.decomposing import in_float32
from pirlite.dialects.pd_op.reductions import norm_of
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Axes
from pirlite.ir.op import Op
from pirlite.ir.types import broadcast, expect_float, expect_one_dtype, normal_axes, reduced
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, converted, widened
from pirlite.runtime.tensor_type import TensorType


class Dist(Op, name="pd_op.dist"):
    """The p-norm of x - y, over all elements."""

    x: Value
    y: Value
    p: Float32 = 2.0

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, y)
        broadcast(x.shape, y.shape)
        return x.with_shape([])

    def reference(self, x: Array, y: Array) -> Array:
        return converted(norm_of(np.ravel(widened(x) - widened(y)), self.p, (0,)), x.dtype)

    @in_float32
    def decomposition(self, b: Any, x: Value, y: Value) -> Any:
        return b.p_norm(b.flatten(x - y), self.p)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "y": fed(4), "p": 3}


class FrobeniusNorm(Op, name="pd_op.frobenius_norm"):
    """The square root of the sum of squares over `axis`. An empty `axis` means every axis."""

    x: Value
    axis: Axes = ()
    keep_dim: bool = False
    reduce_all: bool = False

    def axes(self, rank: int) -> tuple[int, ...]:
        axes = normal_axes(self.axis, max(rank, 1))
        return axes if axes and rank and not self.reduce_all else tuple(range(rank))

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        return reduced(x, self.axes(x.rank), self.keep_dim)

    def reference(self, x: Array) -> Array:
        norms = converted(norm_of(x, 2, self.axes(x.ndim)), x.dtype)
        return norms.reshape(self.infer(TensorType.of(x)).sizes)

    def decomposition(self, b: Any, x: Value) -> Any:
        """Uses `p_norm`, which sums in float64, where no square of a float32 overflows."""
        axes = sorted(self.axes(len(x.shape)))
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        norms = b.p_norm(b.flatten(b.transpose(x, kept + axes), len(kept)))
        return b.unsqueeze(norms, axes) if self.keep_dim and axes else norms

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "axis": [0, 2], "keep_dim": True}
