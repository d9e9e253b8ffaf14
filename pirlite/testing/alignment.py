"""`paired` aligns the ops of two versions of a program, so that a diff shows only what changed.

A network repeats its layers, so equal lines alone would pair an op with its twin in another layer.
An op's operands and users tell the twins apart.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import cast

import numpy as np
from xdsl.ir import Block

from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array

# What each of an op's features is worth, in the order of `_features`.
_WEIGHTS = np.array([1, 2, 8, 2, 2, 2, 2])


def paired(old: Block, new: Block, key: Callable[[Op], Hashable]) -> list[tuple[Op, Op]]:
    """Pairs old ops with their new counterparts. Each op is in at most one pair.

    `key` must be equal for ops that differ only in their operands.
    """
    first, second = (cast("list[Op]", list(block.walk())) for block in (old, new))
    keys = {op: key(op) for op in first + second}
    if [keys[op] for op in first] == [keys[op] for op in second]:
        return list(zip(first, second, strict=True))
    rows = [_features(ops, keys) for ops in (first, second)]
    in_order = [(first[i], second[j]) for i, j in _best_in_order(*rows)]
    pairs = [(a, b) for a, b in in_order if keys[a] == keys[b]]
    # An op that has only moved is still the same op.
    taken = {op for pair in pairs for op in pair}
    spare: dict[Hashable, deque[Op]] = defaultdict(deque)
    for op in (op for op in first if op not in taken):
        spare[keys[op]].append(op)
    pairs += [
        (spare[keys[op]].popleft(), op) for op in second if op not in taken and spare[keys[op]]
    ]
    taken = {op for pair in pairs for op in pair}
    return pairs + [pair for pair in in_order if taken.isdisjoint(pair)]


def defined_by(op: Op) -> list[Value]:
    """Returns the op's results, followed by the arguments of its blocks."""
    return op.outputs + [Value(argument) for block in op.blocks for argument in block.args]


def _features(ops: Sequence[Op], keys: dict[Op, Hashable]) -> Array:
    """Returns a row of hashes for each op: of the op, its neighbours, ancestors and descendants."""
    definers = {value: op for op in ops for value in defined_by(op)}
    sources = {op: [definers[value] for value in op.inputs] for op in ops}
    users: dict[Op, list[Op]] = {op: [] for op in ops}
    for op in ops:
        for source in sources[op]:
            users[source].append(op)
    own = {op: hash(keys[op]) for op in ops}
    before: dict[Op, int] = {}
    after: dict[Op, int] = {}
    for op in ops:
        before[op] = hash((own[op], *(before[x] for x in sources[op])))
    for op in reversed(ops):
        after[op] = hash((own[op], *(after[x] for x in users[op])))

    def row(op: Op) -> list[int]:
        near = (hash(tuple(own[x] for x in side[op])) for side in (sources, users))
        return [len(op.results), hash(op.name), own[op], *near, before[op], after[op]]

    return np.array(list(map(row, ops)), np.int64).reshape(-1, len(_WEIGHTS))


def _best_in_order(first: Array, second: Array) -> Iterator[tuple[int, int]]:
    """Yields the row pairs of the best order-preserving alignment, by Hirschberg's method."""
    if len(first) == 1 and len(second):
        yield 0, int(_scores(first[0], second).argmax())
    elif len(first) and len(second):
        half = len(first) // 2
        totals = _totals(first[:half], second) + _totals(first[half:][::-1], second[::-1])[::-1]
        cut = int(totals.argmax())
        yield from _best_in_order(first[:half], second[:cut])
        yield from ((half + i, cut + j) for i, j in _best_in_order(first[half:], second[cut:]))


def _totals(first: Array, second: Array) -> Array:
    """The best score of all of `first` with each prefix of `second`."""
    totals = np.zeros(len(second) + 1, np.int64)
    for row in first:
        totals[1:] = np.maximum(totals[1:], totals[:-1] + _scores(row, second))
        totals = np.maximum.accumulate(totals)
    return totals


def _scores(row: Array, others: Array) -> Array:
    scores: Array = (others == row) @ _WEIGHTS
    return scores
