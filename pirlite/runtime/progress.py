"""This module shows progress bars: only for a command, on a terminal, and after a short delay."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 0.5
_is_shown = ContextVar("progress is shown", default=False)


@contextmanager
def showing_progress(is_shown: bool = True) -> Iterator[None]:
    token = _is_shown.set(is_shown and sys.stderr.isatty())
    try:
        yield
    finally:
        _is_shown.reset(token)


def progress(items: Iterable[T], label: str) -> Iterable[T]:
    if not _is_shown.get():
        return items
    from tqdm import tqdm

    return tqdm(items, label, leave=False, delay=_PATIENCE_SECONDS, unit="")
