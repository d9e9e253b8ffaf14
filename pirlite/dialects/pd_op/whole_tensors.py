"""These ops reduce whole tensors to a single answer."""

from typing import Any

import numpy as np

from pirlite.dialects.decomposing import with_equal_sizes
from pirlite.dialects.formula import NUMPY_MATH
from pirlite.dialects.pd_op.logic import is_close
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.fields import Argument
from pirlite.ir.op import Op
from pirlite.ir.types import expect_float, expect_one_dtype, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, FLOAT64, Array, converted, kind_of, widened
from pirlite.runtime.tensor_type import TensorType


class MeanAll(Op, name="pd_op.mean_all"):
    """The average of all elements."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        return x.with_shape([])

    def reference(self, x: Array) -> Array:
        return converted(widened(x).sum(dtype=FLOAT64) / x.size, x.dtype)

    def decomposition(self, b: Any, x: Value) -> Any:
        return b.mean(x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4)}


class AllClose(Op, name="pd_op.allclose"):
    """Whether `isclose` holds for every element of two tensors of one shape."""

    x: Value
    y: Value
    rtol: Argument[float] = 1e-5
    atol: Argument[float] = 1e-8
    equal_nan: bool = False

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        same_shape("operands", x.shape, y.shape)
        return TensorType([], BOOL)

    def reference(self, x: Array, y: Array) -> Any:
        x, y = (widened(z) if kind_of(z.dtype) == "f" else z.astype(FLOAT64) for z in (x, y))
        return is_close(NUMPY_MATH, x, y, self.rtol, self.atol, self.equal_nan).all()

    def decomposition(self, b: Any, x: Value, y: Value) -> Any:
        x, y = (z if kind_of(z.dtype) == "f" else b.cast(z, "float64") for z in (x, y))
        x, y = with_equal_sizes(b, x, y, range(len(x.shape)))
        return b.all(b.isclose(x, y, self.rtol, self.atol, self.equal_nan))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2), "y": fed(2), "rtol": 0.5, "atol": 4.0}


class EqualAll(Op, name="pd_op.equal_all"):
    """Whether two tensors have the same shape and equal elements."""

    x: Value
    y: Value

    def infer(self, x: TensorType, y: TensorType) -> TensorType:
        expect_one_dtype(x, y)
        return TensorType([], BOOL)

    def reference(self, x: Array, y: Array) -> Any:
        return np.array_equal(widened(x), widened(y))

    def decomposition(self, b: Any, x: Value, y: Value) -> Any:
        if len(x.shape) != len(y.shape):
            return b.full([], False, "bool")
        if x.shape == y.shape and None not in x.shape:
            return b.all(b.equal(x, y))
        # Both are cut to the same length, so that they can be compared whatever their shapes.
        x_part, y_part = b.flatten(x)[: b.numel(y)], b.flatten(y)[: b.numel(x)]
        return b.all(b.equal(b.shape64(x), b.shape64(y))) & b.all(b.equal(x_part, y_part))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "y": weight(1, 3)}


class IsEmpty(Op, name="pd_op.is_empty"):
    """Whether x has no elements."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return TensorType([], BOOL)

    def reference(self, x: Array) -> bool:
        return x.size == 0

    def decomposition(self, b: Any, x: Value) -> Any:
        return b.equal(b.numel(x), 0)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3)}
