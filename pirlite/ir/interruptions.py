"""Lets an exception from a signal handler, such as a request's timeout, through as it is.

Python raises it at whichever line is running, so it looks like a failure of that line. Code that
catches `Exception` or `OSError` (a `TimeoutError` is one) checks for it first.
"""

import inspect
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from types import FrameType


def reraise_interruption(error: BaseException) -> None:
    """Raise the error again if it came out of a signal handler."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    installed = {getattr(signal.getsignal(x), "__code__", None) for x in signal.valid_signals()}
    for caller, frame in pairwise(frames):
        # A handler may have been uninstalled since, but it was given the frame that it interrupted.
        if frame.f_code in installed or any(x is caller for x in _arguments_of(frame)):
            raise error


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
