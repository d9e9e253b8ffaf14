"""Ops that make a constant from their attributes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.ir.attributes import DTypeName, Number, Sizes
from pirlite.ir.errors import expect
from pirlite.ir.op import Op
from pirlite.ir.types import Array, DType, TensorType, fitted, show_shape


class Literal(Op):
    def constant(self) -> Array:
        result: Array = self.evaluate([])[0]
        return result


class Full(Literal, name="pd_op.full"):
    """A tensor that holds one value everywhere."""

    shape: Sizes
    value: Number
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        expect(None not in self.shape, "a known shape", show_shape(self.shape))
        if isinstance(self.value, int) and self.dtype != "bool":
            fitted(self.value, np.dtype(self.dtype))
        return TensorType(self.shape, np.dtype(self.dtype))

    def reference(self) -> Array:
        return np.broadcast_to(_converted(self.value, np.dtype(self.dtype)), self.infer().sizes)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"shape": [2, 3], "value": -0.0}
        yield {"shape": [], "value": 2**53 + 1, "dtype": "int64"}
        yield {"shape": [0], "value": True, "dtype": "bool"}


class FullIntArray(Literal, name="pd_op.full_int_array"):
    """A list of integers."""

    value: Sequence[int]
    dtype: DTypeName = "int64"

    def infer(self) -> TensorType:
        expect(np.dtype(self.dtype).kind == "i", "an integer dtype", self.dtype)
        return TensorType.of(self.reference())

    def reference(self) -> Array:
        return fitted(self.value, np.dtype(self.dtype))

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"value": [1, -1, 2**40]}
        yield {"value": [], "dtype": "int32"}


def _converted(value: float, dtype: DType) -> Array:
    """A float becomes an integer by truncating and saturating, and NaN gives 0."""
    if isinstance(value, float) and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    return np.array(value).astype(dtype)
