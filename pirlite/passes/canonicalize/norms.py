"""These rules recognise RMS norm over the last axis, and layer norm: that of a centred row."""

import itertools

from pirlite.builder.builder import Builder
from pirlite.dialects.composites import RmsNorm
from pirlite.dialects.pd_op.arithmetic import Add, Divide, ElementwisePow, Multiply, Pow, Subtract
from pirlite.dialects.pd_op.functions import Rsqrt, Sqrt
from pirlite.dialects.pd_op.normalization import LayerNorm
from pirlite.dialects.pd_op.reductions import Mean, Sum
from pirlite.ir.attributes import to_float32
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.polynomials import Polynomial, exponent_of, monomial
from pirlite.passes.canonicalize.rules import Rules, is_wide_float, maker_of
from pirlite.runtime.dtypes import FLOAT32


def recognise_norm(op: Multiply | Divide, b: Builder) -> Value | None:
    """Recognises x divided by its root mean square, optionally times a vector of gains."""
    whole = Polynomial(op.result)
    if list(whole.terms.values()) != [1] or len(factors := next(iter(whole.terms))) not in (2, 3):
        return None
    for (x, divides), root, *rest in itertools.permutations(factors):
        gains = [value for value, is_divisor in rest if not is_divisor and _fits_a_row(value, x)]
        epsilon = None if divides or len(gains) < len(rest) else _epsilon_under(*root, x)
        if epsilon is not None and not whole.changes_zeros_of(x):
            return _norm(b, x, epsilon, *gains) if len(x.shape) == len(op.result.shape) else None
    return None


def _norm(b: Builder, x: Value, epsilon: float, gains: Value | None = None) -> Value:
    op = maker_of(x)
    is_held = x.dtype == FLOAT32 or to_float32(epsilon) == epsilon  # `layer_norm` keeps a float32
    if is_held and isinstance(op, Subtract) and _averaged(Polynomial(op.y)) is op.x:
        return b.layer_norm(op.x, gains, epsilon=epsilon)
    return b.rms_norm(x, gains, epsilon)


def _epsilon_under(root: Value, is_divisor: bool, x: Value) -> float | None:
    """Returns epsilon, if the factor `root` amounts to 1 / sqrt(mean(x * x) + epsilon)."""
    match op := maker_of(root):
        case Sqrt() | Rsqrt():
            exponent = 0.5 if isinstance(op, Sqrt) else -0.5
        case Pow() | ElementwisePow():
            exponent = exponent_of(op)
        case _:
            return None
    if exponent != (0.5 if is_divisor else -0.5):
        return None
    variance = Polynomial(op.x)
    epsilon = variance.terms.pop(monomial(), 0.0)
    squares = _averaged(variance)
    is_found = squares is not None and Polynomial(squares).equals({monomial(x, x): 1})
    return epsilon if is_found else None


def _averaged(mean: Polynomial) -> Value | None:
    """Returns x, if the polynomial is the mean of x over its last axis, with that axis kept."""
    column, _ = mean.as_multiple() or (mean.value, 1.0)
    if not isinstance(op := maker_of(column), Mean | Sum) or not op.keepdim:
        return None
    shape = op.x.shape
    if op.axes(len(shape)) != (len(shape) - 1,) or op.x.dtype != column.dtype:
        return None
    count = shape[-1] if isinstance(op, Sum) else 1
    return op.x if count and mean.equals({monomial(column): 1 / count}) else None


def absorb_gain_or_bias(op: Multiply | Add, b: Builder) -> Value | None:
    for normed, vector in ((op.x, op.y), (op.y, op.x)):
        norm = maker_of(normed)
        if not (isinstance(norm, LayerNorm | RmsNorm) and normed.has_one_use):
            continue
        if not (is_wide_float(normed) and _fits_a_row(vector, normed)):
            continue
        if isinstance(norm, RmsNorm):
            if isinstance(op, Multiply) and norm.scale is None:
                return b.rms_norm(norm.x, vector, norm.epsilon)
        elif norm.begin_norm_axis in (-1, len(normed.shape) - 1) and norm.bias is None:
            if isinstance(op, Add):
                return b.layer_norm(norm.x, norm.scale, vector, norm.epsilon)
            if norm.scale is None:
                return b.layer_norm(norm.x, vector, None, norm.epsilon)
    return None


def _fits_a_row(vector: Value, x: Value) -> bool:
    return len(vector.shape) == 1 and vector.shape == x.shape[-1:] != (None,)


RULES: Rules = [(Multiply | Divide, recognise_norm), (Multiply | Add, absorb_gain_or_bias)]
