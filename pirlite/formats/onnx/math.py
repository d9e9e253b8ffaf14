"""This module provides the NumPy-like namespace `m` that turns op formulas into ONNX nodes."""

import functools
import math
from typing import Any

import numpy as np

from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.runtime.dtypes import BOOL, FLOAT64, DType, is_half

_DIRECT = {
    **{x: x.capitalize() for x in ("abs", "sqrt", "exp", "log", "erf", "floor", "ceil")},
    **{x: x.capitalize() for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{x}": f"A{x}" for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "rint": "Round",
}


class OnnxMath:
    def __init__(self, g: OnnxGraph) -> None:
        self.g = g

    def __getattr__(self, name: str) -> Any:
        if name not in _DIRECT:
            raise AttributeError(f"ONNX has no {name}")
        return functools.partial(self.g, _DIRECT[name])

    def where(self, condition: OnnxValue, x: Any, y: Any) -> OnnxValue:
        has_term = isinstance(x, OnnxValue) or isinstance(y, OnnxValue)
        return self.g.where(condition, x if has_term else self.g.constant(np.array(x)), y)

    def cast(self, x: OnnxValue, dtype: DType) -> Any:
        if dtype == BOOL:
            return x if x.dtype == BOOL else x != 0
        if x.dtype.kind != "f" or dtype.kind == "f" or is_half(dtype):
            return x.astype(dtype)
        limits = np.iinfo(dtype)  # ONNX leaves NaN, and what is out of range, undefined
        is_over, wide = x >= float(limits.max + 1), np.promote_types(dtype, "int32")
        inside = self.where(x > limits.min, x, self.where(x == x, x.like(limits.min), 0))
        whole = self.where(is_over, 0, inside).astype(wide)
        return self.where(is_over, limits.max, whole).astype(dtype)

    def isnan(self, x: OnnxValue) -> Any:
        return x != x

    def isinf(self, x: OnnxValue) -> Any:
        return self.abs(x) == math.inf if x.dtype.kind == "f" else x != x

    def isfinite(self, x: OnnxValue) -> Any:
        return self.abs(x) < math.inf if x.dtype.kind == "f" else x == x

    def sign(self, x: OnnxValue) -> OnnxValue:
        return self.where(x == x, self.g("Sign", x), x)

    def trunc(self, x: OnnxValue) -> OnnxValue:
        return self.where(x < 0, self.ceil(x), self.floor(x))

    def power(self, x: Any, y: Any) -> OnnxValue:
        model = x if isinstance(x, OnnxValue) else y
        return self.g("Pow", model.like(x), model.like(y))

    def log2(self, x: OnnxValue) -> Any:
        return (self.log(x.astype(FLOAT64)) / math.log(2)).astype(x.dtype)

    def log10(self, x: OnnxValue) -> Any:
        return (self.log(x.astype(FLOAT64)) / math.log(10)).astype(x.dtype)

    def log1p(self, x: OnnxValue) -> OnnxValue:
        """Computes log(1 + x), with a correction for the rounding error of 1 + x."""
        whole = x + 1
        mended = self.log(whole) * self.where(whole == math.inf, 1, x / (whole - 1))
        return self.where(whole == 1, x, mended)

    def expm1(self, x: OnnxValue) -> OnnxValue:
        power = self.exp(x)
        near_zero = self.where(power == 1, x, (power - 1) * (x / self.log(power)))
        return self.where(self.abs(x) < 1, near_zero, power - 1)

    def arctan2(self, y: OnnxValue, x: OnnxValue) -> OnnxValue:
        def is_negative(term: OnnxValue) -> Any:
            return (term < 0) | (1 / term < 0)

        tall, wide = self.abs(y), self.abs(x)
        slope = self.where(tall == wide, self.where(tall == 0, tall, 1), tall / wide)
        angle = self.where(
            is_negative(x) & (x == x), math.pi - self.arctan(slope), self.arctan(slope)
        )
        return self.where(is_negative(y), -angle, angle)

    def floor_divide(self, x: OnnxValue, y: Any) -> Any:
        return self._divided(x, x.like(y))[0]

    def remainder(self, x: OnnxValue, y: Any) -> Any:
        return self._divided(x, x.like(y))[1]

    def _divided(self, x: OnnxValue, y: OnnxValue) -> tuple[Any, Any]:
        """Returns the quotient, rounded towards minus infinity, and the remainder."""
        if x.dtype.kind == "f":
            left = self.g("Mod", x, y, fmod=1)
            truncated, at_zero = self.rint((x - left) / y), x / y
        else:  # the processor would trap on a divisor of 0, and may on one of -1
            safe = self.where((y == 0) | (y == -1), 1, y)
            left, at_zero = x - x // safe * safe, x.like(0)
            truncated = self.where(y == -1, 0 - x, x // safe)
        is_over = (left != 0) & ((left < 0) ^ (y < 0))
        quotient = self.where(y == 0, at_zero, self.where(is_over, truncated - 1, truncated))
        return quotient, self.where(is_over, left + y, left)

    def whole_power(self, x: OnnxValue, y: OnnxValue | int) -> OnnxValue:
        """Computes an integer power by squaring, as ONNX Runtime's `Pow` goes through floats."""
        if isinstance(y, int) and y >= 0:
            half = self.whole_power(x, y // 2) if y > 1 else x * 0 + 1
            power: OnnxValue = half * half * x if y % 2 else half * half
            return power
        exponent, square, power = x.like(y), x, x.like(1)
        for bit in range(8 * x.dtype.itemsize - 1):
            power = self.where((exponent & (1 << bit)) != 0, power * square, power)
            square = square * square
        return self.where((exponent < 0) & (self.abs(x) != 1), 0, power)
