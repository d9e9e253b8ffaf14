"""This module imports ONNX's `If`.

A pirlite value has one static rank, so branches whose results differ in rank go through `Fork`.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pirlite.builder.stand_ins import stand_in
from pirlite.dialects.rank_guesses import Choose
from pirlite.formats.onnx.importers.sequences import Listed, Packed, packed
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect

_Branch = Callable[[], list[Any]]

_MOST_REPEATED_NODES = 1000
"""The total number of nodes that `Fork`s may convert a second time."""


class ValueKind(NamedTuple):
    """The properties that must match between two branches, or between loop iterations."""

    is_sequence: bool
    rank: int | None
    """The rank of the tensor, or of a sequence's tensors. An empty sequence may have None."""

    @staticmethod
    def of(item: Any) -> "ValueKind":
        need(item is not None, "that hands on an empty optional")
        return (
            ValueKind(False, item.ndim) if isinstance(item, Value) else ValueKind(True, item.rank)
        )


def as_values(n: Node, items: Sequence[Any], forms: Sequence[ValueKind]) -> list[Value]:
    """Flattens tensors and sequences into values. Each sequence becomes two values."""
    pairs = zip(items, forms, strict=True)
    parts = (
        packed(n, x, form.rank) if isinstance(x, Listed | Packed) else [x] for x, form in pairs
    )
    return [value for part in parts for value in part]


def as_items(values: Sequence[Value], forms: Sequence[ValueKind]) -> list[Any]:
    """Regroups values into tensors and sequences, undoing `as_values`."""
    rest: Iterator[Value] = iter(values)
    return [Packed(next(rest), next(rest)) if form.is_sequence else next(rest) for form in forms]


class _Unlike(Exception):
    """The results of two branches differ in number, rank or kind."""

    def __init__(self, first: list[ValueKind], second: list[ValueKind]) -> None:
        self.first, self.second = first, second


def _either(
    n: Node, condition: Value, branches: Sequence[_Branch], hints: Sequence[ValueKind] = ()
) -> list[Any]:
    """Builds an `if` and returns its items. Raises `_Unlike` if the branches' ranks differ."""
    found: list[list[ValueKind]] = []

    def traced(branch: _Branch) -> list[Value]:
        forms = list(map(ValueKind.of, items := branch()))
        for at, other in enumerate(found[0] if found else hints):  # for an empty sequence
            forms[at] = other if forms[at].rank is None else forms[at]
        if found and forms != found[0]:
            raise _Unlike(found[0], forms)
        found.append(forms)
        return as_values(n, items, forms)

    try:
        values = n.b.if_(condition, *(functools.partial(traced, branch) for branch in branches))
    except _Unlike as unlike:
        if hints or all(form.rank is not None for form in unlike.first):
            raise
        return _either(n, condition, branches, unlike.second)
    return as_items(values, found[0])


@imports("If", takes_halves=True)
def if_(n: Node, condition: Value) -> Any:
    branches = [functools.partial(n.run, n[name], []) for name in ("then_branch", "else_branch")]
    if (holds := n.known.number(condition)) is not None:
        return branches[not holds]()
    try:
        return _either(n, condition, branches)
    except _Unlike as unlike:
        expect(len(unlike.first) == len(unlike.second), "branches with as many results", "others")
        ranks = [sum(form.rank or 0 for form in forms) for forms in (unlike.first, unlike.second)]
        raise Fork(n, condition, branches, likelier=int(ranks[1] < ranks[0])) from None


class Fork(Exception):
    """Raised for an `If` whose branches differ in rank, as PyTorch exports for `squeeze`."""

    def __init__(
        self, n: Node, condition: Value, branches: Sequence[_Branch], likelier: int
    ) -> None:
        """`likelier` is the index of the lower-rank branch, which is the one that squeezes."""
        self.n, self.condition, self.branches, self.likelier = n, condition, branches, likelier

    def join(
        self,
        rest: Callable[[list[Any]], list[Any]],
        count: int,
        declared_ranks: Sequence[int | None],
    ) -> list[Any]:
        """Converts the remaining `count` nodes of the graph, and returns the graph's outputs.

        If possible, those nodes are duplicated into both branches. Otherwise the branch that suits
        them is assumed, and a call that takes the other branch gets an error.
        """
        ways: list[Any] = [lambda branch=branch: rest(branch()) for branch in self.branches]
        order, known = [self.likelier, 1 - self.likelier], self.n.known
        known.repeated_nodes += count
        is_affordable = known.repeated_nodes <= _MOST_REPEATED_NODES
        try:
            if is_affordable:
                return _either(self.n, self.condition, ways)
        except _Unlike as unlike:
            misfits = [
                sum(
                    rank not in (None, form.rank)
                    for form, rank in zip(forms, declared_ranks, strict=False)
                )
                for forms in (unlike.first, unlike.second)
            ]
            order.sort(key=misfits.__getitem__)
            are_tensors = not any(form.is_sequence for form in unlike.first + unlike.second)
            if declared_ranks and are_tensors:  # only the model's own outputs have those
                return self._guessing(order[0], ways)
        except PirliteError:
            pass  # one of the branches does not suit the rest
        try:
            return self._assuming(order[0], ways)
        except PirliteError as error:
            try:
                return self._assuming(order[1], ways)
            except PirliteError:
                raise error from None

    def _guessing(self, number: int, ways: Sequence[_Branch]) -> list[Any]:
        """Gives the outputs the ranks of one branch. A call that takes the other recompiles."""
        b, condition = self.n.b, self.condition

        def only_if(holds: Value, way: _Branch) -> Any:
            results: list[Value] = []

            def run() -> list[Value]:
                results.extend(way())
                return results

            return b.if_(holds, run, lambda: [stand_in(b, x.type) for x in results])

        def chosen(x: Value, y: Value) -> Any:
            if x.ndim == y.ndim:
                return b.if_(condition, lambda: x, lambda: y)
            return b.op(Choose, condition, x, y, guess=number == 0)

        return list(map(chosen, only_if(condition, ways[0]), only_if(~condition, ways[1])))

    def _assuming(self, number: int, ways: Sequence[_Branch]) -> list[Any]:
        """Imports only one branch, behind a run-time check of the condition."""
        b, name = self.n.b, ("then", "else")[number]
        with b.program.attempt():
            message = f"the If's branches differ in rank, and only its {name} branch was imported"
            b.check(~self.condition if number else self.condition, message)
            return ways[number]()
