"""The `golden` fixture, and its flag. pytest finds this through an entry point."""

from collections.abc import Iterator
from typing import Any

import pytest

from pirlite.testing.golden import UPDATE_FLAG, Golden

_WRITTEN = "pirlite golden file"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("pirlite").addoption(
        UPDATE_FLAG, action="store_true", help="write the golden files that are missing or differ"
    )


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Iterator[Golden]:
    """Checks a pirlite program's outputs or text against files in golden/, beside the test."""
    folder = request.path.parent / "golden" / request.path.stem
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    checker = Golden(folder, test, request.config.getoption(UPDATE_FLAG))
    yield checker
    # Properties reach the summary from other processes too.
    request.node.user_properties += [(_WRITTEN, str(path)) for path in checker.written]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for listed in terminalreporter.stats.values() for report in listed)
    properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    for path in sorted({value for key, value in properties if key == _WRITTEN}):
        terminalreporter.write_line(f"wrote {path}")
