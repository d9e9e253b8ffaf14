"""Wraps a C shared library as a `Device`. `include/pirlite.h` declares its function table."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any

from pirlite.devices.interface import BUFFER, Argument, Device, Triple, packed
from pirlite.devices.loading import call_in, table_in, text_of
from pirlite.runtime.dtypes import Array

_TYPES = (BUFFER, "int32", "int64", "float32", "float64")
_OUT, _TRIPLE = POINTER(c_void_p), c_int64 * 3
_COPY = (c_void_p, c_void_p, c_uint64, c_void_p)

_SEVERAL = {
    "count": (POINTER(c_int32),),
    "describe": (c_int32, POINTER(c_char_p)),
    "current": (POINTER(c_int32),),
    "set_current": (c_int32,),
}
_MEMORY = {
    "allocate": (c_uint64, _OUT),
    "free": (c_void_p,),
    **dict.fromkeys(("copy_to_device", "copy_to_host", "copy_on_device"), _COPY),
}
_STREAMS = {
    "create_stream": (_OUT,),
    "destroy_stream": (c_void_p,),
    "synchronize": (c_void_p,),
    "record_event": (c_void_p, _OUT),
    "wait_event": (c_void_p, c_void_p),
    "synchronize_event": (c_void_p,),
    "destroy_event": (c_void_p,),
}
_KERNELS = {
    "compile": (c_char_p, _OUT),
    "function": (c_void_p, c_char_p, _OUT),
    "unload": (c_void_p,),
    "launch": (c_void_p, c_void_p, c_int64, POINTER(c_int64), POINTER(c_int64), c_int64, c_void_p),
}
_FUNCTIONS: dict[str, Any] = {**_SEVERAL, **_MEMORY, **_STREAMS, **_KERNELS}


class _CDeviceTable(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("version", c_uint32),
        *((name, c_char_p) for name in ("name", "language", "passes", "dtypes")),
        ("max_block_size", c_int64),
        ("last_error", ctypes.CFUNCTYPE(c_char_p)),
        *((name, ctypes.CFUNCTYPE(c_int32, *types)) for name, types in _FUNCTIONS.items()),
    )


def _required(table: _CDeviceTable) -> list[str]:
    required = [*_MEMORY]
    required += ["current", "set_current"] if table.count else []
    required += _STREAMS if any(getattr(table, name) for name in _STREAMS) else []
    return required + (["compile", "function", "launch"] if table.language else [])


class LibraryDevice(Device):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._table = table = table_in(path, "pirlite_device", _CDeviceTable, _required)
        language: Any = text_of(table.language) or None
        self.name, self.language = text_of(table.name), language
        self.passes = text_of(table.passes) or None
        self.max_block_size = table.max_block_size or self.max_block_size
        self.dtypes = text_of(table.dtypes).replace(",", " ").split() or self.dtypes

    def _call(self, name: str, *arguments: Any) -> None:
        call_in(self._table, name, *arguments)

    def _get(self, name: str, *arguments: Any, result: Any = None) -> Any:
        result = c_void_p() if result is None else result
        self._call(name, *arguments, byref(result))
        return result.value

    def count(self) -> int:
        return int(self._get("count", result=c_int32(1)))

    def describe(self, index: int) -> str:
        return text_of(self._get("describe", index, result=c_char_p()))

    def current(self) -> int:
        return int(self._get("current", result=c_int32(0)))

    def set_current(self, index: int) -> None:
        self._call("set_current", index)

    def allocate(self, size: int) -> Any:
        return self._get("allocate", size) or 0

    def free(self, buffer: Any) -> None:
        self._call("free", buffer)

    def copy_to_device(self, buffer: Any, array: Array, stream: Any) -> None:
        self._call("copy_to_device", buffer, array.ctypes.data, array.size, stream)

    def copy_to_host(self, array: Array, buffer: Any, stream: Any) -> None:
        self._call("copy_to_host", array.ctypes.data, buffer, array.size, stream)

    def copy_on_device(self, target: Any, source: Any, size: int, stream: Any) -> None:
        self._call("copy_on_device", target, source, size, stream)

    def create_stream(self) -> Any:
        return self._get("create_stream")

    def destroy_stream(self, stream: Any) -> None:
        self._call("destroy_stream", stream)

    def synchronize(self, stream: Any) -> None:
        self._call("synchronize", stream)

    def record_event(self, stream: Any) -> Any:
        return self._get("record_event", stream)

    def wait_event(self, stream: Any, event: Any) -> None:
        self._call("wait_event", stream, event)

    def synchronize_event(self, event: Any) -> None:
        self._call("synchronize_event", event)

    def destroy_event(self, event: Any) -> None:
        self._call("destroy_event", event)

    def compile(self, source: str) -> Any:
        return self._get("compile", source.encode())

    def function(self, module: Any, name: str) -> Any:
        return self._get("function", module, name.encode())

    def unload(self, module: Any) -> None:
        self._call("unload", module)

    def launch(
        self,
        kernel: Any,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_memory_bytes: int,
        stream: Any,
    ) -> None:
        tagged = (
            x for each in arguments for x in (Argument("int64", _TYPES.index(each.type)), each)
        )
        geometry = _TRIPLE(*grid), _TRIPLE(*block), shared_memory_bytes
        self._call("launch", kernel, packed(list(tagged)), len(arguments), *geometry, stream)
