"""This module defines the interface of ops with a scalar formula, and runs formulas on NumPy."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from pirlite.ir.op import Op
from pirlite.runtime.dtypes import Array, converted

Element: TypeAlias = Any
"""An array, or a symbolic term during tracing. Supports Python's arithmetic and comparisons."""
Math: TypeAlias = Any
"""The namespace `m` of a formula: NumPy's elementwise functions, `erf` and `cast`.

During tracing it is a `formulas.TracedMath`, which has a subset of them.
"""


class Fusible(Op):
    """Base of ops whose formula can be traced, and so become part of a generated kernel."""

    REDUCES_ROWS: ClassVar[bool] = False
    """Whether the formula reduces over the whole last axis of the first operand."""
    GIVES_ONE_PER_ROW: ClassVar[bool] = False
    """Whether the result has one element for each row, as a sum has and a softmax has not."""

    def traced(self, m: Math, operands: Sequence[Element]) -> Element | None:
        """Returns the formula's result, not yet rounded to the result's dtype.

        Returns None if the op has no formula for its attributes.
        """
        raise NotImplementedError


def clamp(m: Math, x: Element, low: Any, high: Any) -> Element:
    """Limits x to the range from `low` to `high`. NaN stays NaN, since it compares as false."""
    x = m.where(x < low, low, x)
    return m.where(x > high, high, x)


class _NumpyMath:
    def __init__(self) -> None:
        vars(self).update({x: f for x, f in vars(np).items() if not hasattr(self, x)})

    cast = staticmethod(converted)

    def erf(self, x: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)

    def power(self, x: Any, y: Any) -> Array:
        """Returns x ** y without `np.power`, whose fast paths change some special cases."""
        dtype = np.result_type(x, y)
        return np.asarray(np.float_power(np.asarray(x, dtype), np.asarray(y, dtype)), dtype)


NUMPY_MATH = _NumpyMath()
