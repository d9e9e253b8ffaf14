"""Calls a library that pirlite built. It needs only NumPy, since each built wheel has a copy."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_void_p
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

VERSION = 1
DTYPES = {
    **{1: "float32", 2: "uint8", 3: "int8", 5: "int16", 6: "int32", 7: "int64", 9: "bool"},
    **{10: "float16", 11: "float64", 16: "bfloat16"},
}


class _CTensor(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("dtype", c_int32), ("rank", c_int32)),
        *(("shape", POINTER(c_int64)), ("data", c_void_p)),
    )


_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "open": (c_void_p, [c_int, c_char_p]),
    "inputs": (POINTER(_CTensor), [POINTER(c_int)]),
    "outputs": (POINTER(_CTensor), [POINTER(c_int)]),
    "instruction_set": (c_char_p, [c_void_p]),
    "run": (POINTER(_CTensor), [c_void_p, POINTER(_CTensor), c_int]),
    "free_results": (None, [c_void_p]),
    "last_error": (c_char_p, []),
    "close": (None, [c_void_p]),
}


class ShapeAndDtype(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class LoadedLibrary:
    """An open library, which is called with a dict of arrays. Threads may call it at once."""

    Error: ClassVar[type[Exception]] = RuntimeError

    def __init__(self, path: str, threads: int = 0, weights: str | None = None) -> None:
        self._c = c = self._load(path)
        self._model = c.pirlite_open(threads, weights and os.fsencode(weights))
        if not self._model:
            raise self._last_error()
        # At exit, a daemon thread might still be running the model.
        weakref.finalize(self, c.pirlite_close, self._model).atexit = False
        self.instruction_set: str = c.pirlite_instruction_set(self._model).decode()
        self._inputs, self._outputs = _listed(c.pirlite_inputs), _listed(c.pirlite_outputs)
        self._input_dtypes = [x.dtype for x in c.pirlite_inputs(None)[: len(self._inputs)]]

    def _load(self, path: str) -> ctypes.CDLL:
        try:
            c = ctypes.CDLL(path)
            version = c.pirlite_version()
        except (OSError, AttributeError) as error:
            raise self.Error(f"cannot load a library of pirlite's: {error}") from None
        if version != VERSION:
            raise self.Error(f"{path} has version {version} of the interface, not {VERSION}")
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(c, f"pirlite_{name}")
            function.restype, function.argtypes = result, arguments
        return c

    def _last_error(self) -> Exception:
        return self.Error(self._c.pirlite_last_error().decode(errors="replace"))

    @property
    def inputs(self) -> Mapping[str, Any]:
        """The shape and the dtype of each input, by name. A size of None may change."""
        return dict(self._inputs)

    @property
    def outputs(self) -> Mapping[str, Any]:
        """The shape and the dtype of each output, by name."""
        return dict(self._outputs)

    def __call__(self, feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Runs the model, and returns the outputs in order. They belong to the caller."""
        arrays = self._arrays_of(feeds)
        given = (_CTensor * len(arrays))()
        for tensor, array, dtype in zip(given, arrays, self._input_dtypes, strict=True):
            tensor.dtype, tensor.rank, tensor.data = dtype, array.ndim, array.ctypes.data
            tensor.shape = (c_int64 * array.ndim)(*array.shape)
        if not (tensors := self._c.pirlite_run(self._model, given, len(arrays))):
            raise self._last_error()
        owner, results = _Results(self._c, tensors), {}
        for index, (name, (_, dtype)) in enumerate(self._outputs.items()):
            shape = tuple((tensor := tensors[index]).shape[: tensor.rank])
            array = np.asarray(_ArrayInterface(owner, tensor.data, shape, dtype))
            results[name] = array.view(dtype) if dtype.kind == "V" else array  # bfloat16
        return results

    def _arrays_of(self, feeds: Mapping[str, Any]) -> list[NDArray[Any]]:
        if feeds.keys() != self._inputs.keys():
            raise self.Error(f"expected the inputs {list(self._inputs)}, found {list(feeds)}")
        arrays = [np.require(np.asarray(feeds[name]), None, ["C", "A"]) for name in self._inputs]
        for array, (name, (_, dtype)) in zip(arrays, self._inputs.items(), strict=True):
            if array.dtype != dtype:
                raise self.Error(f"input {name!r}: expected dtype {dtype}, found {array.dtype}")
        return arrays


class _Results:
    """Frees the results of one call when the last of its arrays has gone."""

    def __init__(self, c: ctypes.CDLL, tensors: Any) -> None:
        self._free, self._tensors = c.pirlite_free_results, tensors

    def __del__(self) -> None:
        self._free(self._tensors)


class _ArrayInterface:
    def __init__(self, owner: _Results, address: int, shape: Any, dtype: np.dtype[Any]) -> None:
        self._owner = owner
        self.__array_interface__ = dict(
            shape=shape, typestr=dtype.str, data=(address, False), version=3
        )


def _listed(function: Any) -> dict[str, ShapeAndDtype]:
    tensors = function(byref(count := c_int()))[: count.value]
    return {
        x.name.decode(): ShapeAndDtype(
            tuple(None if size < 0 else size for size in x.shape[: x.rank]), _dtype(x.dtype)
        )
        for x in tensors
    }


def _dtype(number: int) -> np.dtype[Any]:
    if DTYPES[number] == "bfloat16":
        import ml_dtypes  # noqa: F401  # it teaches NumPy the name
    return np.dtype(DTYPES[number])
