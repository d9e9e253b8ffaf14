"""This pytest plug-in provides the `golden` fixture and its flags.

Every pytest run in the environment loads it through an entry point, also in projects that do not
use pirlite. So it imports nothing heavy, and leaves the update flag to a project that defines its
own. Any other flag has pirlite in its name.
"""

import argparse
import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from pirlite.testing import FORCE_FLAG, UPDATE_FLAG
from pirlite.testing.golden_names import folder_of, name_of_test
from pirlite.testing.stale_files import StaleFiles

if TYPE_CHECKING:
    from pirlite.testing.golden import Golden

_WRITTEN = "pirlite golden file"
_STALE_FILES = "pirlite-stale-files"
_HELP = {
    UPDATE_FLAG: "write missing or differing golden files",
    FORCE_FLAG: f"as {UPDATE_FLAG}, but also write outputs that differ from those of opt=0",
}


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, Any, None]:
    """Adds the update flag only if it is used, since a conftest.py found later may define it."""
    yield
    if {"-h", "--help"} & set(args) or UPDATE_FLAG in parser.parse_known_and_unknown_args(args)[1]:
        _add_flag(parser, UPDATE_FLAG)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Adds the force flag, and the update flag if a conftest.py has been loaded already.

    If a conftest.py names this plug-in, it is too late for `pytest_load_initial_conftests`.
    """
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        _add_flag(parser, UPDATE_FLAG)
    _add_flag(parser, FORCE_FLAG)


def _add_flag(parser: pytest.Parser, flag: str) -> None:
    with contextlib.suppress(argparse.ArgumentError, ValueError):  # it is defined already
        parser.getgroup("pirlite").addoption(flag, action="store_true", help=_HELP[flag])


def pytest_configure(config: pytest.Config) -> None:
    """Makes `config.getoption(UPDATE_FLAG)` work without the flag, and registers `StaleFiles`."""
    for name in (UPDATE_FLAG, "update_golden"):
        vars(config.option).setdefault(name, False)
    config.pluginmanager.register(StaleFiles(), _STALE_FILES)


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Iterator["Golden"]:
    """Checks a pirlite program's outputs or text against files in golden/, beside the test."""
    from pirlite.testing.golden import Golden

    config, node = request.config, request.node
    is_forced = config.getoption(FORCE_FLAG)
    is_updating = is_forced or config.getoption(UPDATE_FLAG) is True
    checker = Golden(
        folder_of(request.path), name_of_test(node.nodeid), is_updating, is_forced=is_forced
    )
    yield checker
    stale_files: Any = config.pluginmanager.get_plugin(_STALE_FILES)
    for path in checker.checked:
        stale_files.note("checked", node, path.name)
    # Properties reach the summary from other processes too.
    node.user_properties += [(_WRITTEN, str(path)) for path in checker.written]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for listed in terminalreporter.stats.values() for report in listed)
    properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    for path in sorted({value for key, value in properties if key == _WRITTEN}):
        terminalreporter.write_line(f"wrote {path}")
