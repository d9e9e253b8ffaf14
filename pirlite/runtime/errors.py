"""The one exception that users see, and help for wording it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager


class PirliteError(Exception):
    """Something is wrong with a program, a file, an input or an argument."""

    __module__ = "pirlite.ir.errors"  # users' doctests and pickles name it so
    is_located = False
    """Whether its message names an op, and where that op came from."""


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
    """An op's shape rule has failed during a call. The caller makes a `ShapeError` of it."""


def expect(holds: object, expected: str, found: object) -> None:
    if not holds:
        raise mismatch(expected, found)


def mismatch(expected: str, found: object) -> PirliteError:
    return PirliteError(f"expected {expected}, found {found}")


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, PirliteError) else f"{type(error).__name__}: {error}"


@contextmanager
def reporting_memory(action: str) -> Iterator[None]:
    """Turns an allocation that the system refuses into pirlite's error. It also decorates."""
    try:
        yield
    except MemoryError as error:
        raise PirliteError(f"cannot {action}: out of memory. {error}".rstrip(". ")) from None


def unknown(
    kind: str, name: object, known: Iterable[str], meant: str | None = None
) -> PirliteError:
    """The error for a name that is not among `known`: it offers the nearest, or lists them."""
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
    """pirlite may have come from a wheel or from git, so the command names the packages."""
    return PirliteError(f"{what} needs pirlite's extra `{extra}`: run `pip install {packages}`")
