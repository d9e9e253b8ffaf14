"""Host memory as native kernels want it."""

import numpy as np

from pirlite.ir.dtypes import Array

ALIGNMENT = 64
"""A cache line, so that vector loads do not straddle two."""


def aligned_bytes(count: int) -> Array:
    memory = np.empty(count + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + count]


def aligned_copy(array: Array) -> Array:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def dense(array: Array) -> Array:
    """The array, or a copy if a kernel could not read it where it is."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
