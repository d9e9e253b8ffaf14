"""`Polynomial` reads a few arithmetic ops as a polynomial, so the order of factors is irrelevant.

`0.5 * x * (1 + t)` and `scale(x * (t + 1), 0.5)` are both 0.5 x + 0.5 x t.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.arithmetic import Add, Divide, ElementwisePow, Multiply, Pow, Scale
from pirlite.dialects.pd_op.functions import Reciprocal, Square
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.conversions import is_minus_zero
from pirlite.passes.canonicalize.rules import is_wide_float, maker_of, number_in
from pirlite.runtime.dtypes import FLOAT32

_DEEPEST, _MOST_TERMS = 6, 3

Monomial: TypeAlias = tuple[tuple[Value, bool], ...]
"""A product of values, each paired with whether it is a divisor."""
Terms: TypeAlias = dict[Monomial, float]


def monomial(*factors: Value, divisor: Value | None = None) -> Monomial:
    """Returns the product of the factors, over `divisor` if given, in canonical order."""
    return _sorted([(x, False) for x in factors] + ([] if divisor is None else [(divisor, True)]))


def _sorted(factors: list[tuple[Value, bool]]) -> Monomial:
    return tuple(sorted(factors, key=lambda factor: (hash(factor[0]), factor[1])))


class Polynomial:
    """The polynomial that computes a value, as a coefficient for each monomial.

    Its variables are the values that do not come from arithmetic, or that other ops read too.
    """

    def __init__(self, value: Value, *, is_shared_too: bool = True) -> None:
        """Without `is_shared_too`, even `value` itself is a variable if it has several uses."""
        self.value = value
        self._unsigned: list[set[Value]] = []
        """The variables of each part to which a `scale` adds 0.0, which turns -0.0 into 0.0."""
        is_read = is_wide_float(value) and (is_shared_too or value.has_one_use)
        self.terms = self._of_op(value, 0) if is_read else _variable(value)

    @property
    def variables(self) -> list[Value]:
        return list(dict.fromkeys(value for term in self.terms for value, _ in term))

    def equals(self, wanted: Terms) -> bool:
        """Whether the terms are `wanted`, up to the rounding of constants written in decimal."""
        tolerance = 4e-7 if self.value.dtype == FLOAT32 else 1e-15
        return self.terms.keys() == wanted.keys() and all(
            math.isclose(self.terms[term], number, rel_tol=tolerance)
            for term, number in wanted.items()
        )

    def as_multiple(self) -> tuple[Value, float] | None:
        """Returns (x, c) if the polynomial is just c * x, and otherwise None."""
        match list(self.terms.items()):
            case [(((x, False),), number)] if len(x.shape) == len(self.value.shape):
                return x, number
        return None

    def rebuilt(self, b: Builder, x: Value, layer: Callable[[Value], Value]) -> Value | None:
        """Builds `layer(x)` to replace a polynomial that is x times a function of x.

        A `scale` is added where it is needed to keep the signs of zeros.
        """
        if len(x.shape) != len(self.value.shape):  # a constant has added axes
            return None
        if any(x in part and len(part) > 1 for part in self._unsigned):
            return b.scale(layer(x))
        return layer(b.scale(x) if self.changes_zeros_of(x) else x)

    def changes_zeros_of(self, x: Value) -> bool:
        """Whether the original ops add 0.0 to a part that holds x, turning -0.0 into 0.0."""
        return any(x in part for part in self._unsigned)

    def _of(self, value: Value, depth: int) -> Terms:
        if (number := number_in(value)) is not None:
            return {(): number}
        is_private = value.has_one_use and depth < _DEEPEST
        return self._of_op(value, depth + 1) if is_private else _variable(value)

    def _of_op(self, value: Value, depth: int) -> Terms:
        terms: Terms | None = None
        match op := maker_of(value):
            case Add():
                terms = _sum(self._of(op.x, depth), self._of(op.y, depth))
            case Multiply():
                terms = _product(self._of(op.x, depth), self._of(op.y, depth))
            case Divide():
                terms = _product(self._of(op.x, depth), _inverse(op.y))
            case Reciprocal():
                terms = _inverse(op.x)
            case Scale():
                terms = self._scaled(op, self._of(op.x, depth))
            case Square() | Pow() | ElementwisePow():
                exponent = exponent_of(op)
                terms = {monomial(*[op.x] * int(exponent)): 1.0} if exponent in (2, 3) else None
        return terms or _variable(value)

    def _scaled(self, op: Scale, x: Terms) -> Terms | None:
        if op.bias == 0:
            if not is_minus_zero(op.bias):
                self._unsigned.append({value for term in x for value, _ in term})
            return _product(x, {(): op.scale})
        bias = op.bias if op.bias_after_scale else op.bias * op.scale
        return _sum(_product(x, {(): op.scale}), {(): bias})


def exponent_of(op: Square | Pow | ElementwisePow) -> float:
    """Returns the op's exponent, or NaN if it is not a constant."""
    exponent = number_in(op.y) if isinstance(op, ElementwisePow) else getattr(op, "y", 2)
    return math.nan if exponent is None else exponent


def _variable(value: Value) -> Terms:
    return {monomial(value): 1.0}


def _inverse(value: Value) -> Terms:
    number = number_in(value)
    return {(): 1 / number} if number else {monomial(divisor=value): 1.0}


def _sum(first: Terms | None, second: Terms | None) -> Terms | None:
    """Adds two polynomials. Returns None for too many terms, or for like terms.

    Like terms might cancel in the polynomial, where an infinity would not cancel at run time.
    """
    if first is None or second is None or not first.keys().isdisjoint(second):
        return None
    return first | second if len(first) + len(second) <= _MOST_TERMS else None


def _product(first: Terms, second: Terms) -> Terms | None:
    if min(len(first), len(second)) > 1:
        return None
    return {_sorted([*a, *b]): x * y for a, x in first.items() for b, y in second.items()}
