"""Paddle saves each case and runs the file. pirlite must agree, and write a file that does too."""

import importlib
import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from tests.oracle.child import Refused
from tests.oracle.sweeps import SWEEPS
from tests.support import assert_close

for _file in sorted(Path(__file__).parent.glob("sweeps_*.py")):  # each adds to SWEEPS
    importlib.import_module(f"tests.oracle.{_file.stem}")

MOST_CASES = int(os.environ.get("PIRLITE_SWEEP_CASES", "12"))
"""For each call. They are picked at random, with a fixed seed."""


TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-11}
"""In 16-bit floats, Paddle also rounds within an op."""
PARTLY_IN_FLOAT32 = ("atan2", "interpolate", "vector_norm")
"""Paddle computes these so, whatever the dtype."""


def check(paddle, prefix, feeds, expected, least_tolerance):
    program = pl.load(prefix)
    feeds = {name: feeds[name] for name in program.inputs}
    for opt in (0, 2):
        assert_agree(pl.compile(program, opt)(feeds).values(), expected, least_tolerance)
    pl.save(program, f"{prefix}_again.json")
    assert_agree(paddle.run(f"{prefix}_again", [feeds])[0], expected)


def assert_agree(outputs, expected, least_tolerance=0):
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted, max(TOLERANCES.get(wanted.dtype.name, 0), least_tolerance))


@pytest.mark.parametrize("code", SWEEPS)
def test_sweep(code, paddle, tmp_path):
    answered, failures = 0, []
    cases = list(itertools.product(SWEEPS[code], ("float32", "float64")))
    for number in np.random.default_rng(0).permutation(len(cases)):
        (case, floats), prefix = cases[number], str(tmp_path / str(number))
        arrays = {name: x for name, x in case.items() if isinstance(x, np.ndarray)}
        feeds = {
            name: x.astype(floats) if x.dtype == "float32" else x for name, x in arrays.items()
        }
        settings = {name: x for name, x in case.items() if name not in feeds}
        try:
            expected = paddle.export(prefix, code, feeds, settings, number % 3 == 0)
        except Refused as error:  # Paddle has no such kernel, or the values do not go together
            refusal = error
            continue
        try:
            check(paddle, prefix, feeds, expected, 1e-6 * any(x in code for x in PARTLY_IN_FLOAT32))
        except (AssertionError, Refused, pl.PirliteError) as error:
            shown = {name: f"{x.dtype}{list(x.shape)}" for name, x in feeds.items()} | settings
            failures.append(f"case {number}, {shown}: {' '.join(str(error).split())[:400]}")
        if (answered := answered + 1) == MOST_CASES:
            break
    assert answered, f"Paddle refuses every case: {refusal}"
    if failures:
        pytest.fail("\n".join([f"{len(failures)} of {answered} differ", *failures]), pytrace=False)
