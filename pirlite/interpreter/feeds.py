"""Checks a call's inputs against the program's."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pirlite.devices.exchange import as_tensor
from pirlite.devices.tensor import DeviceTensor, Tensor
from pirlite.ir.lod import LoDTensor
from pirlite.ir.types import TensorType, show_shape, show_tensor
from pirlite.runtime.dtypes import fitted, kind_of
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown
from pirlite.runtime.host_memory import dense
from pirlite.runtime.interruptions import reraise_interruption

_MAPPINGS = dict, Mapping  # the first is quicker to test for


def check_feeds(inputs: Mapping[str, TensorType], feeds: Mapping[str, Any]) -> list[Any]:
    """A dense tensor for each input, in order. One without a place may stay on a device."""
    if not isinstance(feeds, _MAPPINGS):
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
            arrays.append(_checked(feeds[name], wanted))
        except (PirliteError, ValueError, TypeError) as error:
            reraise_interruption(error)
            raise PirliteError(f"input {name!r}: {error}") from None
        except MemoryError as error:
            raise PirliteError(f"input {name!r}: out of memory: {error}") from None
    return arrays


def _checked(given: Any, type: TensorType) -> Tensor:
    """An array must have the input's dtype. Python numbers have none, so they take it."""
    array = given
    if given.__class__ is not np.ndarray:
        given = given.as_given if isinstance(given, LoDTensor) else given
        array = as_tensor(given)
        if isinstance(array, DeviceTensor):
            expect(type.describes(array), show_tensor(type), show_tensor(array))
            is_usable = not (type.place or array.accelerator.is_replaced)
            return array if is_usable else np.asarray(array)
    if array.dtype != type.dtype:
        if kind_of(array.dtype) not in "biufc" and not isinstance(given, np.ndarray):
            raise mismatch("an array, or a list of numbers", reprlib.repr(given))
        if kind_of(array.dtype) in "biuf" and _is_bare_numbers(given):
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
    """A list of arrays, such as [image], has their dtype."""
    if not isinstance(given, list | tuple):
        return isinstance(given, int | float)
    return all(getattr(item, "ndim", None) == 0 or _is_bare_numbers(item) for item in given)
