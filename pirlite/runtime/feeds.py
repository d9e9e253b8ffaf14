"""This module checks a call's feeds against the program's inputs, and converts them to arrays."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from pirlite.runtime.dtypes import Array, fitted, kind_of
from pirlite.runtime.errors import PirliteError, mismatch, unknown
from pirlite.runtime.host_memory import dense
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import NamedSizes, Shaped, TensorType, show_shape, show_tensor

PLAIN_TYPES = frozenset({np.ndarray, list, tuple, int, float, bool})


_DENSE = 0x101
"""NumPy's flags for an array that is contiguous and aligned."""


class ReadyFeeds:
    """The fast path for small calls: recognises feeds that need no conversion."""

    def __init__(self, inputs: Mapping[str, TensorType]) -> None:
        self._inputs: list[list[Any]] = [
            [name, np.dtype(type.dtype.type), type.shape, type.admits]
            for name, type in inputs.items()
        ]

    def arrays_of(self, feeds: Any) -> list[Any] | None:
        """Returns the arrays in input order, or None if the feeds need `check_feeds`."""
        if type(feeds) is not dict or len(feeds) != len(self._inputs):
            return None
        arrays = []
        for wanted in self._inputs:
            name, dtype, last_shape, admits = wanted
            array = feeds.get(name)
            if type(array) is not ndarray or array.dtype is not dtype or ~array.flags.num & _DENSE:
                return None
            if array.shape != last_shape:
                if not admits(array.shape):
                    return None
                wanted[2] = array.shape
            arrays.append(array)
        return arrays


def check_feeds(
    inputs: Mapping[str, TensorType],
    feeds: Mapping[str, Any],
    check: Callable[[Any, TensorType], Any] | None = None,
) -> list[Any]:
    """Returns a checked, dense array for each input, in order. `check` replaces `checked`."""
    if not isinstance(feeds, Mapping):
        raise mismatch(f"a dict with an array for each of {list(inputs)}", type(feeds).__name__)
    if feeds.keys() != inputs.keys():
        for name in feeds:
            if name not in inputs:
                raise unknown("input", name, inputs)
        missing = (
            f"{name!r} ({show_tensor(wanted)})"
            for name, wanted in inputs.items()
            if name not in feeds
        )
        raise PirliteError(f"missing input {', '.join(missing)}")
    arrays = []
    for name, wanted in inputs.items():
        try:
            arrays.append((check or checked)(feeds[name], wanted))
        except (PirliteError, ValueError, TypeError) as error:
            reraise_interruption(error)
            raise PirliteError(f"input {name!r}: {error}") from None
        except MemoryError as error:
            raise PirliteError(f"input {name!r}: out of memory: {error}") from None
    return arrays


def check_named_sizes(named: NamedSizes, feeds: Mapping[str, Shaped]) -> None:
    """Checks that sizes with the same name are equal, which passes rely on."""
    for name, ((first, first_axis), *others) in named.items():
        size = feeds[first].shape[first_axis]
        for other, axis in others:
            if (found := feeds[other].shape[axis]) != size:
                raise PirliteError(
                    f"size {name!r} is {size} on axis {first_axis} of input {first!r}, "
                    f"but {found} on axis {axis} of input {other!r}"
                )


def checked(given: Any, type: TensorType, array: Array | None = None) -> Array:
    """Converts one feed to a dense array of `type`.

    An array must already have the input's dtype. Python numbers have no dtype, so they take it.
    """
    if array is None:
        array = given if given.__class__ is np.ndarray else np.asarray(given)
    if array.dtype != type.dtype:
        if kind_of(array.dtype) not in "biufc" and not isinstance(given, np.ndarray):
            raise mismatch("an array, or a list of numbers", reprlib.repr(given))
        kinds = "biufc" if type.dtype.kind == "c" else "biuf"
        if kind_of(array.dtype) in kinds and _is_bare_numbers(given):
            array = fitted(given, type.dtype)
        elif array.dtype.newbyteorder("=") == type.dtype:
            array = array.astype(type.dtype)
        else:
            advice = f"if that is what you mean, convert it with .astype('{type.dtype}')"
            raise mismatch(f"dtype {type.dtype}", f"dtype {array.dtype}; {advice}")
    if array.shape != type.shape and not type.admits(array.shape):
        raise mismatch(f"shape {show_shape(type.shape)}", f"shape {show_shape(array.shape)}")
    return dense(array)


def _is_bare_numbers(given: Any) -> bool:
    """Whether the feed holds only scalars. A list of arrays, such as [image], has their dtype."""
    if not isinstance(given, list | tuple):
        return isinstance(given, int | float | complex)
    return all(getattr(item, "ndim", None) == 0 or _is_bare_numbers(item) for item in given)
