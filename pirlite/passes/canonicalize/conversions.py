"""These rules simplify casts and scales. Each keeps every bit of the result, even a zero's sign."""

import math

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.composites import Attention
from pirlite.dialects.pd_op.activations import Dropout, Relu, Sigmoid
from pirlite.dialects.pd_op.arithmetic import Cast, Divide, Multiply, Scale
from pirlite.dialects.pd_op.convolution import Convolution
from pirlite.dialects.pd_op.functions import Abs, Exp, Square
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.normalization import AlongAnAxis, Softmax
from pirlite.ir.op import Op
from pirlite.ir.types import covers
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import Rules, is_wide_float, maker_of, number_in
from pirlite.runtime.dtypes import BOOL, DType, converted, kind_of

_NEVER_NEGATIVE = Relu, Sigmoid, Exp, Abs, Square, Softmax
_BLIND_TO_THE_SIGN_OF_ZERO = *_NEVER_NEGATIVE, AlongAnAxis, Matmul, Convolution, Attention


def collapse_casts(op: Cast, b: Builder) -> Value | None:
    x, dtype = op.x, op.result.dtype
    if x.dtype == dtype:
        return x
    if not isinstance(inner := maker_of(x), Cast) or not _holds_all_of(x.dtype, inner.x.dtype):
        return None
    if inner.x.dtype == dtype:
        return inner.x
    # To a narrow dtype, a float saturates or rounds twice where an integer does not.
    is_alike = (kind_of(inner.x.dtype) == "f") == (kind_of(x.dtype) == "f")
    return b.cast(inner.x, dtype.name) if is_alike or is_wide_float(op.result) else None


def _holds_all_of(wide: DType, narrow: DType) -> bool:
    if narrow == BOOL or (kind_of(wide) != "f" and kind_of(narrow) != "f"):
        return bool(np.can_cast(narrow, wide))
    return kind_of(wide) == "f" and wide.itemsize > max(narrow.itemsize, 2)


def drop_times_one(op: Multiply | Divide, b: Builder) -> Value | None:
    for x, factor in [(op.x, op.y), (op.y, op.x)][: 1 + isinstance(op, Multiply)]:
        if number_in(factor) == 1 and covers(op.result.type, x.type):
            return x
    return None


def drop_dropout(op: Dropout, b: Builder) -> Value | None:
    """Drops a dropout that is the identity, unless `p` is computed and so still needs checking."""
    return op.x if op.mode == "upscale_in_train" and not op.late_arguments else None


def drop_unit_scale(op: Scale, b: Builder) -> Value | None:
    """Drops `x * 1 + 0`.

    Adding 0.0 turns -0.0 into 0.0, so on floats the op goes only where that cannot be observed.
    """
    if op.late_arguments or op.scale != 1 or op.bias != 0:
        return None
    if kind_of(op.x.dtype) != "f" or is_minus_zero(op.bias):
        return op.x
    source = maker_of(op.x)
    has_none = isinstance(source, _NEVER_NEGATIVE) or _adds_a_bias(source)
    return op.x if has_none or all(map(_is_blind_to_the_sign, op.result.users)) else None


def is_minus_zero(number: float) -> bool:
    return number == 0 and math.copysign(1, number) < 0


def _adds_a_bias(op: Op | None) -> bool:
    """Whether the op is a scale whose bias makes the result the same for ±0.0, and never -0.0."""
    if not (isinstance(op, Scale) and op.bias_after_scale and is_wide_float(op.x)):
        return False
    return not op.late_arguments and not is_minus_zero(converted(op.bias, op.x.dtype).item())


def _is_blind_to_the_sign(op: Op) -> bool:
    return op.is_built_in and (isinstance(op, _BLIND_TO_THE_SIGN_OF_ZERO) or _adds_a_bias(op))


def collapse_scales(op: Scale, b: Builder) -> Value | None:
    inner = maker_of(op.x)
    if op.late_arguments or not isinstance(inner, Scale):
        return None
    if kind_of(op.x.dtype) != "f":
        return _collapse_integer_scales(inner, op, b)
    if not (_adds_a_bias(op) and inner.bias_after_scale and inner.bias == 0):
        return None
    first, second = (converted(x.scale, op.x.dtype).item() for x in (inner, op))
    # A power of two is exact, and where it overflows the whole product does too.
    doubles = abs(math.frexp(first)[0]) == 0.5 and min(abs(first), abs(second)) >= 1
    is_exact = (doubles or second == 1) and np.isfinite(converted(first * second, op.x.dtype))
    return b.scale(inner.x, first * second, op.bias) if is_exact else None


def _collapse_integer_scales(first: Scale, second: Scale, b: Builder) -> Value | None:
    """Merges two integer scales. Integers wrap, so ordinary algebra holds exactly."""
    scale, bias = 1, 0
    for op in (first, second):
        if not max(abs(op.scale), abs(op.bias)) < 2**30:
            return None
        factor, term = int(op.scale), int(op.bias)
        scale, bias = scale * factor, bias * factor + term * (1 if op.bias_after_scale else factor)
    return b.scale(first.x, scale, bias) if max(abs(scale), abs(bias)) < 2**24 else None


RULES: Rules = [
    (Cast, collapse_casts),
    (Multiply | Divide, drop_times_one),
    (Dropout, drop_dropout),
    (Scale, drop_unit_scale),
    (Scale, collapse_scales),
]
