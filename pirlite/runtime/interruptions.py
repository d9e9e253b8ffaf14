"""Lets an exception from a signal handler, such as a request's timeout, through as it is.

Python raises it at whichever line is running, so it looks like a failure of that line. Code that
catches one of Python's own exceptions checks for it first. (A `TimeoutError` is an `OSError`.)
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
    """Raise the error, or what a library made it of, if that came out of a signal handler."""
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
    """`contextlib.suppress`, except for an interruption."""
    try:
        yield
    except kinds as error:
        reraise_interruption(error)


def _arguments_of(frame: FrameType) -> list[object]:
    names, rest, _, values = inspect.getargvalues(frame)
    others = values.get(rest) if rest else None
    return [*map(values.get, names), *(others if isinstance(others, tuple) else ())]
