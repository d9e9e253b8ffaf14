"""This module tracks an op's location: its origin, such as a line of Python, and any label.

A label is an MLIR `NameLoc` around the origin, so whatever keeps a location keeps the label.
"""

import itertools
import linecache
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import cast

from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)

from pirlite.runtime.errors import PirliteError

Location = LocationAttr

_OWN = (__name__.partition(".")[0], "contextlib")
_LONGEST_SHOWN = 200


def of_caller() -> Location:
    """Returns the location of the innermost Python frame outside pirlite."""
    frame = sys._getframe()
    while frame.f_back and _is_own(frame):
        frame = frame.f_back
    return _of_line(frame, frame.f_lineno)


def of_exception(error: BaseException) -> Location:
    """Returns the last line of the traceback that is in the module that pirlite had called."""
    lines = [(x, line) for x, line in traceback.walk_tb(error.__traceback__) if not _is_own(x)]
    inside = (x for x in reversed(lines) if x[0].f_globals is lines[0][0].f_globals)
    return _of_line(*next(inside)) if lines else UnknownLoc()


def _is_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _OWN


def _of_line(frame: FrameType, line: int) -> Location:
    return FileLineColLoc(StringAttr(frame.f_code.co_filename), IntAttr(line), IntAttr(0))


def named(description: str) -> Location:
    """Returns an origin that is only a description, such as "line 3"."""
    return NameLoc(StringAttr(description), NoneAttr())


def labelled(location: Location, scope: str) -> Location:
    """Returns the location with `scope` appended to its label."""
    if not scope:
        return location
    return NameLoc(StringAttr(joined(label_of(location), scope)), origin_of(location))


def joined(outer: str, inner: str) -> str:
    return f"{outer}/{inner}" if outer and inner else outer or inner


def label_of(location: Location) -> str:
    """Returns the location's label, or "" if it has none."""
    return "" if origin_of(location) is location else cast(NameLoc, location).desc.data


def scopes_in(label: str) -> list[str]:
    """Splits a label into scopes, outermost first. ONNX's usual leading slash opens no scope."""
    return [name for name in label.split("/") if name]


def shared_by(locations: Sequence[Location]) -> Location:
    """Returns the first location's origin, labelled with the scopes that all of them share."""
    labels = map(scopes_in, set(map(label_of, locations)))
    levels = map(set, zip(*labels, strict=False))
    shared = itertools.takewhile(lambda names: len(names) == 1, levels)
    return labelled(origin_of(locations[0]), "/".join(name for (name,) in shared))


def origin_of(location: Location) -> Location:
    """Returns the location without its label."""
    if isinstance(location, NameLoc) and not isinstance(location.location, NoneAttr):
        return cast(Location, location.location)
    return location


def printable(text: str, longest: int = _LONGEST_SHOWN) -> str:
    """Makes a name from a file fit one short line: cuts out the middle and escapes the rest."""
    if len(text) > longest:
        text = f"{text[: (longest - 3) // 2]}...{text[-((longest - 2) // 2) :]}"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def located(name: str, cause: object, location: Location) -> PirliteError:
    """Returns an error that names the failed op or builder call, and its location."""
    if isinstance(cause, PirliteError) and cause.is_located:  # by an op inside this one
        return cause
    error = PirliteError(f"{name}: {cause}{describe(location)}")
    error.is_located = True
    return error


def describe(location: Location) -> str:
    """Returns the lines to put under an error message, or "" if the location is unknown."""
    label, location = label_of(location), origin_of(location)
    parts = [f"at {where}"] if (where := brief(location)) else []
    parts += [f"in {printable(label)}"] if label else []
    lines = f"\n  {', '.join(parts)}" if parts else ""
    if isinstance(location, FileLineColLoc):
        source = linecache.getline(location.filename.data, location.line.data).strip()
        lines += f"\n    {source}" if source else ""
    return lines


def brief(location: Location) -> str:
    """Returns the origin on one line, without the label."""
    location = origin_of(location)
    if isinstance(location, FileLineColLoc):
        return f"{Path(location.filename.data)}:{location.line.data}"
    return location.desc.data if isinstance(location, NameLoc) else ""
