"""The benchmarks that need no large peer still run. Nothing here looks at a time."""

import runpy

import pytest

from tests.support import DIGITS, ROOT, python

BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.parametrize(
    ("script", "expected"), [("models.py", "ONNX Runtime    "), ("delegation.py", "delegated")]
)
def test_a_benchmark_of_models(script, expected):
    lines = python(BENCHMARKS / script, DIGITS, "--random", "--rounds", 1).splitlines()
    assert any(line.startswith(expected) and "." in line for line in lines)


def test_the_chart_shows_the_table():
    drawn = runpy.run_path(BENCHMARKS / "chart.py")["chart"]()
    assert drawn == (ROOT / "docs" / "speed.svg").read_text("utf-8"), "run benchmarks/chart.py"
