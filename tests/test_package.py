import pytest

import pirlite as pl
from tests.support import DIGITS, python, reference_case


def test_only_opt_2_imports_llvm():
    script = f"""
import sys, numpy as np, pirlite as pl
for opt in (0, 1, 2):
    pl.compile(pl.load({str(DIGITS)!r}), opt)({{"image": np.zeros((1, 1, 8, 8), "float32")}})
    print("llvmlite" in sys.modules)
"""
    assert python("-c", script).split() == ["False", "False", "True"]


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
        ({"program": "model.json"}, "expected a Program, found str"),
    ],
)
def test_compile_checks_its_arguments(arguments, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.compile(**{"program": reference_case()} | arguments)
