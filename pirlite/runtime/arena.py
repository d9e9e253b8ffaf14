"""The arena: one block of memory in which the buffers between native kernels take turns."""

import contextlib
import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator

import numpy as np

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.host_memory import ALIGNMENT, address_of, aligned_bytes

_LARGE, _MOST_LENT = 2**17, 4
_CALLS_BETWEEN_REVIEWS = 16
_LEAST_SURPLUS = 2**22
"""Fewer bytes are not worth the time that fresh pages take."""


class Arena:
    """A call borrows one. It grows to the largest plan that it has served lately."""

    def __init__(self) -> None:
        self._memory = aligned_bytes(0)
        self.address = self.size = 0
        self._lent: deque[Array] = deque(maxlen=_MOST_LENT)
        self._lends_larger_blocks = True
        self.needed = self._largest_array = 0
        """The most bytes that a plan, and that one array, has needed since the last review."""

    def reserve(self, size: int) -> None:
        """For a size above `needed`."""
        if size > self.size:
            self._release()  # the old block goes before the new one comes
            self._memory = aligned_bytes(size)
            self.address, self.size = self._memory.ctypes.data, size
        self.needed = size

    def _release(self) -> None:
        self._memory, self.address, self.size, self.needed = aligned_bytes(0), 0, 0, 0

    def review(self) -> None:
        """Let go of the blocks that are far larger than anything since the last review needed."""
        if _is_oversized(self.size, self.needed):
            self._release()
        kept = (x for x in self._lent if not _is_oversized(len(x), self._largest_array))
        self._lent = deque(kept, _MOST_LENT)
        self.needed = self._largest_array = 0

    def new_array(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Memory outside the arena. A large block is used again once nothing refers to it.

        The system would map and zero its pages anew, which takes longer than most kernels.
        """
        count = math.prod(shape) * dtype.itemsize
        if count < _LARGE:
            return np.empty(shape, dtype)
        self._largest_array = max(self._largest_array, count)
        block = self._free_block(count + ALIGNMENT)
        if len(self._lent) == _MOST_LENT and _references(self._lent, 0) != _UNUSED:
            self._lends_larger_blocks = False  # the caller keeps them, and would keep the waste too
        self._lent.append(block)
        return np.ndarray(shape, dtype, block, -address_of(block) % ALIGNMENT)

    def _free_block(self, count: int) -> Array:
        free = [
            index for index in range(len(self._lent)) if _references(self._lent, index) == _UNUSED
        ]
        most = math.inf if self._lends_larger_blocks else count
        fitting = (self._lent[index] for index in free if count <= len(self._lent[index]) <= most)
        found = min(fitting, key=len, default=None)
        # The one that fits is lent again. If none does, the sizes have changed, and they all go.
        for index in reversed(free):
            if found is None or self._lent[index] is found:
                del self._lent[index]
        return np.empty(count, np.uint8) if found is None else found


class ArenaPool:
    """The arenas of one program. A call takes one from `idle`, and gives it back when it ends."""

    def __init__(self) -> None:
        self.idle: list[Arena] = []
        self._calls = itertools.cycle([False] * (_CALLS_BETWEEN_REVIEWS - 1) + [True])

    def give_back(self, arena: Arena) -> None:
        self.idle.append(arena)
        if next(self._calls):
            # Taking them out keeps other threads from using one while it is reviewed.
            for each in reversed(list(self._take_all())):
                each.review()
                self.idle.append(each)

    def _take_all(self) -> Iterator[Arena]:
        with contextlib.suppress(IndexError):
            while True:
                yield self.idle.pop()


def _is_oversized(size: int, needed: int) -> bool:
    return size - needed > max(needed, _LEAST_SURPLUS)


def _references(blocks: deque[Array], index: int) -> int:
    return sys.getrefcount(blocks[index])


_UNUSED = _references(deque([np.empty(0)]), 0)
