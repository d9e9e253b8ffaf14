"""The arena: one block of memory in which the buffers between native kernels take turns."""

import bisect
from collections.abc import Mapping

import attrs

from pirlite.kernels.memory import ALIGNMENT, aligned_bytes


@attrs.define
class Lifetime:
    bytes: int
    first: int
    last: int
    """The first and last moments at which the buffer is used, both included."""


def place_buffers(lifetimes: Mapping[int, Lifetime]) -> tuple[dict[int, int], int]:
    """Each buffer's offset, and the arena's size.

    A buffer takes the lowest gap that fits, so small layers keep reusing memory that is cached.
    """
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # (start, end, last use), sorted
    size = 0
    for buffer, lifetime in sorted(lifetimes.items(), key=lambda item: item[1].first):
        live = [entry for entry in live if entry[2] >= lifetime.first]
        needed, offset = -(-lifetime.bytes // ALIGNMENT) * ALIGNMENT, 0
        for start, end, _ in live:
            if start - offset >= needed:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
        bisect.insort(live, (offset, offset + needed, lifetime.last))
        size = max(size, offset + needed)
    return offsets, size


class Arena:
    """A call borrows one. It grows to the largest plan that it has served."""

    def __init__(self) -> None:
        self._memory = aligned_bytes(0)
        self.address = 0

    def reserve(self, size: int) -> None:
        if size > len(self._memory):
            self._memory = aligned_bytes(0)  # the old block goes before the new one comes
            self._memory = aligned_bytes(size)
            self.address = self._memory.ctypes.data
