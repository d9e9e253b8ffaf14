"""Visits float32 scores in descending order, and sorts only as many as are asked for.

The scores form a tournament tree: node n holds the larger of the keys in nodes 2n and 2n + 1. A key
packs a score's rank and its position, so among equal scores the lowest position wins.
"""

from collections.abc import Callable, Iterator

from pirlite.codegen.launch import Buffer, KernelCall
from pirlite.codegen.llvm.function import Loop
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.topk import rank_of
from pirlite.codegen.llvm.values import Bytes, Condition, Floats, Int
from pirlite.ir.sizes import ensured
from pirlite.runtime.dtypes import FLOAT32, INT64
from pirlite.runtime.errors import expect

_POSITIONS, _INFINITY = 2**32, 0x7F800000
_ABSENT = -(2**63)
RANK_OF_NAN = _INFINITY + 1


def score_rank(k: KernelBuilder, score: Floats) -> Int:
    """Loads a score as an integer that sorts alike. The zeros are equal, and NaN is the largest."""
    return rank_of(k, Bytes(k.builder, score.ir), 0, FLOAT32)


def is_above(rank: Int, least: Int) -> Condition:
    """Compares two ranks as `>` compares their floats, so NaN gives false."""
    return (rank > least) & (rank < RANK_OF_NAN)


def trees_for(call: KernelCall, length: int) -> Buffer:
    """Allocates the `trees` argument of `Ranking`: room for one tree per thread."""
    expect(ensured(length < _POSITIONS), "fewer than 2**32 scores", length)
    return call.scratch((call.threads, 2 * length + 2), INT64)


class Ranking:
    """Emits the operations on one thread's tournament tree."""

    def __init__(self, k: KernelBuilder, length: Int) -> None:
        self.k, self.length, (trees,) = k, length, k.tables("trees")
        self.tree = trees + k.thread * (2 * length + 2)

    def fill(self, entry: Callable[[Int], tuple[Int, Condition]]) -> None:
        """Builds the tree.

        `entry(position)` returns the rank, and whether that score takes part.
        """
        k, tree, length = self.k, self.tree, self.length
        tree[1] = _ABSENT  # the root of an empty tree
        for position in k.range(0, length):
            rank, takes_part = entry(position)
            key = rank * _POSITIONS + (_POSITIONS - 1 - position)
            tree[length + position] = k.select(takes_part, key, k.integer(_ABSENT))
        for done in k.range(1, length):
            self._play(length - done)

    def best_first(self, most: Int) -> Iterator[tuple[Int, Loop]]:
        """Yields up to `most` positions, best first, each with the `Loop` for leaving early."""
        k, left = self.k, self.k.variable(most)
        with k.forever() as loop:
            loop.leave_if((left.value <= 0) | self.tree[1].equals(_ABSENT))
            position = _POSITIONS - 1 - self.tree[1] % _POSITIONS
            yield position, loop
            left.value -= 1
            self._remove(position)

    def _play(self, node: Int) -> None:
        self.tree[node] = self.k.max(self.tree[2 * node], self.tree[2 * node + 1])

    def _remove(self, position: Int) -> None:
        node = self.k.variable(self.length + position)
        self.tree[node.value] = _ABSENT
        with self.k.forever() as climbing:
            climbing.leave_if(node.value <= 1)
            node.value //= 2
            self._play(node.value)
