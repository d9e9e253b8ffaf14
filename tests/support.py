"""Helpers for every test."""

import math
import os
import subprocess
import sys
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.kernel import source_name
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.runtime import bytecode
from pirlite.runtime.dtypes import is_half, widened

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "examples" / "digits"

_random = np.random.default_rng(0)


def unavailable(reason):
    """CI must run every test."""
    (pytest.fail if os.environ.get("PIRLITE_SKIP_NOTHING") else pytest.skip)(reason)


def downloaded(model, file):
    """The path of a file of a published model."""
    from huggingface_hub import hf_hub_download  # slow, and child processes import this module

    try:
        return hf_hub_download(model, file)
    except OSError as error:
        return unavailable(f"the model cannot be downloaded: {error}")


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def example_in(page):
    """The first Python block of a page of the manual."""
    return (ROOT / "docs" / page).read_text("utf-8").split("```python\n")[1].split("```")[0]


def _share():
    return float(os.environ.get("PIRLITE_SEED_SHARE", "1"))


def seeds(count, first=0):
    """The seeds of a slow random test. CI takes only a share of them, to save time."""
    return range(first, first + math.ceil(count * _share()))


def is_in_share(name):
    """Whether a case of a slow test is in the share that is run. Its name alone decides."""
    return zlib.crc32(name.encode()) < _share() * 2**32


def reseed():
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def noise(*shape, dtype="float32"):
    return np.asarray(_random.standard_normal(shape), dtype)


def program_of(function, **shapes):
    """The program that fetches `function(builder, *inputs)`, which is a value or a tuple."""
    b = pl.Builder()
    return _fetching(b, function(b, *(b.data(name, shape) for name, shape in shapes.items())))


def _fetching(b, results):
    for index, result in enumerate(results if isinstance(results, tuple | list) else [results]):
        b.fetch(result, f"y{index}")
    return b.program


def results_of(function, opt=0, **arrays):
    b = pl.Builder()
    inputs = [b.data(name, array.shape, array.dtype) for name, array in arrays.items()]
    return list(pl.compile(_fetching(b, function(b, *inputs)), opt)(arrays).values())


def result_of(function, opt=0, **arrays):
    return results_of(function, opt, **arrays)[0]


def assert_close(actual, expected, tolerance=1e-5):
    """Floats agree to `tolerance` of the largest finite magnitude. All else is exact."""
    found, wanted = pl.TensorType.of(actual), pl.TensorType.of(expected)
    assert found == wanted, f"{found} is not {wanted}"
    if is_half(expected.dtype):
        tolerance = max(tolerance, float(ml_dtypes.finfo(expected.dtype).eps))
        actual, expected = widened(actual), widened(expected)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    return np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_matches_reference(program, feeds, *, run=None, tolerance=1e-5, **options):
    run = run or pl.compile(program, **options)
    pl.verify(run.kernels)  # `compile` trusts its own passes
    actual, expected = run(feeds), pl.compile(program, opt=0)(feeds)
    assert list(actual) == list(expected)
    for name in expected:
        assert_close(actual[name], expected[name], tolerance)
    return run


def outline(program):
    """The ops that compute, by short name. A group is its members joined by +."""
    names = ("+".join(source_name(x).split(".")[1] for x in members_of(op)) for op in program.ops)
    return [name for name in names if name not in ("data", "fetch", "parameter", "full")]


def on_every_path(program):
    """Ways to run it that must all agree."""
    runs = [pl.compile(program, opt) for opt in (0, 1, 2)]
    return [*runs, pl.compile(pl.parse(str(program), program.weights), place="fake_cpu")]


def reference_case(engine="fake_cpu"):
    b = pl.Builder()
    inputs = b.combine([b.full([2, 2], 100), b.full([2, 2], 10)])
    results = b.engine(
        engine,
        inputs,
        input_names=["input_0", "input_1"],
        output_names=["output_0"],
        output_shapes=[[2, 2]],
        output_dtypes=["float32"],
    )
    b.shadow_output(b.split(results)[0], "program_out")
    return b.program


def arena_bytes(run):
    """How much of its arena a compiled program has used lately."""
    registers = run._compiled.caller.runner.idle[0].registers
    return registers[bytecode.HIGH_WATER] - registers[bytecode.ARENA_START]
