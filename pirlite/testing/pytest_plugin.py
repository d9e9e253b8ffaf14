"""The `golden` fixture, and its flag.

Every pytest run in the environment loads this through an entry point, also in projects that do not
use pirlite. So it imports nothing heavy, and leaves the flag to a project that defines it.
"""

import argparse
import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from pirlite.testing import UPDATE_FLAG

if TYPE_CHECKING:
    from pirlite.testing.golden import Golden

_WRITTEN = "pirlite golden file"


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, Any, None]:
    """Adds the flag only if it is asked for: any conftest.py that is found later may define it."""
    yield
    if {"-h", "--help"} & set(args) or UPDATE_FLAG in parser.parse_known_and_unknown_args(args)[1]:
        _add_flag(parser)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """If a conftest.py names this plug-in, it is too late for the hook above."""
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        _add_flag(parser)


def _add_flag(parser: pytest.Parser) -> None:
    with contextlib.suppress(argparse.ArgumentError, ValueError):  # it is defined already
        parser.getgroup("pirlite").addoption(
            UPDATE_FLAG,
            action="store_true",
            help="write missing or differing golden files",
        )


def pytest_configure(config: pytest.Config) -> None:
    """`config.getoption(UPDATE_FLAG)` has an answer even where the flag was not added."""
    for name in (UPDATE_FLAG, "update_golden"):
        vars(config.option).setdefault(name, False)


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Iterator["Golden"]:
    """Checks a pirlite program's outputs or text against files in golden/, beside the test."""
    from pirlite.testing.golden import Golden

    folder = request.path.parent / "golden" / request.path.stem
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    checker = Golden(folder, test, request.config.getoption(UPDATE_FLAG) is True)
    yield checker
    # Properties reach the summary from other processes too.
    request.node.user_properties += [(_WRITTEN, str(path)) for path in checker.written]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for listed in terminalreporter.stats.values() for report in listed)
    properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    for path in sorted({value for key, value in properties if key == _WRITTEN}):
        terminalreporter.write_line(f"wrote {path}")
