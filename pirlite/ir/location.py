"""Where an op came from, for error messages."""

import linecache
import sys
from pathlib import Path

from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)

from pirlite.ir.errors import OpError, PirliteError

Location = LocationAttr

_OWN = (__name__.partition(".")[0], "contextlib")


def of_caller() -> Location:
    """The innermost line of Python that is not pirlite's own."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN:
        frame = frame.f_back
    return FileLineColLoc(StringAttr(frame.f_code.co_filename), IntAttr(frame.f_lineno), IntAttr(0))


def named(description: str) -> Location:
    return NameLoc(StringAttr(description), NoneAttr())


def located(name: str, error: PirliteError, location: Location) -> OpError:
    """The error, under the name and the location of the op or the step that failed."""
    if isinstance(error, OpError):  # an op inside it has been named already
        return error
    return OpError(f"{name}: {error}{describe(location)}")


def describe(location: Location) -> str:
    """The lines to put under an error message; none if the location is unknown."""
    if isinstance(location, NameLoc):
        return f"\n  at {location.desc.data}"
    if isinstance(location, FileLineColLoc):
        file, line = location.filename.data, location.line.data
        source = linecache.getline(file, line).strip()
        return f"\n  at {Path(file)}:{line}" + (f"\n    {source}" if source else "")
    return ""
