"""This module defines symbolic sizes: expressions over numbers that are known only at run time.

Shape rules and schedules run once, on expressions. The host function evaluates those on each call.

    >>> width = SizeGraph().symbol()
    >>> (width + 2 - 3) // 1 + 1 is width       # equal expressions are one object
    True
    >>> width * 8 >= width                      # what can be proved is a plain bool
    True

`if width > 8:` raises `Undecided`. Write a choice with `select`, and a rule's requirement with
`ensured`. Every function here also takes plain integers. Type checkers see an expression as an int.
"""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

LARGEST_SIZE = 2**48
"""The limit on a size or a product of sizes, so that kernels' index arithmetic cannot overflow."""

_WIDEST = 2**127
"""The cap on bounds, beyond any register. Without it their digits could double in each layer."""

_Terms = dict["SizeExpression", int]


class Undecided(Exception):
    """Python code needed a value that is known only when the program runs."""


class SizeGraph:
    """The interned expressions of one program, and the conditions that its shape rules require."""

    def __init__(self) -> None:
        self.demands: list[SizeExpression] = []
        self._nodes: dict[Hashable, SizeExpression] = {}
        self._numbers = itertools.count()

    def symbol(self, low: int = 0, high: int = LARGEST_SIZE) -> Any:
        """Returns a new unknown in the range from `low` to `high`."""
        return SizeExpression(self, next(self._numbers), "symbol", (), low, high)

    def node(self, operator: str, operands: tuple[Any, ...], low: int, high: int) -> Any:
        """Returns the interned expression, or a plain integer if its bounds are equal."""
        if low == high:
            return low
        if (found := self._nodes.get(key := (operator, operands))) is None:
            number = next(self._numbers)
            low, high = max(min(low, 2**64), -_WIDEST), min(max(high, -(2**64)), _WIDEST)
            found = self._nodes[key] = SizeExpression(self, number, operator, operands, low, high)
        return found


class SizeExpression:
    """A symbolic integer in the range from `low` to `high`. A condition has the range 0 to 1.

    A "sum" has a constant and (term, factor) pairs as operands. Division by 0 gives 0.
    """

    __slots__ = ("graph", "high", "low", "number", "operands", "operator")
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(
        self,
        graph: SizeGraph,
        number: int,
        operator: str,
        operands: tuple[Any, ...],
        low: int,
        high: int,
    ) -> None:
        self.graph, self.number, self.operator, self.operands = graph, number, operator, operands
        self.low, self.high = low, high

    def __add__(self, other: Any) -> Any:
        return _combined(self, _operand(other), 1)

    def __sub__(self, other: Any) -> Any:
        return _combined(self, _operand(other), -1)

    def __rsub__(self, other: Any) -> Any:
        return _combined(_operand(other), self, -1)

    def __neg__(self) -> Any:
        return _combined(0, self, -1)

    def __mul__(self, other: Any) -> Any:
        if type(other := _operand(other)) is int:
            return _combined(0, self, other)
        (first, these), (second, those) = _factors(self), _factors(other)
        return _product([*these, *those]) * (first * second)

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, _operand(other))

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(_operand(other), self)

    def __mod__(self, other: Any) -> Any:
        return _remainder(self, _operand(other))

    def __rmod__(self, other: Any) -> Any:
        return _remainder(_operand(other), self)

    def __lt__(self, other: Any) -> Any:
        return _ordered("<", self, _operand(other))

    def __le__(self, other: Any) -> Any:
        return _ordered("<=", self, _operand(other))

    def __gt__(self, other: Any) -> Any:
        return _ordered("<", _operand(other), self)

    def __ge__(self, other: Any) -> Any:
        return _ordered("<=", _operand(other), self)

    def __eq__(self, other: Any) -> Any:
        if other is None or other is self:
            return other is self
        low, high = bounds(self - (other := _operand(other)))
        if low == high or not low <= 0 <= high:
            return low == high == 0
        if (self.low, self.high) == (0, 1) and type(other) is int:
            if other:
                return self
            if self.operator in _OPPOSITES:
                first, second = self.operands
                return _condition(_OPPOSITES[self.operator], second, first)
        return _condition("==", self, other)

    def __ne__(self, other: Any) -> Any:
        return negated(self == other)

    def __and__(self, other: Any) -> Any:
        if type(other := _operand(other)) is int:
            return self if other else False
        return self if other is self else _condition("&", self, other)

    def __or__(self, other: Any) -> Any:
        if type(other := _operand(other)) is int:
            return True if other else self
        return self if other is self else _condition("|", self, other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__

    def __bool__(self) -> bool:
        if self.low <= 0 <= self.high:
            raise Undecided
        return True

    def __index__(self) -> NoReturn:
        raise Undecided

    def __repr__(self) -> str:
        return f"size{self.number}"


_OPPOSITES = {"<": "<=", "<=": "<", "==": "!=", "!=": "=="}
_BY_AGE = operator.attrgetter("number")


def is_symbolic(size: object) -> bool:
    return type(size) is SizeExpression


def bounds(size: Any) -> tuple[int, int]:
    """Returns the inclusive lower and upper bounds of a size."""
    return (size.low, size.high) if type(size) is SizeExpression else (size, size)


# Conditions.


def proven(condition: object) -> bool:
    """Whether the condition is known to hold for all sizes."""
    return type(condition) is not SizeExpression and bool(condition)


def possible(condition: object) -> bool:
    """Whether the condition may hold for some sizes."""
    return type(condition) is SizeExpression or bool(condition)


def ensured(condition: object) -> bool:
    """Requires a condition in a shape rule.

    A symbolic condition is recorded for the host function to check, and counts as true.
    """
    if type(condition) is SizeExpression:
        condition.graph.demands.append(condition)
        return True
    return bool(condition)


def negated(condition: int) -> bool:
    return condition == 0


def all_of(conditions: Iterable[bool]) -> bool:
    return functools.reduce(operator.and_, conditions, True)


def any_of(conditions: Iterable[bool]) -> bool:
    return functools.reduce(operator.or_, conditions, False)


# Choices.


def select(condition: Any, chosen: T, otherwise: T) -> T:
    """Returns `chosen if condition else otherwise`, for a condition that may be symbolic."""
    if type(condition) is not SizeExpression:
        return chosen if condition else otherwise
    pair = _operand(chosen), _operand(otherwise)
    if proven(pair[0] == pair[1]):
        return chosen
    if condition.operator == "==" and set(condition.operands) == set(pair):
        return otherwise  # where the first is chosen, the two are equal
    lows, highs = zip(*map(bounds, pair), strict=True)
    found: T = condition.graph.node("select", (condition, *pair), min(lows), max(highs))
    return found


def minimum(*sizes: int) -> int:
    return functools.reduce(functools.partial(_extreme, "min"), sizes)


def maximum(*sizes: int) -> int:
    return functools.reduce(functools.partial(_extreme, "max"), sizes)


def clipped(size: int, low: int, high: int) -> int:
    return minimum(maximum(size, low), high)


def broadcast_size(first: Any, second: Any) -> Any:
    """Returns whichever of two broadcast sizes is not 1.

    Nested broadcasts are flattened, so a long chain of residual sums keeps the same expression.
    """
    if not is_symbolic(first) or not is_symbolic(second):
        fixed, other = (second, first) if is_symbolic(first) else (first, second)
        return other if fixed == 1 else fixed
    parts = {
        part for x in (first, second) for part in (x.operands if x.operator == "broadcast" else [x])
    }
    if len(parts) == 1:
        return first
    low, high = min(first.low, second.low), max(first.high, second.high)
    return first.graph.node("broadcast", tuple(sorted(parts, key=_BY_AGE)), low, high)


# Arithmetic beyond Python's operators.


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def exact_quotient(whole: Any, part: Any) -> Any:
    """Returns `whole // part` if `part` is a factor of `whole`, or else None.

    The result is meaningless where `part` is 0 at run time.
    """
    (first, these), (second, those) = _factors(whole), _factors(part)
    rest = Counter(these)
    rest.subtract(those)
    if not second or first % second or min(rest.values(), default=0) < 0:
        return None
    return _product(list(rest.elements())) * (first // second)


def is_zero_with(size: Any, other: Any) -> bool:
    """Whether `size` can be proved to be 0 whenever `other` is."""
    return is_symbolic(other) and set(_factors(other)[1]) <= set(_factors(size)[1])


def gcd(first: int, second: int) -> int:
    """Returns the greatest common divisor of two sizes that are not negative."""
    if not is_symbolic(first) and not is_symbolic(second):
        return math.gcd(first, second)
    return opaque("gcd", first, second, 0, max(bounds(first)[1], bounds(second)[1]))


def scaled(size: int, factor: float) -> int:
    """Returns `int(size * factor)`, for a positive factor."""
    if not is_symbolic(size):
        return int(size * factor)
    low, high = (int(each * factor) for each in bounds(size))
    return opaque("scale", size, factor, low, high)


def opaque(operator: str, first: Any, second: Any, low: int, high: int) -> int:
    """Returns an expression that the host function evaluates but simplification leaves alone."""
    graph = (first if is_symbolic(first) else second).graph
    found: int = graph.node(operator, (first, second), low, high)
    return found


# The normal form: a sum of products, in which a sum that is a factor is not multiplied out.


def _operand(given: Any) -> Any:
    if type(given) in (int, SizeExpression):
        return given
    if not hasattr(given, "__index__"):
        raise Undecided
    return int(given)


def _terms(size: Any) -> tuple[int, _Terms]:
    if type(size) is not SizeExpression:
        return size, {}
    return (size.operands[0], dict(size.operands[1:])) if size.operator == "sum" else (0, {size: 1})


def _combined(first: Any, second: Any, times: int) -> Any:
    """Returns `first + second * times`."""
    (constant, terms), (other_constant, others) = _terms(first), _terms(second)
    for term, factor in others.items():
        terms[term] = terms.get(term, 0) + factor * times
    return _sum(constant + other_constant * times, terms)


def _sum(constant: int, terms: _Terms) -> Any:
    pairs = [(term, terms[term]) for term in sorted(terms, key=_BY_AGE) if terms[term]]
    if not pairs:
        return constant
    if len(pairs) == 1 and pairs[0][1] == 1 and not constant:
        return pairs[0][0]
    low = high = constant
    for term, factor in pairs:
        low += factor * (term.low if factor > 0 else term.high)
        high += factor * (term.high if factor > 0 else term.low)
    return pairs[0][0].graph.node("sum", (constant, *pairs), low, high)


def _factors(size: Any) -> tuple[int, tuple[SizeExpression, ...]]:
    if type(size) is not SizeExpression:
        return size, ()
    if size.operator == "sum":
        constant, terms = _terms(size)
        if (common := math.gcd(constant, *terms.values())) > 1:
            smaller = _sum(constant // common, {x: n // common for x, n in terms.items()})
            return common, _factors(smaller)[1]
    return 1, size.operands if size.operator == "product" else (size,)


def _product(factors: list[SizeExpression]) -> Any:
    if len(factors) < 2:
        return factors[0] if factors else 1
    low = high = 1
    for each in factors:
        corners = [x * y for x in (low, high) for y in (each.low, each.high)]
        low, high = min(corners), max(corners)
    return factors[0].graph.node("product", tuple(sorted(factors, key=_BY_AGE)), low, high)


def _split_multiples(size: Any, divisor: int) -> tuple[Any, Any]:
    """Returns (q, r) with size == q * divisor + r, where q takes every term that divides evenly."""
    constant, terms = _terms(size)
    even = {x: n // divisor for x, n in terms.items() if n % divisor == 0}
    others = {x: n for x, n in terms.items() if n % divisor}
    return _sum(constant // divisor, even), _sum(constant % divisor, others)


def _quotient(size: Any, divisor: Any) -> Any:
    if type(divisor) is int and divisor > 0:
        whole, rest = _split_multiples(size, divisor)
        low, high = (each // divisor for each in bounds(rest))
        return whole + (low if low == high else opaque("//", rest, divisor, low, high))
    (low, high), (least, _) = bounds(size), bounds(divisor)
    if least > 0 and (exact := exact_quotient(size, divisor)) is not None:
        return exact
    most = max(high, -low)
    return opaque("//", size, divisor, 0 if min(low, least) >= 0 else -most, most)


def _remainder(size: Any, divisor: Any) -> Any:
    if type(divisor) is int and divisor > 0:
        _, rest = _split_multiples(size, divisor)
        return rest if type(rest) is int else opaque("%", rest, divisor, 0, divisor - 1)
    if exact_quotient(size, divisor) is not None or proven(size == 0):
        return 0
    low, high = bounds(divisor)
    return opaque("%", size, divisor, min(low, 0), max(high, 0))


def _ordered(relation: str, smaller: Any, larger: Any) -> Any:
    low, high = bounds(larger - smaller)
    least = int(relation == "<")
    return low >= least if low >= least or high < least else _condition(relation, smaller, larger)


def _condition(operator: str, first: Any, second: Any) -> Any:
    is_swapped = type(first) is int or (type(second) is not int and second.number < first.number)
    if is_swapped and operator not in ("<", "<="):
        first, second = second, first
    return opaque(operator, first, second, 0, 1)


def _extreme(kind: str, first: Any, second: Any) -> Any:
    low, high = bounds(first - second)
    if low >= 0 or high <= 0:
        return first if (low >= 0) == (kind == "max") else second
    lows, highs = zip(bounds(first), bounds(second), strict=True)
    pick = max if kind == "max" else min
    return opaque(kind, _operand(first), _operand(second), pick(lows), pick(highs))
