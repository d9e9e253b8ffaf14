"""Names the tested releases of the integrated tools, which have no stable engine interface."""

from collections.abc import Iterator
from contextlib import contextmanager

from pirlite.runtime.errors import PirliteError, cause_of

TESTED = {"paddleocr": "3.7.0", "paddlex": "3.7.2", "rapidocr": "3.10.0"}


@contextmanager
def reaching_into(package: str) -> Iterator[None]:
    """Reports errors in code that uses a tool's internals as a mismatch of releases."""
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise misfit(package, cause_of(error)) from error


def misfit(package: str, cause: str) -> PirliteError:
    """Returns the error for a tool that is missing or does not fit, with the release to install."""
    from importlib import metadata  # slow to import

    tested = TESTED[package]
    try:
        problem = f"pirlite cannot plug into {package} {metadata.version(package)} ({cause})"
    except metadata.PackageNotFoundError:
        problem = f"{package} is not installed"
    advice = f"run `pip install {package}=={tested}`"
    return PirliteError(f"{problem}. pirlite was tested with {package} {tested}: {advice}")
