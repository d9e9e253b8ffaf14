"""What a scalar formula is written against, and NumPy's way of running one."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError

Element: TypeAlias = Any
"""An array or a vector register. It has + - * / and comparisons, which have & and |."""
Math: TypeAlias = Any
"""NumPy's elementwise functions, and `erf`."""

GENERATED_FUNCTIONS = ("where", "exp", "sqrt")
"""A formula that calls any other runs on NumPy."""


def clamp(m: Math, x: Element, low: float, high: float) -> Element:
    """A comparison with NaN is false, so NaN survives."""
    x = m.where(x < low, low, x)
    return m.where(x > high, high, x)


class _NumpyMath:
    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def erf(self, x: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


NUMPY_MATH = _NumpyMath()


class _Condition:
    """With `_Register` and `_RegisterMath`: offers what generated code does, and does nothing."""

    def _combine(self, other: object) -> "_Condition":
        return self if isinstance(other, _Condition) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError

    __and__ = __or__ = _combine


class _Register:
    __array_ufunc__ = None

    def _compute(self, other: object = 0.0) -> "_Register":
        return self if type(other) in (_Register, int, float) else NotImplemented

    def _compare(self, other: object) -> Any:
        return _Condition() if self._compute(other) is self else NotImplemented

    __add__ = __sub__ = __mul__ = __truediv__ = __neg__ = _compute
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _compute
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _compare
    __bool__ = _Condition.__bool__


class _RegisterMath:
    def __getattr__(self, name: str) -> Callable[..., _Register]:
        def call(first: object, *rest: Any) -> Any:
            wanted = _Condition if name == "where" else _Register
            if name not in GENERATED_FUNCTIONS or not isinstance(first, wanted):
                raise TypeError
            return sum(rest, _Register())

        return call


def runs_on_registers(formula: Callable[..., Element], operand_count: int) -> bool:
    try:
        return isinstance(formula(_RegisterMath(), *[_Register()] * operand_count), _Register)
    except (TypeError, AttributeError, PirliteError):
        return False
