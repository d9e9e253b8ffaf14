import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pirlite as pl
from pirlite.testing.golden import Golden
from tests.support import ROOT, example_in, program_of, python

SUITE = """
import pytest, pirlite as pl

class TestModel:
    @pytest.mark.parametrize("name", ["a/b", "a:b", "A", "a"])
    def test_it(self, golden, name):
        b = pl.Builder()
        b.fetch(b.data("x", [2]) * FACTOR, name)
        golden.outputs(b.program, {"x": [1, 2]})
        golden.text(b.program)
"""


def test_the_manuals_example(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (path := tmp_path / "test_digits.py").write_text(example_in("testing.md"))
    assert "wrote " in python("-m", "pytest", "-q", "--update-golden", path, cwd=tmp_path)


def test_the_plugin(tmp_path):
    def run(factor, *flags):
        (tmp_path / "test_model.py").write_text(SUITE.replace("FACTOR", factor))
        line = [sys.executable, "-B", "-m", "pytest", "-q", *flags]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout

    missing = run("2")
    assert all(
        x in missing for x in ("4 failed", "it is missing", "run pytest with --update-golden")
    )
    assert run("2", "--update-golden").count("wrote ") == 8
    assert len({path.name.lower() for path in tmp_path.glob("golden/test_model/*")}) == 8
    assert "4 passed" in run("2")
    assert "worst at [1]: 6.0, expected 4.0" in run("3")


OWN_FLAG = "def pytest_addoption(parser): parser.addoption('--update-golden', action='store_true')"
NAMED_PLUGIN = "pytest_plugins = 'pirlite.testing.pytest_plugin'"
UNTOUCHED = """
import sys
def test_it(request):
    assert request.config.getoption("--update-golden") is {}
    assert not {{"numpy", "xdsl", "llvmlite"}} & sys.modules.keys()
"""


@pytest.mark.parametrize(
    ("folder", "conftest", "flags"),
    [
        (".", "", []),
        (".", "", ["--update-golden", "--numprocesses=1"]),
        (".", OWN_FLAG, ["--update-golden"]),
        ("found/late", OWN_FLAG, []),
        (".", NAMED_PLUGIN, ["--update-golden", "-pno:pirlite"]),
    ],
)
def test_the_plugin_leaves_other_projects_alone(folder, conftest, flags, tmp_path):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / "conftest.py").write_text(conftest)
    (tmp_path / folder / "test_it.py").write_text(UNTOUCHED.format(bool(flags)))
    assert "1 passed" in python("-m", "pytest", "-q", *flags, cwd=tmp_path)


@pytest.fixture
def against(tmp_path):
    def check(stored, now, **options):
        Golden(tmp_path, "test", is_updating=True).outputs(stored, tolerance=0)
        Golden(tmp_path, "test").outputs(now, **options)

    return check


def y(values, dtype="float32"):
    return {"y": np.array(values, dtype)}


@pytest.mark.parametrize(
    ("stored", "now", "options"),
    [
        (y([1, np.nan, np.inf]), y([1.00001, np.nan, np.inf]), {}),
        (y([1], "float16"), y([1.001], "float16"), {}),
        (y([1], ml_dtypes.bfloat16), y([1.01], ml_dtypes.bfloat16), {}),
        (y([1]), y([1.1]), {"tolerance": {"float32": 0.1}}),
        (y([9], "int32"), y([10], "int32"), {"tolerance": {"int32": 0.1}}),
        (y([0]), y([1e-7]), {"atol": 1e-6}),
        (y([]), y([]), {}),
        (y(3), y(3), {}),
        ({"__metadata__": np.eye(3)[::-1].T}, {"__metadata__": np.eye(3)[::-1].T.copy()}, {}),
    ],
)
def test_what_passes(against, stored, now, options):
    against(stored, now, **options)


@pytest.mark.parametrize(
    ("stored", "now", "message"),
    [
        (
            y([1, 2, 3]),
            y([1, 2.5, 4]),
            r"2 of 3 elements differ \(66.7%\), by up to 1\n  worst at \[2\]",
        ),
        (y([1e30, 1, 1]), y([1e30, 1.01, 1]), r"worst at \[1\]"),
        (y([0, 0, -1e9]), y([0, 7, -1e9]), "by up to 7"),
        (
            y([0.5, *range(-(10**6), -(10**6) + 9)]),
            y([1.5, *range(-(10**6), -(10**6) + 9)]),
            "by up to 1",
        ),
        (y([1e-20]), y([2e-20]), "by up to 1e-20"),
        (y([1], "float64"), y([1 + 1e-8], "float64"), "1 of 1"),
        (y([2**62], "int64"), y([2**62 + 1], "int64"), "by up to 1"),
        (y([np.inf]), y([-np.inf]), "by up to inf"),
        (y(1), y(np.nan), r"at \[\]: nan, expected 1.0"),
        (y([1]), y([[1]]), r"it is float32\[1, 1\], not float32\[1\]"),
        (y([1]), y([1], "float64"), "it is float64"),
        (y([1]), y([1]) | {"z": [1]}, r"the outputs are \['y', 'z'\], not \['y'\]"),
        (y([1]), {"y": pl.LoDTensor([1.0], [[0, 1]])}, r"its LoD is \[\[0, 1\]\], not \[\]"),
    ],
)
def test_what_fails(against, stored, now, message):
    with pytest.raises(AssertionError, match=message):
        against(stored, now)


def test_text_shows_a_diff_and_ignores_comments(tmp_path):
    program = program_of(lambda b, x: b.relu(x), x=[2])
    (tmp_path / "test.mlir").write_bytes(f"// why\n{program}".replace("\n", "\r\n").encode())
    Golden(tmp_path, "test").text(program)
    with pytest.raises(AssertionError, match=r"-  %1 = pd_op.relu.*\n\+  %1 = pd_op.abs"):
        Golden(tmp_path, "test").text(program, passes=pl.rewrite("relu(x)")(lambda b, x: b.abs(x)))


def test_an_update_leaves_a_passing_file_alone(tmp_path):
    for values, is_written in ([1], True), ([1.000001], False), ([2], True):
        (golden := Golden(tmp_path, "test", is_updating=True)).outputs(y(values))
        assert bool(golden.written) == is_written
    with pytest.raises(pl.PirliteError, match="a `name` of its own for each check"):
        golden.outputs(y([3]))


def test_version_1_stays_readable_and_a_damaged_or_later_file_fails(tmp_path):
    outputs = {
        "rows": pl.LoDTensor(np.array([0.5, -2], ml_dtypes.bfloat16), [[0, 1, 2]]),
        **y(7, "int64"),
    }
    path = Path(shutil.copy(Path(__file__).with_name("version_1.safetensors"), tmp_path))
    Golden(tmp_path, "version_1").outputs(outputs, tolerance=0)
    whole = path.read_bytes()
    for contents, message in (
        (whole[:-1], "not a whole file"),
        (whole.replace(b": 1,", b": 2,"), "expected version 1, found 2"),
    ):
        path.write_bytes(contents)
        with pytest.raises(AssertionError, match=message):
            Golden(tmp_path, "version_1").outputs(outputs)
