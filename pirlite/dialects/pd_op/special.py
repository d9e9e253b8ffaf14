"""These ops are special functions. They have no generated code, and are computed in float64."""

import math
import statistics
from collections.abc import Callable

import numpy as np

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.op import Op
from pirlite.ir.types import expect_number
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, DType, is_half, kind_of
from pirlite.runtime.tensor_type import TensorType

_NORMAL = statistics.NormalDist()
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""The Bernoulli numbers B2, B4 and so on."""
_SERIES_START = 10
"""From this argument on, the series with `_BERNOULLI` gives digamma to float64 precision."""


def _result_dtype(dtype: DType) -> DType:
    return dtype if kind_of(dtype) == "f" else FLOAT32


def _for_each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), FLOAT64, x.size).reshape(x.shape)


class Special(Op):
    """Base of special functions of one element. Integers give float32."""

    x: Value

    def function(self, x: Array) -> Array:
        raise NotImplementedError

    def infer(self, x: TensorType) -> TensorType:
        expect_number(x)
        return x.with_dtype(_result_dtype(x.dtype))

    def reference(self, x: Array) -> Array:
        result = self.function(x.astype(FLOAT64))
        return np.asarray(
            result.astype(FLOAT32) if is_half(x.dtype) else result, _result_dtype(x.dtype)
        )

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9)}


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or a result beyond float64
        return math.inf


class Lgamma(Special, name="pd_op.lgamma"):
    """The logarithm of the magnitude of the gamma function."""

    def function(self, x: Array) -> Array:
        return _for_each(_lgamma, x)


class Digamma(Special, name="pd_op.digamma"):
    """The derivative of `lgamma`."""

    def function(self, x: Array) -> Array:
        positive = np.where(x < 0, 1 - x, x)
        far = positive + _SERIES_START
        series = sum(number / (2 * k) * far ** (-2 * k) for k, number in enumerate(_BERNOULLI, 1))
        steps = sum(1 / (positive + step) for step in range(1, _SERIES_START)) + 1 / positive
        result = np.log(far) - 0.5 / far - series - steps
        fraction = x - np.rint(x)
        reflection = np.where(fraction == 0, np.nan, np.pi / np.tan(np.pi * fraction))
        return np.asarray(result - np.where(x < 0, reflection, 0))


def _erfinv(x: float) -> float:
    size = abs(x)
    if not size < 1:
        return x * math.inf if size == 1 else math.nan
    root = -_NORMAL.inv_cdf((1 - size) / 2) / math.sqrt(2)
    if size < 0.5:  # 1 - size has lost digits, which a step of Newton's method brings back
        root += (size - math.erf(root)) * math.exp(root * root) * math.sqrt(math.pi) / 2
    return math.copysign(root, x)


class Erfinv(Special, name="pd_op.erfinv"):
    """The inverse of `erf`. It is NaN outside -1 to 1."""

    def function(self, x: Array) -> Array:
        return _for_each(_erfinv, x)
