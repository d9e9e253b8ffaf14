"""This module defines `PirliteError`, and the helpers that word its messages."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager


class PirliteError(Exception):
    """The exception that pirlite raises for a bad program, file, input or argument.

    An error about an op names the op, what was expected and found, and where the op came from.

    Examples:
        >>> try:
        ...     pl.compile("examples/digits", opt=3)
        ... except pl.PirliteError as error:
        ...     print(error)
        expected opt to be 0, 1 or 2, found 3
    """

    __module__ = "pirlite.ir.errors"  # users' doctests and pickles rely on this path
    is_located = False
    """Whether the message already names an op and its source location."""


class ShapeError(PirliteError):
    """The sizes of a call's inputs do not suit an op."""

    __module__ = PirliteError.__module__
    inputs: Mapping[str, tuple[int, ...]]

    @staticmethod
    def given(cause: object, inputs: Mapping[str, tuple[int, ...]]) -> "ShapeError":
        shapes = ", ".join(f"{name!r} of shape {list(shape)}" for name, shape in inputs.items())
        error = ShapeError(f"{cause}\n  when run with input {shapes}" if shapes else str(cause))
        error.inputs = inputs
        return error


class RuleError(PirliteError):
    """An op's shape rule failed during a call. The caller converts this to a `ShapeError`."""


def expect(holds: object, expected: str, found: object) -> None:
    """Raises "expected ..., found ..." unless `holds` is true."""
    if not holds:
        raise mismatch(expected, found)


def mismatch(expected: str, found: object) -> PirliteError:
    """Returns the error "expected ..., found ..."."""
    return PirliteError(f"expected {expected}, found {found}")


def cause_of(error: Exception) -> str:
    """Returns an exception's message, after its class name unless it is a `PirliteError`."""
    return str(error) if isinstance(error, PirliteError) else f"{type(error).__name__}: {error}"


@contextmanager
def reporting_memory(action: str) -> Iterator[None]:
    """Converts a `MemoryError` to a `PirliteError`, as a context manager or a decorator."""
    try:
        yield
    except MemoryError as error:
        raise PirliteError(f"cannot {action}: out of memory. {error}".rstrip(". ")) from None


def unknown(
    kind: str, name: object, known: Iterable[str], meant: str | None = None
) -> PirliteError:
    """Returns the error for a name that is not in `known`, with the nearest match or a list."""
    import difflib

    names = sorted(known)
    message = f"unknown {kind} {name!r}"
    is_short_list = len(names) <= 12
    # A dialect's prefix makes any two ops look alike.
    cutoff = 0.8 if "." in str(name) else 0.6
    nearest = [meant] if meant else difflib.get_close_matches(str(name), names, n=3, cutoff=cutoff)
    letters = sorted(str(name).lower())  # swapped letters, or other capitals, come first
    nearest.sort(key=lambda near: sorted(near.lower()) != letters)
    if is_short_list:
        message += f"; known: {', '.join(names) or 'none'}"
    if nearest and len(names) > 1:
        message += f"; did you mean {nearest[0]!r}?"
    return PirliteError(message)


def missing_extra(what: str, extra: str, packages: str) -> PirliteError:
    """Returns the error for an optional dependency that is not installed.

    The pip command names the packages and not the extra, as pirlite may come from a wheel or git.
    """
    return PirliteError(f"{what} needs pirlite's extra `{extra}`: run `pip install {packages}`")
