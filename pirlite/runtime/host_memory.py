"""This module allocates and addresses host memory in the form that native kernels need."""

import ctypes
import math
import mmap
import sys
from typing import Any

import numpy as np

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.interruptions import ignoring, reraise_interruption

ALIGNMENT = 64
"""The size of a cache line, so that vector loads do not straddle two."""

_LEAST_MAPPED, LEAST_HUGE_BYTES = 2**20, 2**22

# NumPy's C interface promises that an array's data pointer comes first after the object's header.
_DATA_FIELD = object.__basicsize__ if sys.implementation.name == "cpython" else None
_WORD = ctypes.sizeof(ctypes.c_size_t)
_data_fields: Any = ctypes.cast(_DATA_FIELD or 0, ctypes.POINTER(ctypes.c_size_t))


def aligned_bytes(count: int) -> Array:
    memory = np.empty(count + ALIGNMENT, np.uint8)
    start = -address_of(memory) % ALIGNMENT
    return memory[start : start + count]


def fresh_pages(count: int) -> Array:
    """Allocates bytes that cost nothing until touched, and return to the system when freed.

    `malloc` would keep blocks of up to 32 MB for itself. The array is the base of all its views.
    """
    if count < _LEAST_MAPPED:
        return np.empty(count, np.uint8)
    try:
        pages = mmap.mmap(-1, count, access=mmap.ACCESS_COPY)
    except OSError as error:
        reraise_interruption(error)
        raise MemoryError(f"cannot allocate {count} bytes") from None
    if hasattr(mmap, "MADV_HUGEPAGE") and count >= LEAST_HUGE_BYTES:
        with ignoring(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    return aligned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def address_of(array: Array) -> int:
    """Returns `array.ctypes.data` quickly. That attribute would take a quarter of a small call."""
    if _DATA_FIELD is None:
        return array.ctypes.data
    return _data_fields[id(array) // _WORD]  # type: ignore[no-any-return]


def array_at(address: int, shape: tuple[int, ...], dtype: DType) -> Array:
    """Returns an array over raw memory, which something else must keep alive."""
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def dense(array: Array) -> Array:
    """Returns the array if it is C-contiguous and aligned, as kernels need, or else such a copy."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
