"""The arena: one block of memory in which the buffers between native kernels take turns."""

import bisect
import math
import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

import attrs
import numpy as np

from pirlite.ir.types import TensorType
from pirlite.runtime.dtypes import Array
from pirlite.runtime.host_memory import ALIGNMENT, address_of, aligned_bytes

_LARGE, _MOST_LENT = 2**17, 4


@attrs.define
class Lifetime:
    bytes: int
    first: int
    last: int
    """The first and last moments at which the buffer is used, both included."""


class _Work(Protocol):
    @property
    def written(self) -> Mapping[int, TensorType]: ...
    @property
    def storages(self) -> list[int]: ...


def lifetimes_of(
    work: Iterable[tuple[int, _Work]], left_out: Collection[int]
) -> dict[int, Lifetime]:
    """Of what the items write. Each comes with its moment."""
    lifetimes: dict[int, Lifetime] = {}
    for moment, item in work:
        for storage, type in item.written.items():
            if storage not in left_out:
                size = math.prod(type.sizes) * type.dtype.itemsize
                lifetimes[storage] = Lifetime(size, moment, moment)
        for storage in item.storages:
            if storage in lifetimes:
                lifetimes[storage].last = moment
    return lifetimes


def share_blocks(lifetimes: Mapping[int, Lifetime]) -> tuple[dict[int, int], list[int]]:
    """Each buffer's block, and the blocks' sizes. Not every device can point into a block."""
    blocks: dict[int, int] = {}
    sizes: list[int] = []
    last_uses: list[int] = []
    for buffer, lifetime in sorted(lifetimes.items(), key=lambda item: item[1].first):
        free = (block for block, last in enumerate(last_uses) if last < lifetime.first)
        block = min(free, key=lambda x: abs(sizes[x] - lifetime.bytes), default=len(sizes))
        if block == len(sizes):
            sizes.append(0)
            last_uses.append(0)
        blocks[buffer] = block
        sizes[block], last_uses[block] = max(sizes[block], lifetime.bytes), lifetime.last
    return blocks, sizes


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
        self.address = self.size = 0
        self._lent: deque[Array] = deque(maxlen=_MOST_LENT)
        self._lends_larger_blocks = True

    def grow(self, size: int) -> None:
        self._memory, self.size = aligned_bytes(0), 0  # the old block goes before the new one comes
        self._memory = aligned_bytes(size)
        self.address, self.size = self._memory.ctypes.data, size

    def new_array(self, type: TensorType) -> Array:
        """Memory outside the arena. A large block is used again once nothing refers to it.

        The system would map and zero its pages anew, which takes longer than most kernels.
        """
        shape: Any = type.shape
        count = math.prod(shape) * type.dtype.itemsize
        if count < _LARGE:
            return np.empty(shape, type.dtype)
        block = self._free_block(count + ALIGNMENT)
        if len(self._lent) == _MOST_LENT and _references(self._lent, 0) != _UNUSED:
            self._lends_larger_blocks = False  # the caller keeps them, and would keep the waste too
        self._lent.append(block)
        return np.ndarray(shape, type.dtype, block, -address_of(block) % ALIGNMENT)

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


def _references(blocks: deque[Array], index: int) -> int:
    return sys.getrefcount(blocks[index])


_UNUSED = _references(deque([np.empty(0)]), 0)
