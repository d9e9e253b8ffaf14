"""Ops that have a scalar formula, and NumPy's way of running one."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from pirlite.ir.op import Op
from pirlite.runtime.dtypes import Array, converted

Element: TypeAlias = Any
"""An array, or a term that is being traced. It has Python's arithmetic and comparisons."""
Math: TypeAlias = Any
"""NumPy's elementwise functions, `erf` and `cast`. `formulas.TracedMath` has some of them."""


class Fusible(Op):
    """Its formula can be traced, and so become part of a generated kernel."""

    REDUCES_ROWS: ClassVar[bool] = False
    """Its formula takes in the whole last axis of its first operand."""
    GIVES_ONE_PER_ROW: ClassVar[bool] = False

    def traced(self, m: Math, operands: Sequence[Element]) -> Element | None:
        """The result, not yet rounded to its dtype. None if its attributes have no formula."""
        raise NotImplementedError


def clamp(m: Math, x: Element, low: Any, high: Any) -> Element:
    """A comparison with NaN is false, so NaN survives."""
    x = m.where(x < low, low, x)
    return m.where(x > high, high, x)


class _NumpyMath:
    def __init__(self) -> None:
        vars(self).update({x: f for x, f in vars(np).items() if not hasattr(self, x)})

    cast = staticmethod(converted)

    def erf(self, x: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)

    def power(self, x: Any, y: Any) -> Array:
        """NumPy's own takes short cuts for some constant exponents, which change special cases."""
        dtype = np.result_type(x, y)
        return np.asarray(np.float_power(np.asarray(x, dtype), np.asarray(y, dtype)), dtype)


NUMPY_MATH = _NumpyMath()
