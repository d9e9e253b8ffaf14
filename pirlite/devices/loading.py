"""What loading a device and loading an engine share: entry points, and C libraries' tables."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, TypeVar

from pirlite.runtime.errors import PirliteError, cause_of, expect
from pirlite.runtime.interruptions import reraise_interruption


class _Named(Protocol):
    name: str


NamedT = TypeVar("NamedT", bound=_Named)
TableT = TypeVar("TableT", bound=ctypes.Structure)
VERSION = 1


def get_include() -> str:
    """The folder of pirlite's C header, for a compiler's -I."""
    return str(Path(__file__).parents[1] / "include")


@functools.cache
def installed(group: str) -> dict[str, Callable[[], Any]]:
    from importlib.metadata import entry_points

    return {entry.name: entry.load for entry in entry_points(group=group)}


def load_plug_in(
    name: str, built_in: Mapping[str, str], group: str, check: Callable[[Any], NamedT]
) -> NamedT:
    """An entry point gives an instance or a path, or a function that makes one."""
    found = resolve_name(built_in[name]) if name in built_in else installed(group)[name]()
    loaded = check(found() if callable(found) else found)
    expect(loaded.name == name, f"the name of its entry point, {name!r}", repr(loaded.name))
    return loaded


@contextlib.contextmanager
def unavailable(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reraise_interruption(error)
        raise PirliteError(f"{what} is not available: {cause_of(error)}") from error


def open_library(path: str | os.PathLike[str]) -> ctypes.CDLL:
    """It stays loaded for as long as the process lives."""
    try:
        return ctypes.CDLL(str(Path(path).resolve()))
    except OSError as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot load {path}: {error}") from None


def table_in(
    path: str | os.PathLike[str],
    function: str,
    layout: type[TableT],
    required: Callable[[TableT], Iterable[str]],
) -> TableT:
    library = open_library(path)
    try:
        expect(hasattr(library, function), f"it to export {function}", "no such function")
        address = ctypes.CFUNCTYPE(ctypes.c_void_p)((function, library))()
        expect(address, f"a table from {function}", "NULL")
        size, version = (ctypes.c_uint32 * 2).from_address(address)
        expect(version == VERSION, f"version {VERSION} of the table", version)
        expect(size >= ctypes.sizeof(layout), f"a table of {ctypes.sizeof(layout)} bytes", size)
        table = layout.from_address(address)
        if missing := [name for name in required(table) if not getattr(table, name)]:
            raise PirliteError(f"its table lacks {', '.join(missing)}")
    except PirliteError as error:
        raise PirliteError(f"cannot load {path}: {error}") from None
    return table


def call_in(table: Any, name: str, *arguments: Any) -> None:
    """A function that the table leaves out has nothing to do."""
    if (function := getattr(table, name)) and (status := function(*arguments)):
        reason = text_of(table.last_error()) if table.last_error else ""
        raise PirliteError(f"{name} gave status {status}" + f": {reason}" * bool(reason))


def text_of(given: bytes | None) -> str:
    return (given or b"").decode(errors="replace")
