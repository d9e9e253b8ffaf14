"""A call's working memory: the arena that native kernels share, and the arrays outside it."""

import math
import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.runtime import bytecode
from pirlite.runtime.bytecode import BLOCK_WORDS, COUNTLESS, END
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.host_memory import ALIGNMENT, address_of, aligned_bytes

LARGE_BYTES, _MOST_LENT = 2**17, 4
_LEAST_SURPLUS = 2**22
"""Fewer bytes are not worth the time that fresh pages take."""
_MOST_SPARE = 2**28
_MOST_CHUNKS = 64
"""Each is at least as large as all before it."""


class Arena:
    """The host function places its buffers here. This supplies the memory.

    Buffers never move, so a call that runs out gets a further chunk. Later calls use the last.
    """

    def __init__(self, registers: Any, most_blocks: int) -> None:
        self._registers = registers
        self._table = np.zeros((most_blocks + _MOST_CHUNKS + 2, BLOCK_WORDS), np.int64)
        registers[bytecode.BLOCKS] = address_of(self._table)
        self._use(aligned_bytes(0))

    def _use(self, chunk: Array) -> None:
        self._chunks, self.has_grown, start = [chunk], False, address_of(chunk)
        self._registers[bytecode.ARENA_START] = self._registers[bytecode.HIGH_WATER] = start
        self._registers[bytecode.ARENA_END] = start + len(chunk)
        self.is_large = len(chunk) > _LEAST_SURPLUS

    def grow(self) -> None:
        """Room that is never touched costs nothing, and spares the next buffers a chunk each."""
        wanted, count = (
            self._registers[bytecode.WANTED_BYTES],
            self._registers[bytecode.BLOCK_COUNT],
        )
        size = max(wanted + min(3 * wanted, _MOST_SPARE), sum(map(len, self._chunks)))
        self.has_grown = True
        self._chunks.append(chunk := aligned_bytes(size))
        self._table[count - 1, END] = start = address_of(chunk)
        self._table[count] = start + size, 0, COUNTLESS
        self._registers[bytecode.BLOCK_COUNT] = count + 1

    def settle(self) -> None:
        """After a call that made it grow. For the next review, all of it counts as needed."""
        self._use(self._chunks[-1])
        self._registers[bytecode.HIGH_WATER] = self._registers[bytecode.ARENA_END]

    def review(self) -> None:
        """Shrink, if it is far larger than anything since the last review needed."""
        needed = self._registers[bytecode.HIGH_WATER] - self._registers[bytecode.ARENA_START]
        chunk = self._chunks[0]
        self._use(aligned_bytes(needed) if _is_oversized(len(chunk), needed) else chunk)


class ArrayPool:
    """Makes arrays. A large block is used again once nothing refers to it.

    The system would map and zero its pages anew, which takes longer than most kernels.
    """

    def __init__(self) -> None:
        self.lent: deque[Array] = deque(maxlen=_MOST_LENT)
        self._lends_larger_blocks = True
        self._largest = 0
        """The most bytes that one array has needed since the last review."""

    def review(self) -> None:
        kept = (x for x in self.lent if not _is_oversized(len(x), self._largest))
        self.lent, self._largest = deque(kept, _MOST_LENT), 0

    def new(self, shape: Sequence[int], dtype: DType) -> Array:
        count = math.prod(shape) * dtype.itemsize
        if count < LARGE_BYTES:
            return np.empty(shape, dtype)
        self._largest = max(self._largest, count)
        block = self._free_block(count + ALIGNMENT)
        if len(self.lent) == _MOST_LENT and _references(self.lent, 0) != _UNUSED:
            self._lends_larger_blocks = False  # the caller keeps them, and would keep the waste too
        self.lent.append(block)
        return np.ndarray(shape, dtype, block, -address_of(block) % ALIGNMENT)

    def _free_block(self, count: int) -> Array:
        free = [
            index for index in range(len(self.lent)) if _references(self.lent, index) == _UNUSED
        ]
        most = math.inf if self._lends_larger_blocks else count
        fitting = (self.lent[index] for index in free if count <= len(self.lent[index]) <= most)
        found = min(fitting, key=len, default=None)
        # The one that fits is lent again. If none does, the sizes have changed, and they all go.
        for index in reversed(free):
            if found is None or self.lent[index] is found:
                del self.lent[index]
        return np.empty(count, np.uint8) if found is None else found


def _is_oversized(size: int, needed: int) -> bool:
    return size - needed > max(needed, _LEAST_SURPLUS)


def _references(blocks: deque[Array], index: int) -> int:
    return sys.getrefcount(blocks[index])


_UNUSED = _references(deque([np.empty(0)]), 0)
