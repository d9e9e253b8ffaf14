"""Compiles models for the stand-ins and integrations, with other runtimes' conventions."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pirlite.compiler import CompiledProgram, compile, find_compiled
from pirlite.runtime.cpu_count import usable_processors
from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import HOST

logger = logging.getLogger("pirlite")


def at_most(threads: int | None) -> int | None:
    """Caps `threads` at the usable processors. As in other runtimes, 0 or less is the default."""
    expect(hasattr(threads or 0, "__index__"), "a whole number of threads", repr(threads))
    return min(threads, usable_processors()) if threads and threads > 0 else None


@contextmanager
def raised_as(kind: type[Exception]) -> Iterator[None]:
    """Re-raises a `PirliteError` as `kind`, since callers catch their usual runtime's classes."""
    try:
        yield
    except PirliteError as error:
        raise kind(str(error)) from error.__cause__


def start(
    model: "str | os.PathLike[str] | bytes",
    threads: int | None = None,
    precision: Any = "highest",
    place: str = HOST,
) -> CompiledProgram:
    """Returns the model from the cache, or compiles it.

    Compiling logs a warning, or the wait would look like a hang.
    """
    threads = at_most(threads)
    options = {"threads": threads, "precision": precision, "place": place}
    if compiled := find_compiled(model, opt=2, engines=(), **options):
        return compiled
    cache, name = DiskCache(), "a model" if isinstance(model, bytes) else model
    later = f" Later starts use the cache in {cache.folder}." * bool(cache.limit and place == HOST)
    logger.warning("pirlite is compiling %s, which takes some seconds.%s", name, later)
    return compile(model, threads=threads, precision=precision, place=place)
