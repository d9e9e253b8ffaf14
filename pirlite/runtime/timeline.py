"""This module records what ran and when, while a `recording` is active."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, TypeAlias

Category: TypeAlias = Literal["pass", "compile", "call", "prepare", "launch"]


class Span(NamedTuple):
    """One timed piece of work."""

    category: Category
    subject: Any
    """A name, or the kernel that ran."""
    start: float
    end: float


Timeline: TypeAlias = list[Span]

_current: ContextVar[Timeline | None] = ContextVar("timeline", default=None)
current_timeline = _current.get


@contextmanager
def recording() -> Iterator[Timeline]:
    """Yields a list that collects the spans of the work in a `with` statement."""
    timeline: Timeline = []
    token = _current.set(timeline)
    try:
        yield timeline
    finally:
        _current.reset(token)


@contextmanager
def span(category: Category, subject: Any) -> Iterator[None]:
    """Times one-off work, such as a pass. Calls are timed only by a program built for timing."""
    start = time.perf_counter()
    yield
    if (timeline := _current.get()) is not None:
        timeline.append(Span(category, subject, start, time.perf_counter()))
