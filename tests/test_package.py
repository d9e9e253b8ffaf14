import os
import pkgutil
import zipfile
from pathlib import Path

import pytest

import pirlite as pl
from tests import public_surface
from tests.support import DIGITS, ROOT, python, reference_case


def test_slow_imports_wait_until_they_are_needed():
    script = f"""
import sys, numpy as np, pirlite as pl
for opt in (0, 1, 2):
    pl.compile(pl.load({str(DIGITS)!r}), opt)({{"image": np.zeros((1, 1, 8, 8), "float32")}})
    print("llvmlite" in sys.modules)
print("ml_dtypes" in sys.modules)
"""
    assert python("-c", script).split() == ["False", "False", "True", "False"]


def test_the_example_reads_digits():
    assert "193 of 200 held-out digits are right" in python(DIGITS / "predict.py")


def test_the_command_starts():
    assert "on NumPy: none" in python("-m", "pirlite", "run", DIGITS, "--random")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"opt": 3}, "opt to be 0, 1 or 2"),
        ({"threads": "2"}, "from 1 to 1024 threads"),
        ({"engines": "fake_cpu"}, "a list of engine names"),
        ({"program": 3}, "expected a Program, or a model's path, found int"),
        ({"program": "model.json"}, "there is no model at model.json"),
    ],
)
def test_compile_checks_its_arguments(arguments, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.compile(**{"program": reference_case()} | arguments)


def test_the_public_surface_is_as_listed():
    """A line may be added, or gain optional arguments at its end. No other change is allowed."""
    assert list(public_surface.lines()) == public_surface.PATH.read_text("utf-8").splitlines()


def test_the_version_is_the_projects():
    assert f'version = "{pl.__version__}"' in (ROOT / "pyproject.toml").read_text("utf-8")


@pytest.mark.parametrize(
    "name",
    [
        "pirlite.compiler:_unpickled",
        "pirlite.ir.pickled:from_plain",
        "pirlite.ir.errors:PirliteError",
        "pirlite.cli.main:main",
        "pirlite.testing.pytest_plugin:golden",
        "pirlite.codegen.pool:Compiler",
        "pirlite.kernels.registry:Tally",
    ],
)
def test_a_path_that_released_code_names_stays(name):
    assert callable(pkgutil.resolve_name(name))


def test_an_image_gets_its_label():
    label = python(ROOT / "examples" / "classify.py", DIGITS, DIGITS / "seven.png")
    assert label.startswith("seven (")


def test_the_wheel_runs_a_model_alone(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(*tmp_path.glob("*-py3-none-any.whl")) as wheel:
        wheel.extractall(tmp_path)
        names = {Path(name).name for name in wheel.namelist()}
    assert {"py.typed", "pirlite.h", "LICENSE"} <= names
    script = f"""
import sys, pirlite.cli.main
sys.modules.update(dict.fromkeys(["paddle", "onnx", "onnxruntime", "pyopencl", "distributed"]))
pirlite.cli.main.main(["run", {str(DIGITS)!r}, "--random"])
print(pirlite.__file__)
"""
    text = python("-c", script, cwd=tmp_path, env=os.environ | {"PATH": ""})
    assert "on NumPy: none" in text
    assert Path(text.splitlines()[-1]).samefile(tmp_path / "pirlite" / "__init__.py")
