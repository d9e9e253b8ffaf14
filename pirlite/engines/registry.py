"""Keeps the engines by name. A built-in or installed engine is loaded on first use."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from pirlite.devices.loading import installed, load_plug_in, unavailable
from pirlite.engines.interface import Engine
from pirlite.runtime.errors import expect, unknown

ENTRY_POINTS = "pirlite.engines"
_BUILT_IN = {
    "fake_cpu": "pirlite.engines.fake_cpu:FakeEngine",
    "onnxruntime": "pirlite.engines.onnxruntime:OnnxRuntime",
}

_engines: dict[str, Engine] = {}
_given: ContextVar[Mapping[str, Engine]] = ContextVar("engines", default=MappingProxyType({}))


def register_engine(engine: Engine | str | os.PathLike[str]) -> None:
    """Registers an engine, so that its name can be used in `engines=[...]` and in engine ops.

    The engine replaces any earlier engine of the same name.

    Args:
        engine: An instance of a subclass of `Engine`, or the path of a C shared library that
            exports `pirlite_engine`.

    Raises:
        PirliteError: If the library cannot be loaded, or the argument is no engine with a name.
    """
    checked = _checked(engine)
    _engines[checked.name] = checked


def _checked(engine: Any) -> Engine:
    if isinstance(engine, str | os.PathLike):
        from pirlite.engines.c_library import LibraryEngine

        engine = LibraryEngine(engine)
    expect(isinstance(engine, Engine), "an instance of a subclass of Engine", repr(engine))
    name = getattr(engine, "name", None)
    expect(isinstance(name, str) and name, "an engine with a name", repr(engine))
    checked: Engine = engine
    return checked


def find_engine(name: str) -> Engine:
    if isinstance(name, str) and (engine := _given.get().get(name) or _engines.get(name)):
        return engine
    offered = installed(ENTRY_POINTS)
    if not isinstance(name, str) or name not in {*_BUILT_IN, *offered}:
        raise unknown("engine", name, {*_BUILT_IN, *_engines, *offered})
    with unavailable(f"engine {name}"):
        engine = load_plug_in(name, _BUILT_IN, ENTRY_POINTS, _checked)
    return _engines.setdefault(name, engine)


@contextmanager
def using(engines: Sequence[str | Engine]) -> Iterator[list[str]]:
    """Yields the engines' names. Inside the block, these engines hide registered namesakes."""
    expect(isinstance(engines, list | tuple), "a list of engine names", repr(engines))
    found = [find_engine(each) if isinstance(each, str) else _checked(each) for each in engines]
    names = [engine.name for engine in found]
    expect(len(set(names)) == len(names), "each engine's name once", names)
    token = _given.set({**_given.get(), **dict(zip(names, found, strict=True))})
    try:
        yield names
    finally:
        _given.reset(token)
