"""A device from a C shared library. `include/pirlite_device.h` declares its table."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from pirlite.devices.interface import BUFFER, Argument, Device, Triple, packed
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError, expect

VERSION = 1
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


class _Table(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("version", c_uint32),
        *((name, c_char_p) for name in ("name", "language", "passes", "dtypes")),
        ("max_block_size", c_int64),
        ("last_error", ctypes.CFUNCTYPE(c_char_p)),
        *((name, ctypes.CFUNCTYPE(c_int32, *types)) for name, types in _FUNCTIONS.items()),
    )


def get_include() -> str:
    """The folder of pirlite's C header, for a compiler's -I."""
    return str(Path(__file__).parents[1] / "include")


def _text(given: bytes | None) -> str:
    return (given or b"").decode(errors="replace")


def _table_of(library: ctypes.CDLL) -> _Table:
    expect(hasattr(library, "pirlite_device"), "it to export pirlite_device", "no such function")
    address = ctypes.CFUNCTYPE(c_void_p)(("pirlite_device", library))()
    expect(address, "a table from pirlite_device", "NULL")
    size, version = (c_uint32 * 2).from_address(address)
    expect(version == VERSION, f"version {VERSION} of the table", version)
    expect(size >= ctypes.sizeof(_Table), f"a table of {ctypes.sizeof(_Table)} bytes", size)
    table = _Table.from_address(address)
    required = [*_MEMORY]
    required += ["current", "set_current"] if table.count else []
    required += _STREAMS if any(getattr(table, name) for name in _STREAMS) else []
    required += ["compile", "function", "launch"] if table.language else []
    if missing := [name for name in required if not getattr(table, name)]:
        raise PirliteError(f"its table lacks {', '.join(missing)}")
    return table


class LibraryDevice(Device):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self._library = ctypes.CDLL(str(Path(path).resolve()))
            self._table = table = _table_of(self._library)
        except (OSError, PirliteError) as error:
            raise PirliteError(f"cannot load a device from {path}: {error}") from None
        language: Any = _text(table.language) or None
        self.name, self.language, self.passes = (
            _text(table.name),
            language,
            _text(table.passes) or None,
        )
        self.max_block_size = table.max_block_size or self.max_block_size
        self.dtypes = _text(table.dtypes).replace(",", " ").split() or self.dtypes

    def _call(self, name: str, *arguments: Any) -> None:
        """A function that the table leaves out has nothing to do."""
        if (function := getattr(self._table, name)) and (status := function(*arguments)):
            reason = _text(self._table.last_error()) if self._table.last_error else ""
            raise PirliteError(f"{name} gave status {status}" + f": {reason}" * bool(reason))

    def _get(self, name: str, *arguments: Any, result: Any = None) -> Any:
        result = c_void_p() if result is None else result
        self._call(name, *arguments, byref(result))
        return result.value

    def count(self) -> int:
        return int(self._get("count", result=c_int32(1)))

    def describe(self, index: int) -> str:
        return _text(self._get("describe", index, result=c_char_p()))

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
