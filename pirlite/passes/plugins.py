"""This module loads users' plug-ins, and finds passes in files, modules and entry points."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path

from pirlite.devices.loading import open_library
from pirlite.devices.registry import register_device
from pirlite.engines.registry import register_engine
from pirlite.ir import location
from pirlite.passes.base import DEFAULT, PASSES, Pass, pass_of_function
from pirlite.runtime.errors import PirliteError, cause_of, expect, unknown
from pirlite.runtime.interruptions import reraise_interruption

ENTRY_POINTS = "pirlite.passes"


def load_plugin(source: str | os.PathLike[str]) -> None:
    """Load a plug-in, so that the passes, ops, devices or engines that it defines are registered.

    Args:
        source: The path of a `.py` file to run, the name of a module to import, or the path of a
            C library (`.so`, `.dylib` or `.dll`) that holds a device or an engine.

    Raises:
        PirliteError: If the plug-in cannot be found, or fails as it loads.
    """
    expect(isinstance(source, str | os.PathLike), "a file or a module's name", repr(source))
    path = Path(source)
    with _blaming(f"plug-in {source}"):
        if path.suffix in (".so", ".dylib", ".dll"):
            _load_library(path)
        elif path.suffix == ".py" or len(path.parts) > 1:
            _run_file(path)
        else:
            importlib.import_module(str(source))


def _load_library(path: Path) -> None:
    library = open_library(path)
    if hasattr(library, "pirlite_device") or not hasattr(library, "pirlite_engine"):
        register_device(path)
    if hasattr(library, "pirlite_engine"):
        register_engine(path)


def _run_file(path: Path) -> None:
    """Executes a Python file. An import's bytecode cache would miss an edit within the second."""
    code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    module = types.ModuleType(f"pirlite_plugin_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path.absolute()), module
    sys.path.insert(0, folder := str(path.resolve().parent))  # as for a script
    try:
        exec(code, vars(module))
    finally:
        sys.path.remove(folder)


@contextlib.contextmanager
def _blaming(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reraise_interruption(error)
        cause = cause_of(error)
        line = location.describe(location.of_exception(error))
        raise PirliteError(f"cannot load {plugin}: {cause}{line}") from error


@functools.cache
def load_entry_points() -> list[str]:
    """Loads every pass entry point, once, and returns an error message for each broken one."""
    from importlib.metadata import entry_points

    complaints = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            with _blaming(f"entry point {entry.name} ({entry.value})"):
                _adopt(entry.name, entry.load())
        except PirliteError as error:
            complaints.append(str(error))
    return complaints


def _adopt(name: str, loaded: object) -> None:
    """Registers a loaded pass or function under its entry point's name too."""
    cls = type(loaded) if isinstance(loaded, Pass) else loaded
    if isinstance(cls, type) and issubclass(cls, Pass):
        PASSES.setdefault(name, cls)
    elif inspect.isfunction(loaded):
        pass_of_function(loaded, name)
    else:
        expect(inspect.ismodule(loaded), "a pass, a function or a module", repr(loaded))


def find_pass(name: str) -> type[Pass]:
    """Returns the pass class of that name. An unknown name loads the entry points first."""
    complaints = [] if name in PASSES else load_entry_points()
    if name not in PASSES:
        raise PirliteError("\n".join([str(unknown("pass", name, [*PASSES, DEFAULT])), *complaints]))
    return PASSES[name]


def list_passes() -> dict[str, str]:
    """List the known passes, including those that packages offer through entry points.

    Returns:
        The first line of each pass's docstring, by the pass's name, in alphabetical order.

    Examples:
        >>> "fold_constants" in pl.list_passes()
        True
    """
    load_entry_points()
    return {
        name: (cls.__doc__ or "").strip().split("\n")[0] for name, cls in sorted(PASSES.items())
    }
