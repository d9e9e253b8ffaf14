"""These rules recognise GELU and SiLU, whatever the order of their factors."""

import functools
import math

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.activations import Sigmoid
from pirlite.dialects.pd_op.arithmetic import Divide, Multiply, Scale
from pirlite.dialects.pd_op.functions import Erf, Exp, Tanh
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.polynomials import Polynomial, monomial
from pirlite.passes.canonicalize.rules import Rules, maker_of

_TANH_SLOPE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def recognise_activation(op: Multiply | Divide | Scale, b: Builder) -> Value | None:
    whole = Polynomial(op.result)
    if len(variables := whole.variables) != 2:
        return None
    for x, gate in (variables, variables[::-1]):
        if _is_silu(whole, x, gate):
            return whole.rebuilt(b, x, b.silu)
        if _is_gelu(whole, x, gate):
            is_approximate = isinstance(gate.producer, Tanh)
            return whole.rebuilt(b, x, functools.partial(b.gelu, approximate=is_approximate))
    return None


def _is_gelu(whole: Polynomial, x: Value, gate: Value) -> bool:
    """Whether `whole` is 0.5 x (1 + erf(x / sqrt(2))), or its approximation with tanh."""
    op, halves = maker_of(gate), {monomial(x): 0.5, monomial(x, gate): 0.5}
    if not isinstance(op, Erf | Tanh) or not whole.equals(halves):
        return False
    cubic = {monomial(x): _TANH_SLOPE, monomial(x, x, x): _TANH_SLOPE * _TANH_CUBIC}
    return Polynomial(op.x).equals(cubic if isinstance(op, Tanh) else {monomial(x): math.sqrt(0.5)})


def _is_silu(whole: Polynomial, x: Value, gate: Value) -> bool:
    """Whether `whole` is x sigmoid(x), or x / (1 + exp(-x))."""
    if isinstance(op := maker_of(gate), Sigmoid):
        return op.x is x and whole.equals({monomial(x, gate): 1})
    if not whole.equals({monomial(x, divisor=gate): 1}):
        return False
    divisor = Polynomial(gate)
    return any(
        isinstance(op := maker_of(power), Exp)
        and divisor.equals({monomial(): 1, monomial(power): 1})
        and Polynomial(op.x).equals({monomial(x): -1})
        for power in divisor.variables
    )


RULES: Rules = [(Multiply | Divide | Scale, recognise_activation)]
