"""Host memory that starts on a cache line, so that vector loads do not straddle two."""

import numpy as np

from pirlite.ir.types import Array

ALIGNMENT = 64


def aligned_bytes(count: int) -> Array:
    memory = np.empty(count + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + count]


def aligned_copy(array: Array) -> Array:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
