"""This module lets an exception from a signal handler, such as a timeout, propagate unchanged.

Python raises such an exception at whichever line is running, so it looks like a failure of that
line. Code that catches a built-in exception therefore calls `reraise_interruption` first. (A
`TimeoutError` is an `OSError`.)
"""

import inspect
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from types import FrameType


def reraise_interruption(error: BaseException) -> None:
    """Re-raises the error, or an exception in its context, if a signal handler raised that."""
    # The caller's caller may be handling an older exception, which is then the context of ours.
    outer = {frame for frame, _ in traceback.walk_stack(sys._getframe(1))} - set(_frames_of(error))
    installed = {getattr(signal.getsignal(x), "__code__", None) for x in signal.valid_signals()}
    suspect: BaseException | None = error
    while suspect is not None and outer.isdisjoint(frames := _frames_of(suspect)):
        for caller, frame in pairwise(frames):
            # A handler may be uninstalled by now, but it was given the frame that it interrupted.
            if frame.f_code in installed or any(x is caller for x in _arguments_of(frame)):
                raise suspect
        suspect = suspect.__context__


def _frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


@contextmanager
def ignoring(*kinds: type[Exception]) -> Iterator[None]:
    """Acts as `contextlib.suppress`, but lets an exception from a signal handler through."""
    try:
        yield
    except kinds as error:
        reraise_interruption(error)


def _arguments_of(frame: FrameType) -> list[object]:
    names, rest, _, values = inspect.getargvalues(frame)
    others = values.get(rest) if rest else None
    return [*map(values.get, names), *(others if isinstance(others, tuple) else ())]
