"""This module makes weights: read-only arrays with no writable alias, which are safe to share."""

import weakref

import numpy as np
from numpy.typing import ArrayLike

from pirlite.ir.lod import LoDTensor
from pirlite.runtime.dtypes import Array, as_dtype, is_python_float
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption

# The read-only flag alone proves nothing: the caller may hold a view that can still write.
_sealed: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def seal(array: Array) -> Array:
    """Marks a dense array as a weight without copying it. The array must be newly made."""
    array.flags.writeable = False
    _sealed[id(array)] = array
    return array


def frozen(data: ArrayLike, what: str) -> Array:
    """Returns `data` if it is sealed already, or else a sealed copy.

    Python floats become float32.
    """
    if (weight := _sealed.get(id(data))) is not None and not weight.flags.writeable:
        return weight
    try:
        expect(not (isinstance(data, LoDTensor) and data.lod), "an array", "a tensor with a LoD")
        array = np.asarray(data)
        dtype = as_dtype("float32" if is_python_float(data, array) else array.dtype)
        return seal(np.array(array, dtype, order="C"))
    except (PirliteError, ValueError) as error:
        reraise_interruption(error)
        raise PirliteError(f"{what}: {error}") from None
    except MemoryError as error:
        raise PirliteError(f"{what}: out of memory: {error}") from None


def is_same(first: Array, second: Array) -> bool:
    """Whether two arrays have the same shape, dtype and bits."""
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return first is second or (is_alike and first.tobytes() == second.tobytes())
