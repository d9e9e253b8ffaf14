"""The matcher tests a pattern against ops, and records why a match failed."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pirlite.dialects.builtin import Combine, Split
from pirlite.ir.attributes import exact
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.passes.patterns import (
    Alternatives,
    CallPattern,
    Fixed,
    Pattern,
    PatternVariable,
    Roots,
    calls_at,
    parse_pattern,
)
from pirlite.passes.pieces import ANYTHING
from pirlite.runtime.dtypes import converted, kind_of
from pirlite.runtime.errors import expect

Bindings: TypeAlias = dict[str, Any]
_Goal: TypeAlias = tuple[Pattern, Any, Op, str]
"""A pattern, the item that it must match, and the op and the field that hold the item."""

_COMMUTING = {
    *("add", "multiply", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
}
"""`maximum` and `minimum` are left out: their operand order decides between 0.0 and -0.0."""


class Match(NamedTuple):
    """One match of a pattern: the root ops, and what the pattern's variables are bound to."""

    ops: list[Op]
    """The matched op for each root of the pattern."""
    bound: Bindings
    """The variables' values. A variable that occurs only in an unmatched alternative is None."""


def find(
    program: Program, pattern: str, *, pieces: Mapping[str, str] | None = None
) -> list[SimpleNamespace]:
    """List the matches of a pattern in a program, without changing anything.

    Args:
        program: The program to search, including the blocks of `if` and `while`.
        pattern: The builder calls that would have made the ops, such as "relu(x @ w + bias)".
        pieces: Named sub-patterns, as for `rewrite`.

    Returns:
        An object for each match, in program order. Its attributes are the matched `op` and the
        pattern's variables. For a pattern with several roots, `op` is the first root, and each
        set of ops is listed once.

    Raises:
        PirliteError: If the pattern is malformed, or names an unknown op or attribute.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.exp(b.data("x", [2]))), "y")
        >>> [(found.op.name, found.x.shape) for found in pl.find(b.program, "relu(exp(x))")]
        [('pd_op.relu', (2,))]
    """
    expect(isinstance(program, Program), "a Program", type(program).__name__)
    expect(isinstance(pattern, str), "a pattern such as 'relu(x)'", repr(pattern))
    roots, found = parse_pattern(pattern, pieces), dict[frozenset[Op], SimpleNamespace]()
    for op in program.walk():
        for ops, bound in itertools.islice(Matcher(roots).matches(op), 1):
            found.setdefault(frozenset(ops), SimpleNamespace(op=op, **bound))
    return list(found.values())


class Matcher:
    """Matches one parsed pattern by backtracking."""

    def __init__(self, roots: Roots) -> None:
        self.roots, self.reason = roots, ""
        """Why the attempt that got furthest failed."""
        self._furthest = (-1, -1)
        """How many roots had matched in that attempt, and how many steps of the next."""

    def matches(self, op: Op) -> Iterator[Match]:
        """Yields each way in which the pattern matches, with `op` as its first root."""
        for ops, bound in self._extended(Match([], {}), [op]):
            yield Match(ops, {name: bound.get(name) for name in self.roots.variables})

    def _extended(self, partial: Match, candidates: Iterable[Op]) -> Iterator[Match]:
        count = len(partial.ops)
        root, *rest = self.roots.patterns[count:]
        for op, (call, names) in itertools.product(candidates, calls_at(root)):
            if call is None or op.name not in call.forms:
                continue
            result = next(iter(op.outputs), None)
            naming: list[_Goal] = [(PatternVariable(x), result, op, "the result") for x in names]
            for goals in _goals_of(call, op):
                for bound in self._solve(naming + goals, partial.bound, (count, 0)):
                    found = Match([*partial.ops, op], bound)
                    if rest:
                        self._note((count + 1, -1), f"no other op matches root {count + 2}")
                        yield from self._extended(found, _candidates(rest[0], found))
                    else:
                        yield found

    def _note(self, progress: tuple[int, int], reason: str) -> None:
        if progress > self._furthest:
            self._furthest, self.reason = progress, reason

    def _solve(
        self, goals: Sequence[_Goal], bound: Bindings, progress: tuple[int, int]
    ) -> Iterator[Bindings]:
        if not goals:
            yield bound
            return
        (pattern, found, op, field), *rest = goals
        if (complaint := _complaint(pattern, found, op, bound)) is not None:
            self._note(progress, f"{field} of {_short(op.name)} {complaint}")
            return
        ways: Sequence[list[_Goal]] = [[]]
        match pattern:
            case PatternVariable(name, inner):
                bound = bound if name == ANYTHING else bound | {name: found}
                ways = [[] if inner is None else [(inner, found, op, field)]]
            case Alternatives(options):
                ways = [[(option, found, op, field)] for option in options]
            case CallPattern():
                ways = _goals_of(pattern, _maker_of(found)[0])
            case tuple():
                pairs = enumerate(zip(pattern, _items(found), strict=True))
                ways = [[(part, item, op, f"{field}[{at}]") for at, (part, item) in pairs]]
        for first in ways:
            yield from self._solve(first + rest, bound, (progress[0], progress[1] + 1))


def _candidates(root: Pattern, partial: Match) -> list[Op]:
    """Returns, in order, the ops of the block that may match the next root of a partial match."""
    block = partial.ops[0].parent
    assert block
    values = {name: x for name, x in partial.bound.items() if isinstance(x, Value)}
    if (distance := _distance(root, values.keys())) == math.inf or not distance:
        return [op for op in ops_of(block) if op not in partial.ops]
    near, frontier = set[Op](), list(values.values())
    for _ in range(int(distance)):
        users = {user for value in frontier for user in value.users} - near
        near, frontier = near | users, [value for user in users for value in user.outputs]
    names = {name for call, _ in calls_at(root) if call for name in call.forms}
    near = {op for op in near if op.name in names}.difference(partial.ops)
    return [op for op in ops_of(block) if op in near] if near else []


def _distance(pattern: Pattern, names: Collection[str]) -> float:
    """Bounds the number of ops between the pattern's result and the nearest variable in `names`."""
    match pattern:
        case PatternVariable(name, inner):
            return 0 if name in names else math.inf if inner is None else _distance(inner, names)
        case Alternatives(options):
            return max(_distance(option, names) for option in options)
        case CallPattern(forms):
            return 1 + max(_distance(tuple(fields.values()), names) for fields in forms.values())
        case tuple():  # a list is packed by an op, and the results of a call may be unpacked by one
            return 1 + min((_distance(part, names) for part in pattern), default=math.inf)
    return math.inf


def _goals_of(call: CallPattern, op: Op) -> list[list[_Goal]]:
    """Returns the goals for the op's fields: one list, and a swapped one if the op commutes."""
    fields = op.fields_with(op.inputs)
    sources = [{}, {"x": "y", "y": "x"}] if _short(op.name) in _COMMUTING else [{}]
    return [
        [
            (pattern, fields[source.get(name, name)], op, source.get(name, name))
            for name, pattern in call.forms[op.name].items()
        ]
        for source in sources
    ]


def _complaint(pattern: Pattern, found: Any, op: Op, bound: Bindings) -> str | None:
    """Says why `found` cannot match the pattern's outermost node, or returns None if it can."""
    match pattern:
        case PatternVariable(name) if name in bound and _key(bound[name]) != _key(found):
            return f"is not the same as the other {name}"
        case Fixed(wanted) if not _is_equal(found, wanted, op):
            return f"is {_described(found)}, not {_described(wanted)}"
        case tuple() if len(_items(found)) != len(pattern):
            return f"is not a list of {len(pattern)}"
        case CallPattern(forms, result):
            has_maker = isinstance(found, Value) and found.producer
            if not has_maker or _maker_of(found)[0].name not in forms:
                return f"is {_described(found)}, not from {' or '.join(map(_short, forms))}"
            producer, position = _maker_of(found)
            count = len(producer.results)
            is_possible = (result or 0) < count or producer is not found.producer
            expect(is_possible, f"one of the {count} results of {producer.name}", f"[{result}]")
            if position != (result or 0):
                return f"is result {position} of {_short(producer.name)}, not {result or 0}"
    return None


def _key(item: Any) -> object:
    return item.ssa if isinstance(item, Value) else exact(item)


def _maker_of(value: Value) -> tuple[Op, int]:
    """Returns the value's defining op, and which of its results the value is.

    The `split` that unpacks an op's vector result is looked through, as in the builder.
    """
    op = value.producer
    assert op
    inner = op.vector.producer if isinstance(op, Split) else None
    is_unpacked = inner and len(inner.results) == 1 and not isinstance(inner, Combine)
    return inner if inner and is_unpacked else op, op.outputs.index(value)


def _items(found: Any) -> Sequence[Value]:
    if isinstance(found, Value):
        return found.producer.values if isinstance(found.producer, Combine) else ()
    return found or ()


def _is_equal(found: Any, wanted: Any, op: Op) -> bool:
    """Whether an attribute or operand equals a literal in the pattern. 0.0 is not -0.0.

    A number matches a constant of one element, unless broadcasting that constant adds axes.
    """
    if not isinstance(found, Value):
        return exact(found) == exact(wanted)
    constant = found.constant
    if constant is None or constant.size != 1 or not isinstance(wanted, int | float):
        return False
    ranks = [getattr(value.type, "rank", 0) for value in op.inputs if value != found]
    if constant.ndim > max(ranks, default=constant.ndim):
        return False
    if kind_of(constant.dtype) != "f":
        return bool(constant.item() == wanted)
    return constant.tobytes() == converted(wanted, constant.dtype).tobytes()


def _described(item: Any) -> str:
    if not isinstance(item, Value):
        return "absent" if item is None else repr(list(item) if isinstance(item, tuple) else item)
    if item.constant is not None and item.constant.size == 1:
        return f"the constant {np.array2string(item.constant)}"
    return f"from {_short(item.producer.name)}" if item.producer else "a loop value"


def _short(name: str) -> str:
    return name.removeprefix("pd_op.")
