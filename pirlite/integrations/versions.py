"""The tools have no stable interface for engines, so this says which releases are known to fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from pirlite.runtime.errors import PirliteError, cause_of

TESTED = {"paddleocr": "3.7.0", "paddlex": "3.7.2", "rapidocr": "3.10.0"}


@contextmanager
def reaching_into(package: str) -> Iterator[None]:
    """For code that uses the parts of a tool which another release may lack."""
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise misfit(package, cause_of(error)) from error


def misfit(package: str, cause: str) -> PirliteError:
    from importlib import metadata  # slow to import

    tested = TESTED[package]
    try:
        problem = f"pirlite cannot plug into {package} {metadata.version(package)} ({cause})"
    except metadata.PackageNotFoundError:
        problem = f"{package} is not installed"
    advice = f"run `pip install {package}=={tested}`"
    return PirliteError(f"{problem}. pirlite was tested with {package} {tested}: {advice}")
