"""These helpers recognise the arithmetic with which a model quantises and dequantises tensors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add, Cast, Clip, Divide, Multiply, Scale, Subtract
from pirlite.dialects.pd_op.functions import Round
from pirlite.ir.op import Op
from pirlite.ir.types import pad_to_rank
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, Array, DType
from pirlite.runtime.errors import PirliteError

_BYTES = np.dtype("int8"), np.dtype("uint8")
_DEEPEST = 12
"""How many ops may lie between a weight and its use."""


class Levels(NamedTuple):
    """A quantised activation: `step` times integers ("levels") in a range of 256."""

    operands: Callable[[Builder], tuple[Value, Value, Value]]
    """Builds the x, scale and zero point from which a quantised product computes the levels."""
    step: float
    keeps_nan: bool = False


class Weights(NamedTuple):
    """A quantised weight: integer levels, times a step for each output channel."""

    levels: Array
    steps: Array
    """The scale of each output channel."""


def _maker(value: Value) -> Op | None:
    """Like `maker_of`, but looks through the no-op casts that importers leave."""
    op = maker_of(value)
    return _maker(op.x) if isinstance(op, Cast) and op.x.dtype == value.dtype else op


def constant_of(value: Value, depth: int = _DEEPEST) -> Array | None:
    """Evaluates a value that depends only on constants, or returns None.

    `fold_constants` cannot run first, because it would turn quantised weights into floats.
    """
    if (known := value.constant) is not None or not depth:
        return known
    op = maker_of(value)
    if op is None or op.has_effect or op.regions or len(op.results) != 1 or not op.inputs:
        return None
    operands = []
    for x in op.inputs:
        if (operand := constant_of(x, depth - 1)) is None:
            return None
        operands.append(operand)
    try:
        return np.asarray(op.evaluate(operands)[0])
    except PirliteError:  # the op may never run; if it does, the interpreter says why
        return None


def _without_factors(value: Value, fits: Callable[[Array], bool]) -> tuple[Value, Array]:
    """Strips constant factors and divisors from a value. Returns the rest, and the total factor."""
    factor = np.ones((), FLOAT64)
    while value.dtype == FLOAT32 and isinstance(op := _maker(value), Multiply | Divide | Scale):
        if isinstance(op, Scale):
            constant = None if op.bias else np.asarray(op.scale)
        else:
            constant = constant_of(op.y) if op.x.shape == value.shape else None
        if constant is None or not fits(constant):
            break
        with np.errstate(all="ignore"):
            value, factor = op.x, factor / constant if isinstance(op, Divide) else factor * constant
    return value, factor


def _bytes_in(value: Value) -> Value | None:
    """Returns the 8-bit integer tensor that the value is an exact cast of, if there is one."""
    op = _maker(value)
    is_exact = value.dtype in (FLOAT32, FLOAT64, INT32)
    return op.x if is_exact and isinstance(op, Cast) and op.x.dtype in _BYTES else None


def _is_single(value: Value, beside: Value) -> bool:
    return set(value.shape) <= {1} and len(value.shape) <= len(beside.shape)


def levels_in(value: Value) -> Levels | None:
    """Recognises a value as a quantised activation, or returns None."""
    value, factor = _without_factors(value, lambda constant: constant.size == 1)
    step, zero = float(factor.item()), None
    if (unclipped := _unclipped(value, np.dtype("int8"))) is not None:  # Paddle's float levels
        if (steps := _unrounded(unclipped)) is None:
            return None
        return Levels(lambda b: (*_as_quotient(b, steps), b.full([], 0, "int8")), step, True)
    if isinstance(op := _maker(value), Subtract) and _is_single(op.y, op.x):
        if (zero := _bytes_in(op.y)) is None:
            return None
        value = op.x
    if (quantized := _bytes_in(value)) is None or (
        zero is not None and zero.dtype != quantized.dtype
    ):
        return None

    def operands(b: Builder) -> tuple[Value, Value, Value]:
        origin = b.full([], 0, quantized.dtype.name) if zero is None else zero.reshape(())
        if (steps := _before_quantizing(quantized, zero)) is None:
            steps = quantized.astype(FLOAT32) - origin.astype(FLOAT32)
        return *_as_quotient(b, steps), origin

    return Levels(operands, step)


def _before_quantizing(quantized: Value, zero: Value | None) -> Value | None:
    """Returns x if `quantized` is `cast(clip(round(x) + zero))`."""
    cast = _maker(quantized)
    shifted = _unclipped(cast.x, quantized.dtype) if isinstance(cast, Cast) else None
    if shifted is None or zero is None:
        return None if shifted is None else _unrounded(shifted)
    add = _maker(shifted)
    if not (isinstance(add, Add) and _is_single(add.y, add.x)):
        return None
    added = _bytes_in(add.y)
    if added is None:
        return None
    first, second = constant_of(added), constant_of(zero)
    are_equal = first is not None and second is not None and first.item() == second.item()
    return _unrounded(add.x) if added == zero or are_equal else None


def _unclipped(value: Value, dtype: DType) -> Value | None:
    op, limits = _maker(value), np.iinfo(dtype)
    is_clipped = isinstance(op, Clip) and (op.min, op.max) == (limits.min, limits.max)
    return op.inputs[0] if op and is_clipped and value.dtype == FLOAT32 else None


def _unrounded(value: Value) -> Value | None:
    op = _maker(value)
    return op.x if isinstance(op, Round) and not op.decimals else None


def _as_quotient(b: Builder, steps: Value) -> tuple[Value, Value]:
    if isinstance(op := _maker(steps), Divide) and _is_single(op.y, op.x):
        return op.x, op.y.reshape(())
    return steps, b.full([], 1, "float32")


def weights_in(value: Value, outputs: int) -> Weights | None:
    """Recognises a constant of small integers times a step for each index of axis `outputs`."""
    if not all(shape := value.shape):
        return None
    per_output = tuple(size if axis == outputs else 1 for axis, size in enumerate(shape))

    def fits(constant: Array) -> bool:
        return constant.size == 1 or pad_to_rank(constant.shape, len(shape)) == per_output

    value, factor = _without_factors(value, fits)
    if (whole := constant_of(value)) is None or not (np.abs(whole, dtype=FLOAT64) <= 255).all():
        return None
    levels = whole.astype("int8" if whole.min() >= -128 and whole.max() <= 127 else "int16")
    steps = np.broadcast_to(factor.ravel(), len(np.moveaxis(whole, outputs, 0)))
    return Weights(levels, steps) if (levels == whole).all() else None
