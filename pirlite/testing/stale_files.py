"""`StaleFiles` finds the golden files that no test checks any more.

A file is called stale only if no test that was left out, skipped or failed can be its owner. Every
pytest run imports this module.
"""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from pirlite.testing.golden_names import NAME_LENGTH, folder_of, name_of_test, plain

_KEY = "pirlite_golden"
_MARKS = {".mlir": b"pirlite.version", ".safetensors": b"pirlite.golden"}


class StaleFiles:
    """A pytest plug-in that lists stale golden files in the terminal summary.

    Each entry in `seen` pairs a module's path with the name of a test, a class or a golden file.
    """

    def __init__(self) -> None:
        kinds = "found", "collected", "passed", "failed", "checked"
        self.seen: dict[str, set[tuple[str, str]]] = {kind: set() for kind in kinds}

    def note(self, kind: str, node: pytest.Item | pytest.Collector, name: str = "") -> None:
        self.seen[kind].add((str(node.path), name or name_of_test(node.nodeid)))

    # The innermost wrapper sees a module's tests before `--last-failed` takes any out.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None:
            report = outcome.get_result()
            self.note("collected" if report.passed else "failed", collector)
            for node in report.result:
                self.note("found", node)

    # The outermost wrapper sees what `xfail` has made of the outcome.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo or not (report := outcome.get_result()).passed:
            self.note("failed", item)
        elif report.when == "call":
            self.note("passed", item)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A worker of pytest-xdist hands over what it has seen."""
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output[_KEY] = {kind: list(entries) for kind, entries in self.seen.items()}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for kind, entries in getattr(node, "workeroutput", {}).get(_KEY, {}).items():
            self.seen[kind].update(map(tuple, entries))

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            for path in sorted(filter(_is_golden, self.unchecked())):
                terminalreporter.write_line(f"stale golden file, which no test checks: {path}")

    def unchecked(self) -> Iterator[Path]:
        seen, unfinished = self.seen, defaultdict(set)
        for module, test in (seen["found"] - seen["collected"] - seen["passed"]) | seen["failed"]:
            unfinished[module].add(plain(test.partition("[")[0]).lower())
        checked = {(module, name.lower()) for module, name in seen["checked"]}
        modules = {module for module, _ in seen["passed"]}
        for module in modules:
            for path in folder_of(Path(module)).glob("*"):
                name = path.name.lower()
                may_be_owned = any(_may_own(test, name) for test in unfinished[module])
                if not (may_be_owned or (module, name) in checked):
                    yield path
        for root in {folder_of(Path(module)).parent for module in modules}:
            paths = list(root.glob("*/*"))
            stems = {x.stem.lower() for x in root.parent.glob("*") if x.is_file()} if paths else ()
            yield from (path for path in paths if path.parent.name.lower() not in stems)


def _may_own(test: str, file: str) -> bool:
    """Whether the file may belong to the test, with any parameters and any `name`.

    A class or a module stands for each of its tests.
    """
    is_whole = 0 < len(test) < NAME_LENGTH
    return bool(re.match(re.escape(test) + "[.-]" * is_whole, file))


def _is_golden(path: Path) -> bool:
    """Whether the file is one of pirlite's. Other projects have folders called golden too."""
    if path.suffix not in _MARKS:
        return False
    try:
        with path.open("rb") as file:
            start = file.read(2**20)
    except OSError:
        return False
    return _MARKS[path.suffix] in start
