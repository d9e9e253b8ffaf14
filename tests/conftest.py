import gc
import io
import re
import shlex
from collections import Counter

import pytest

pytest.register_assert_rewrite("tests.support")

from pirlite.cli.main import main  # noqa: E402
from pirlite.devices import registry  # noqa: E402
from pirlite.engines import registry as engines  # noqa: E402
from pirlite.passes.base import PASSES  # noqa: E402
from tests.oracle.child import Paddle  # noqa: E402
from tests.support import DIGITS, is_in_share, reseed  # noqa: E402


@pytest.fixture(autouse=True)
def _same_noise_in_any_order():
    reseed()


@pytest.fixture(autouse=True)
def _nothing_registered_outlives_its_test():
    known = dict(PASSES)
    yield
    PASSES.clear()
    PASSES.update(known)
    for name in registry._devices.keys() - registry._BUILT_IN.keys():
        del registry._devices[name]
    engines._engines.clear()


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `pirlite` in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        status = main([str(DIGITS) if word == "DIGITS" else word for word in shlex.split(line)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def paddle():
    child = Paddle()
    yield child
    child.close()


@pytest.fixture(autouse=True, scope="session")
def _disk_cache_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIRLITE_CACHE_DIR", str(tmp_path_factory.mktemp("code")))
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("opencl")))
        patch.setenv("PYOPENCL_NO_CACHE", "1")
        yield


def _repeats_others(item):
    """A kernel at another width than the host's, an op's further sample, or a sweep."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    is_further = "sample" in given and re.search(r"\.\w+-[1-9]", item.callspec.id)
    return given.get("every_width", "host") != "host" or is_further or "test_sweep[" in item.name


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if is_in_share(item.name) or not _repeats_others(item)]


def pytest_collection_finish():
    """Or each full collection of garbage walks thousands of test items, and their imports."""
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would give one for each test."""
    skipped = terminalreporter.stats.get("skipped", ())
    for reason, count in Counter(report.longrepr[2] for report in skipped).items():
        terminalreporter.write_line(f"{count} skipped: {reason.removeprefix('Skipped: ')}")
