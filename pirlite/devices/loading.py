"""Loads device and engine plug-ins, from entry points and from C libraries' function tables."""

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
    """Returns the folder of the C header `pirlite.h`, for a compiler's `-I` option.

    Examples:
        >>> import os
        >>> "pirlite.h" in os.listdir(pl.get_include())
        True
    """
    return str(Path(__file__).parents[1] / "include")


@functools.cache
def installed(group: str) -> dict[str, Callable[[], Any]]:
    """Returns the loader of each installed entry point in the group, by name."""
    from importlib.metadata import entry_points

    return {entry.name: entry.load for entry in entry_points(group=group)}


def load_plug_in(
    name: str, built_in: Mapping[str, str], group: str, check: Callable[[Any], NamedT]
) -> NamedT:
    """Loads and checks a built-in or installed plug-in.

    Its entry point gives an instance or a library's path, or a function that makes either.
    """
    found = resolve_name(built_in[name]) if name in built_in else installed(group)[name]()
    loaded = check(found() if callable(found) else found)
    expect(loaded.name == name, f"the name of its entry point, {name!r}", repr(loaded.name))
    return loaded


@contextlib.contextmanager
def unavailable(what: str) -> Iterator[None]:
    """Turns any exception in the block into an error that says `what` is not available."""
    try:
        yield
    except Exception as error:
        reraise_interruption(error)
        raise PirliteError(f"{what} is not available: {cause_of(error)}") from error


def open_library(path: str | os.PathLike[str]) -> ctypes.CDLL:
    """Opens a shared library, which then stays loaded for as long as the process lives."""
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
    """Returns the table from a library's `function`, checked for version, size and entries."""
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
    """Calls a function of a C table, and raises on a non-zero status. NULL is a no-op."""
    if (function := getattr(table, name)) and (status := function(*arguments)):
        reason = text_of(table.last_error()) if table.last_error else ""
        raise PirliteError(f"{name} gave status {status}" + f": {reason}" * bool(reason))


def text_of(given: bytes | None) -> str:
    return (given or b"").decode(errors="replace")
