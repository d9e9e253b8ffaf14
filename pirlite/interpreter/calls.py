"""Runs one call of a program, from feeds to results, without importing the compiler."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from pirlite.runtime.cpu_count import usable_processors
from pirlite.runtime.errors import RuleError, ShapeError, expect
from pirlite.runtime.feeds import PLAIN_TYPES, ReadyFeeds, check_feeds, check_named_sizes
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import NamedSizes, TensorType

MOST_THREADS = 1024


class Runner(Protocol):
    """Runs a built program on checked arguments."""

    def run(self, arguments: Sequence[Any]) -> tuple[list[Any], Any]:
        """Returns the results, which belong to the caller, and the raw figures for `stats_of`."""

    def stats_of(self, figures: Any) -> Stats: ...

    def trim(self) -> None: ...


class _LastCall(threading.local):
    figures: Any = None


class Caller:
    """Checks a call's feeds and passes them to a runner. Several threads may call at once."""

    def __init__(
        self,
        runner: Runner,
        inputs: Mapping[str, TensorType],
        named_sizes: NamedSizes,
        lod_sources: Callable[[], Sequence[str | None]],
        keeps_values: bool = False,
    ) -> None:
        """`lod_sources` names, for each result, the input whose LoD the result inherits."""
        self.runner, self.inputs, self.lod_sources = runner, inputs, lod_sources
        self.keeps_values, self._last = keeps_values, _LastCall()
        self._ready = ReadyFeeds(inputs).arrays_of
        self.shared_sizes = {name: axes for name, axes in named_sizes.items() if len(axes) > 1}

    def call(self, feeds: Mapping[str, Any], state: Sequence[Any] = ()) -> list[Any]:
        last, arguments = self._last, None
        try:
            arguments = self._ready(feeds)
            if arguments is None and _are_plain(feeds):
                arguments = check_feeds(self.inputs, feeds)
            if arguments is not None:
                if self.shared_sizes:
                    self._check_shared_sizes(arguments)
                results, last.figures = self.runner.run(
                    [*arguments, *state] if state else arguments
                )
                return results

            from pirlite.interpreter import feeds as foreign

            arguments = foreign.check_feeds(self.inputs, feeds)
            self._check_shared_sizes(arguments)
            results, last.figures = foreign.run(self, feeds, [*arguments, *state])
        except BaseException as error:
            last.figures = None
            if arguments is None or not isinstance(error, RuleError | MemoryError):
                raise
            cause = f"out of memory: {error}" if isinstance(error, MemoryError) else error
            shapes = {name: x.shape for name, x in zip(self.inputs, arguments, strict=True)}
            raise ShapeError.given(cause, shapes) from None
        return results

    def _check_shared_sizes(self, arguments: Sequence[Any]) -> None:
        check_named_sizes(self.shared_sizes, dict(zip(self.inputs, arguments, strict=True)))

    @property
    def stats(self) -> Stats:
        """The statistics of the calling thread's last call."""
        figures = self._last.figures
        return Stats() if figures is None else self.runner.stats_of(figures)


def _are_plain(feeds: object) -> bool:
    """Whether no feed has a LoD, lies on a device or belongs to another library."""
    return isinstance(feeds, Mapping) and PLAIN_TYPES.issuperset(map(type, feeds.values()))


def thread_count(threads: int | None) -> int:
    """Validates a number of threads. None gives one for each usable processor."""
    if threads is None:
        return min(usable_processors(), MOST_THREADS)
    is_valid = isinstance(threads, int | np.integer) and 1 <= threads <= MOST_THREADS
    expect(is_valid, f"from 1 to {MOST_THREADS} threads", repr(threads))
    return int(threads)
