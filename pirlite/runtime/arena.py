"""The arena: one block of memory in which the buffers between native kernels take turns."""

import math
import sys
from collections import deque

import numpy as np

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.host_memory import ALIGNMENT, address_of, aligned_bytes

_LARGE, _MOST_LENT = 2**17, 4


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

    def new_array(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Memory outside the arena. A large block is used again once nothing refers to it.

        The system would map and zero its pages anew, which takes longer than most kernels.
        """
        count = math.prod(shape) * dtype.itemsize
        if count < _LARGE:
            return np.empty(shape, dtype)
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


def _references(blocks: deque[Array], index: int) -> int:
    return sys.getrefcount(blocks[index])


_UNUSED = _references(deque([np.empty(0)]), 0)
