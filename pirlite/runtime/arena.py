"""This module manages a call's working memory: the kernels' arena, and the arrays outside it."""

import math
import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.runtime import bytecode
from pirlite.runtime.bytecode import BLOCK_WORDS, COUNTLESS, END
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.host_memory import ALIGNMENT, address_of, fresh_pages

LARGE_BYTES, _MOST_LENT = 2**17, 4
_LEAST_SURPLUS = 2**22
"""A smaller surplus is kept, since mapping fresh pages would cost more than it saves."""
SPARE_FACTOR, MOST_SPARE = 63, 2**28


class Arena:
    """Supplies the memory in which the host function places its buffers.

    Buffers never move, so a call that runs out gets a further chunk. Later calls use the last
    chunk.
    """

    def __init__(self, registers: Any, most_blocks: int) -> None:
        self._registers = registers
        self._rows, self._table = most_blocks + 2, np.zeros((0, BLOCK_WORDS), np.int64)
        self._chunks: list[Array] = []
        self._add(fresh_pages(0))

    def _add(self, chunk: Array) -> None:
        self._chunks.append(chunk)
        if (rows := self._rows + len(self._chunks)) > len(self._table):
            self._table = np.resize(self._table, (rows, BLOCK_WORDS))
            self._registers[bytecode.BLOCKS] = address_of(self._table)
        self.has_grown, self.is_large = True, len(chunk) > _LEAST_SURPLUS
        self._touched, start = 0, address_of(chunk) + -address_of(chunk) % ALIGNMENT
        self._registers[bytecode.ARENA_START] = self._registers[bytecode.HIGH_WATER] = start
        # Another chunk may start at this one's end, and an address must identify one block.
        self._registers[bytecode.ARENA_END] = address_of(chunk) + len(chunk) - 1

    def grow(self) -> None:
        """Adds a chunk.

        The table's last entry extends to its start, and a new one marks its end.
        """
        wanted, count = (
            self._registers[bytecode.WANTED_BYTES],
            self._registers[bytecode.BLOCK_COUNT],
        )
        self._add(_with_room(wanted, len(self._chunks[-1])))
        self._table[count - 1, END] = self._registers[bytecode.ARENA_START]
        self._table[count] = self._registers[bytecode.ARENA_END], 0, COUNTLESS
        self._registers[bytecode.BLOCK_COUNT] = count + 1

    def settle(self) -> None:
        """Frees all but the last chunk, after a call that made the arena grow."""
        del self._chunks[:-1]
        self.has_grown = False

    def review(self) -> None:
        """Frees the memory if far more was touched than any call since the last review needed."""
        start = self._registers[bytecode.ARENA_START]
        needed = self._registers[bytecode.HIGH_WATER] - start
        self._registers[bytecode.HIGH_WATER], self._touched = start, max(self._touched, needed)
        if _is_oversized(self._touched, needed):
            self._add(fresh_pages(0))
            self.settle()


def _with_room(wanted: int, last_chunk: int) -> Array:
    """Allocates a chunk with spare room, which is free until touched and saves further chunks."""
    try:
        return fresh_pages(wanted + max(2 * last_chunk, min(SPARE_FACTOR * wanted, MOST_SPARE)))
    except MemoryError:
        return fresh_pages(wanted + ALIGNMENT)


class ArrayPool:
    """Allocates arrays, and reuses a large block once nothing refers to it.

    Otherwise the system would map and zero the pages again, which takes longer than most kernels.
    """

    def __init__(self) -> None:
        self.lent: deque[Array] = deque(maxlen=_MOST_LENT)
        self._lends_larger_blocks = True
        self._largest = 0
        """The most bytes that one array has needed since the last review."""

    def review(self) -> None:
        """Drops the blocks that are far larger than any array since the last review."""
        kept = (x for x in self.lent if not _is_oversized(len(x), self._largest))
        self.lent, self._largest = deque(kept, _MOST_LENT), 0

    def new(self, shape: Sequence[int], dtype: DType) -> Array:
        count = math.prod(shape) * dtype.itemsize
        if count < LARGE_BYTES:
            return np.empty(shape, dtype)
        self._largest = max(self._largest, count)
        block = self._free_block(count + ALIGNMENT)
        if len(self.lent) == _MOST_LENT and _references(self.lent, 0) != _UNUSED:
            self._lends_larger_blocks = False  # the caller keeps its arrays, and so any waste too
        self.lent.append(block)
        return np.ndarray(shape, dtype, block, -address_of(block) % ALIGNMENT)

    def _free_block(self, count: int) -> Array:
        free = [
            index for index in range(len(self.lent)) if _references(self.lent, index) == _UNUSED
        ]
        most = math.inf if self._lends_larger_blocks else count
        fitting = (self.lent[index] for index in free if count <= len(self.lent[index]) <= most)
        found = min(fitting, key=len, default=None)
        # Reuse the best fit. If no block fits, the sizes have changed, so drop all free blocks.
        for index in reversed(free):
            if found is None or self.lent[index] is found:
                del self.lent[index]
        return fresh_pages(count) if found is None else found


def _is_oversized(size: int, needed: int) -> bool:
    return size - needed > max(needed, _LEAST_SURPLUS)


def _references(blocks: deque[Array], index: int) -> int:
    return sys.getrefcount(blocks[index])


_UNUSED = _references(deque([np.empty(0)]), 0)
