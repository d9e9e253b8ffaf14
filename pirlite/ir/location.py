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

from pirlite.ir.errors import PirliteError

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


def located(name: str, cause: object, location: Location) -> PirliteError:
    """An error under the name and the location of the op or the step that failed."""
    if isinstance(cause, PirliteError) and cause.is_located:  # by an op inside this one
        return cause
    error = PirliteError(f"{name}: {cause}{_describe(location)}")
    error.is_located = True
    return error


def _describe(location: Location) -> str:
    """The lines to put under an error message; none if the location is unknown."""
    if isinstance(location, NameLoc):
        return f"\n  at {location.desc.data}"
    if isinstance(location, FileLineColLoc):
        file, line = location.filename.data, location.line.data
        source = linecache.getline(file, line).strip()
        return f"\n  at {Path(file)}:{line}" + (f"\n    {source}" if source else "")
    return ""
