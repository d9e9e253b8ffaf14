"""Pools a device's memory for reuse, since allocating and freeing are slow on a device.

A place has one stream, so a block may be handed out again while kernels still use it: the next
user's work is queued after those kernels.
"""

import heapq
import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from pirlite.ir.sizes import round_up
from pirlite.runtime.errors import PirliteError

_SMALLEST, _LEAST_KEPT = 256, 64 * 2**20


class PoolBlock(NamedTuple):
    number: int
    """An identifier that the pool never gives to another block."""
    size: int
    buffer: Any


def size_class(size: int) -> int:
    """Rounds a size up, by at most a quarter unless it is small, so similar sizes share blocks."""
    step = max(_SMALLEST, 1 << max(0, size.bit_length() - 3))
    return max(step, round_up(size, step))


class MemoryPool:
    def __init__(self, allocate: Callable[[int], Any], free: Callable[[list[Any]], None]) -> None:
        self._allocate, self._free = allocate, free
        self._idle: defaultdict[int, list[PoolBlock]] = defaultdict(list)
        self._returned: deque[PoolBlock] = deque()
        self.give_back = self._returned.append
        """Returns a block to the pool without a lock, since the garbage collector may call this."""
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self.held = self._idle_bytes = self._most_in_use = 0

    def take(self, size: int) -> PoolBlock:
        """Returns an idle block of the size's class, or allocates one.

        The oldest block is chosen, so that a repeated call gets the same blocks again.
        """
        size = size_class(size)
        with self._lock:
            self._sort_returned()
            if self._idle.get(size):
                self._idle_bytes -= size
                return heapq.heappop(self._idle[size])
            if self._idle_bytes > max(_LEAST_KEPT, 2 * self._most_in_use):  # the sizes have changed
                self._free_idle()
            try:
                buffer = self._allocate(size)
            except PirliteError:
                if not self._idle_bytes:
                    raise
                self._free_idle()
                buffer = self._allocate(size)
            self.held += size
            self._most_in_use = max(self._most_in_use, self.held - self._idle_bytes)
            return PoolBlock(next(self._numbers), size, buffer)

    def trim(self) -> None:
        """Frees every block that is not in use."""
        with self._lock:
            self._sort_returned()
            self._free_idle()

    def _sort_returned(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            heapq.heappush(self._idle[block.size], block)
            self._idle_bytes += block.size

    def _free_idle(self) -> None:
        buffers = [block.buffer for blocks in self._idle.values() for block in blocks]
        self._idle.clear()
        self.held, self._idle_bytes = self.held - self._idle_bytes, 0
        self._free(buffers)
