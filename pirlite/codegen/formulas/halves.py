"""Converts float16 and bfloat16 with integer operations, so no target needs these types."""

from pirlite.codegen.formulas.elementary import Term
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_bfloat16

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_EXPONENT_GAP = 127 - 15


def from_bits(stored: Term, dtype: DType) -> Term:
    """The float32 that an int16 stands for."""
    bits = stored.to(INT32)
    if is_bfloat16(dtype):
        return (bits << 16).view(FLOAT32)
    magnitude = (((bits & 0x7FFF) << 13).view(FLOAT32) * 2.0**_EXPONENT_GAP).view(INT32)
    magnitude = ((bits & 0x7C00) == 0x7C00).choose(magnitude | _INFINITY, magnitude)
    return (magnitude | (bits & ~_MAGNITUDE)).view(FLOAT32)


def to_bits(x: Term, dtype: DType) -> Term:
    """The int16 of the nearest 16-bit float. A tie goes to the even one."""
    is_exact = x.dtype == FLOAT32 or x.dtype.itemsize < 4
    x = x.to(FLOAT32) if is_exact else _to_odd_float32(_to_odd_float64(x))
    bits = x.view(INT32)
    if is_bfloat16(dtype):
        return (x != x).choose((bits >> 16) | 0x40, _rounded_off(bits, 16)).to("int16")
    size = abs(x)
    normal = _rounded_off((bits & _MAGNITUDE) - (_EXPONENT_GAP << 23), 13)
    # Adding 0.5 rounds a small number to the steps of float16, and leaves them in the low bits.
    subnormal = (size + 0.5).view(INT32) & 0xFFFF
    magnitude = (size < 2.0**-14).choose(subnormal, (size >= 2.0**16).choose(0x7C00, normal))
    return ((x != x).choose(0x7E00, magnitude) | ((bits >> 16) & 0x8000)).to("int16")


def _rounded_off(bits: Term, count: int) -> Term:
    rounded: Term = bits + (2 ** (count - 1) - 1) + ((bits >> count) & 1)
    return rounded >> count


def _to_odd_float64(x: Term) -> Term:
    """Converts with round-to-odd, so that a second rounding gives the same as a single one.

    Round-to-odd truncates, and sets the last bit if any bit was lost.
    """
    if x.dtype == INT64:
        odd = (x & ~0x7FF) | (((x & 0x7FF) != 0).to(INT64) << 11)
        x = ((x > 2**53) | (x < -(2**53))).choose(odd, x)
    return x.to(FLOAT64)


def _to_odd_float32(x: Term) -> Term:
    near = x.to(FLOAT32)
    back = near.to(FLOAT64)
    truncated = near.view(INT32) - (abs(back) > abs(x)).to(INT32)
    odd: Term = truncated | (back != x).to(INT32)
    return odd.view(FLOAT32)
