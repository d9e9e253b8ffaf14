"""Where an op came from: its origin, such as a line of Python, and perhaps a label.

A label is MLIR's name location around the origin, so whatever keeps a location keeps the label.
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
    """The innermost line of Python that is not pirlite's own."""
    frame = sys._getframe()
    while frame.f_back and _is_own(frame):
        frame = frame.f_back
    return _of_line(frame, frame.f_lineno)


def of_exception(error: BaseException) -> Location:
    """The line at which it left the code that pirlite had called."""
    lines = [(x, line) for x, line in traceback.walk_tb(error.__traceback__) if not _is_own(x)]
    inside = (x for x in reversed(lines) if x[0].f_globals is lines[0][0].f_globals)
    return _of_line(*next(inside)) if lines else UnknownLoc()


def _is_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _OWN


def _of_line(frame: FrameType, line: int) -> Location:
    return FileLineColLoc(StringAttr(frame.f_code.co_filename), IntAttr(line), IntAttr(0))


def named(description: str) -> Location:
    return NameLoc(StringAttr(description), NoneAttr())


def labelled(location: Location, scope: str) -> Location:
    """The location with `scope` added to the end of its label."""
    if not scope:
        return location
    return NameLoc(StringAttr(joined(label_of(location), scope)), origin_of(location))


def joined(outer: str, inner: str) -> str:
    return f"{outer}/{inner}" if outer and inner else outer or inner


def label_of(location: Location) -> str:
    """Empty if it has none."""
    return "" if origin_of(location) is location else cast(NameLoc, location).desc.data


def scopes_in(label: str) -> list[str]:
    """The outermost first. ONNX's names often start with a slash, which opens no scope."""
    return [name for name in label.split("/") if name]


def shared_by(locations: Sequence[Location]) -> Location:
    """The first one's origin, in the scopes that they all lie in."""
    labels = map(scopes_in, set(map(label_of, locations)))
    levels = map(set, zip(*labels, strict=False))
    shared = itertools.takewhile(lambda names: len(names) == 1, levels)
    return labelled(origin_of(locations[0]), "/".join(name for (name,) in shared))


def origin_of(location: Location) -> Location:
    """The location without its label."""
    if isinstance(location, NameLoc) and not isinstance(location.location, NoneAttr):
        return cast(Location, location.location)
    return location


def printable(text: str, longest: int = _LONGEST_SHOWN) -> str:
    """One short line, since labels and names come from files. A long one loses its middle."""
    if len(text) > longest:
        text = f"{text[: (longest - 3) // 2]}...{text[-((longest - 2) // 2) :]}"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def located(name: str, cause: object, location: Location) -> PirliteError:
    """An error under the name and the location of the op or the step that failed."""
    if isinstance(cause, PirliteError) and cause.is_located:  # by an op inside this one
        return cause
    error = PirliteError(f"{name}: {cause}{describe(location)}")
    error.is_located = True
    return error


def describe(location: Location) -> str:
    """The lines to put under an error message; none if the location is unknown."""
    label, location = label_of(location), origin_of(location)
    parts = [f"at {where}"] if (where := brief(location)) else []
    parts += [f"in {printable(label)}"] if label else []
    lines = f"\n  {', '.join(parts)}" if parts else ""
    if isinstance(location, FileLineColLoc):
        source = linecache.getline(location.filename.data, location.line.data).strip()
        lines += f"\n    {source}" if source else ""
    return lines


def brief(location: Location) -> str:
    """The origin alone, on one line."""
    location = origin_of(location)
    if isinstance(location, FileLineColLoc):
        return f"{Path(location.filename.data)}:{location.line.data}"
    return location.desc.data if isinstance(location, NameLoc) else ""
