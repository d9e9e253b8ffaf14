"""Builds float32's elementary functions from primitives. `docs/numbers.md` has their errors.

Each reduces its argument to a short range, and there uses a polynomial that is fitted on first use.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64

Term: TypeAlias = Any

_LN2 = math.log(2)
# ln 2 in two parts. The first has few bits, so a whole multiple of it is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = _LN2 - _LN2_HIGH
# Adding this to a small float32 rounds it to an integer, which then sits in the low bits.
_ROUNDER = 1.5 * 2**23
_SIGN = -(2**31)
# The first 203 bits of 2 / pi.
_TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5 >> 1
# erf(x) / x as a ratio of polynomials in x^2, by reweighted least squares.
_ERF_END = 3.9375
_ERF_ABOVE = 1.1283791, 0.19106749, 0.052821647, 0.0037901439, 0.00028475697, 2.0359341e-06
_ERF_BELOW = 1.0, 0.5026619, 0.114369184, 0.015018702, 0.0011672347, 3.7939033e-05


@functools.cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> Any:
    fitted = Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return fitted.convert(kind=Polynomial).coef.tolist()


def _fit(x: Term, function: Callable[[float], float], low: float, high: float, degree: int) -> Term:
    """A polynomial in x that follows the function from `low` to `high`."""
    return _horner(x, _coefficients(function, low, high, degree))


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    *rest, last = coefficients
    return functools.reduce(lambda total, term: total.fma(x, term), rest[::-1], x.like(last))


def _series(term: Callable[[int], float]) -> Callable[[float], float]:
    return lambda x: sum(term(power) * x**power for power in range(40))


# What is left of each function without its first terms. Series avoid the 0 / 0 in the middle.
_EXP_REST = _series(lambda n: 1 / math.factorial(n + 2))
_LOG_REST = _series(lambda n: -((-1) ** n) / (n + 2))
_ATANH_REST = _series(lambda n: 1 / (2 * n + 1))
_SIN_REST = _series(lambda n: -((-1) ** n) / math.factorial(2 * n + 3))
_COS_REST = _series(lambda n: -((-1) ** n) / math.factorial(2 * n + 2))


def _tanh_rest(square: float) -> float:
    return (math.tanh(math.sqrt(square)) / math.sqrt(square) - 1) / square


def _clamped(x: Term, low: float, high: float) -> Term:
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _with_sign_of(x: Term, magnitude: Term) -> Term:
    return (magnitude.view(INT32) | (x.view(INT32) & _SIGN)).view(FLOAT32)


def _exp_in_parts(x: Term, bias: int) -> tuple[Term, Term]:
    """Splits e^x into 2^n * e^r, and returns e^r and an integer whose low bits are n + bias."""
    biased = x.fma(1 / _LN2, _ROUNDER + bias)
    n = biased - (_ROUNDER + bias)
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    return _fit(r, _EXP_REST, -0.35, 0.35, 4).fma(r, 1.0).fma(r, 1.0), biased.view(INT32)


def exp_of_negative(x: Term) -> Term:
    """Returns e^x for x <= 0. It gives 0 below 2e-35, so later products meet no subnormal."""
    power, exponent = _exp_in_parts((x < -80.0).choose(-88.0, x), 127)
    return power * (exponent << 23).view(FLOAT32)


def exp(x: Term) -> Term:
    """Returns e^x. 2^n goes in two halves, so near-overflow and subnormal results are right."""
    x = _clamped(x, -105.0, 89.0)  # past these the result is 0 or infinity
    power, exponent = _exp_in_parts(x, 2 * 127)
    half = exponent >> 1
    return power * (half << 23).view(FLOAT32) * ((exponent - half) << 23).view(FLOAT32)


def expm1(x: Term) -> Term:
    near_zero = (x * _fit(x, _EXP_REST, -1.0, 1.0, 7)).fma(x, x)
    return (x == 0.0).choose(x, (abs(x) < 1.0).choose(near_zero, exp(x) - 1.0))


def _split(x: Term) -> tuple[Term, Term]:
    """Writes a normal number as m * 2^e with m near 1, and returns the integer e and m."""
    whole, shift = (INT32, 23) if x.dtype == FLOAT32 else (INT64, 52)
    bits = x.view(whole)
    exponent = (bits - np.array(math.sqrt(0.5), x.dtype).view(whole)) >> shift
    return exponent.to(INT32), (bits - (exponent << shift)).view(x.dtype)


def _log_of_parts(exponent: Term, mantissa: Term, correction: Term | None = None) -> Term:
    e, f = exponent.to(FLOAT32), mantissa - 1.0
    small = e * _LN2_LOW if correction is None else e.fma(_LN2_LOW, correction)
    return e.fma(_LN2_HIGH, (f * _fit(f, _LOG_REST, -0.293, 0.415, 8)).fma(f, small) + f)


def _at_the_ends(x: Term, logarithm: Term) -> Term:
    special = (x == 0.0).choose(-math.inf, (x < 0.0).choose(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).choose(logarithm, special)


def log(x: Term) -> Term:
    is_subnormal = x < 2.0**-126
    exponent, mantissa = _split(is_subnormal.choose(x * 2.0**23, x))
    return _at_the_ends(x, _log_of_parts(is_subnormal.choose(exponent - 23, exponent), mantissa))


def log1p(x: Term) -> Term:
    """The logarithm of the rounded sum, plus what the rounding lost."""
    total = x + 1.0
    logarithm = _log_of_parts(*_split(total), (x - (total - 1.0)) / total)
    return (x == 0.0).choose(x, _at_the_ends(total, logarithm))


def _wide_log2(x: Term) -> Term:
    """Returns log2(x) in float64, to about 12 digits."""
    exponent, mantissa = _split(wide := x.to(FLOAT64))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    atanh = ratio * _fit(ratio * ratio, _ATANH_REST, 0.0, 0.03, 5)
    return _at_the_ends(wide, atanh.fma(2 / _LN2, exponent.to(FLOAT64)))


def log2(x: Term) -> Term:
    return _wide_log2(x).to(FLOAT32)


def log10(x: Term) -> Term:
    return (_wide_log2(x) * math.log10(2)).to(FLOAT32)


def power(x: Term, y: Term) -> Term:
    """2^(y * log2 x), in float64, and then C's special cases."""
    exponent = _clamped(_wide_log2(abs(x)) * y.to(FLOAT64), -200.0, 200.0)
    biased = exponent + (1.5 * 2**52 + 1023)
    fraction = _fit(exponent - (biased - (1.5 * 2**52 + 1023)), math.exp2, -0.5, 0.5, 8)
    size = (fraction * (biased.view(INT64) << 52).view(FLOAT64)).to(FLOAT32)
    size = (abs(x) == 1.0).choose((y != y).choose(y, 1.0), size)
    is_whole, half = y.apply("floor") == y, y * 0.5
    result = (is_whole & (half.apply("floor") != half)).choose(_with_sign_of(x, size), size)
    result = ((x < 0.0) & (x > -math.inf) & ~is_whole).choose(math.nan, result)
    return ((x == 1.0) | (y == 0.0)).choose(1.0, result)


def tanh(x: Term) -> Term:
    size, square = abs(x), x * x
    near_zero = (square * _fit(square, _tanh_rest, 0.0, 0.4, 4)).fma(size, size)
    far = 1.0 - 2.0 / (exp(size + size) + 1.0)
    return _with_sign_of(x, (size < 0.625).choose(near_zero, far))


def erf(x: Term) -> Term:
    x = _clamped(x, -_ERF_END, _ERF_END)
    square = x * x
    return _clamped(x * _horner(square, _ERF_ABOVE) / _horner(square, _ERF_BELOW), -1.0, 1.0)


def _quarter_turns(x: Term) -> tuple[Term, Term]:
    """The whole quarter turns in an angle, modulo 4, and the angle that is left.

    2 / pi goes in pieces of 29 bits, whose products with a float32 are exact in float64.
    """
    wide = x.to(FLOAT64)
    turns = rest = wide.like(0.0)
    for piece in range(7):
        bits = (_TWO_OVER_PI >> 29 * (6 - piece)) % 2**29
        product = wide * math.ldexp(bits, -29 * (piece + 1))
        if piece < 5:  # the later products are small for any float32
            product = (product * 0.25).apply("rint").fma(-4.0, product)
            whole = (rest + product).apply("rint")
            turns, product = turns + whole, product - whole
        rest = rest + product
    return (turns.to(FLOAT32) + _ROUNDER).view(INT32), rest * (math.pi / 2)


def _sine(turns: Term, angle: Term) -> Term:
    square = angle * angle
    sine = (square * _fit(square, _SIN_REST, 0.0, 0.64, 3)).fma(angle, angle)
    cosine = square.fma(_fit(square, _COS_REST, 0.0, 0.64, 3), 1.0)
    result = ((turns & 1) == 0).choose(sine.to(FLOAT32), cosine.to(FLOAT32))
    return ((turns & 2) == 0).choose(result, -result)


def sin(x: Term) -> Term:
    return (x == 0.0).choose(x, _sine(*_quarter_turns(x)))


def cos(x: Term) -> Term:
    turns, angle = _quarter_turns(x)
    return _sine(turns + 1, angle)


FUNCTIONS: dict[str, Callable[..., Term]] = {
    function.__name__: function
    for function in (exp, expm1, log, log1p, log2, log10, power, tanh, erf, sin, cos)
}
