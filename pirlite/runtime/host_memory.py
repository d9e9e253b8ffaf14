"""Host memory as native kernels want it."""

import ctypes
import math
import sys
from typing import Any

import numpy as np

from pirlite.runtime.dtypes import Array, DType

ALIGNMENT = 64
"""A cache line, so that vector loads do not straddle two."""

# NumPy's C interface promises that an array's data pointer comes first after the object's header.
_DATA_FIELD = object.__basicsize__ if sys.implementation.name == "cpython" else None
_WORD = ctypes.sizeof(ctypes.c_size_t)
_data_fields: Any = ctypes.cast(_DATA_FIELD or 0, ctypes.POINTER(ctypes.c_size_t))


def aligned_bytes(count: int) -> Array:
    memory = np.empty(count + ALIGNMENT, np.uint8)
    start = -address_of(memory) % ALIGNMENT
    return memory[start : start + count]


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    return aligned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def address_of(array: Array) -> int:
    """`array.ctypes.data`, which by itself would take a quarter of a small call's time."""
    if _DATA_FIELD is None:
        return array.ctypes.data
    return _data_fields[id(array) // _WORD]  # type: ignore[no-any-return]


def array_at(address: int, shape: tuple[int, ...], dtype: DType) -> Array:
    """A view of memory that something else keeps alive."""
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def dense(array: Array) -> Array:
    """The array, or a copy if a kernel could not read it where it is."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
