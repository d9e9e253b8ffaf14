"""Complex numbers reach only the ops that are listed for them, and keep both of their parts."""

import re

import attrs
import numpy as np
import pytest

import pirlite as pl
from pirlite.debug.taps import Valve
from pirlite.dialects.kernel import KernelOp, backend_of
from pirlite.dialects.tap import Tap
from pirlite.ir.complex_ops import COMPLEX_OPS
from pirlite.ir.nested import flatten, map_nested
from pirlite.mlir import generic_form
from tests.dialects.sampled import BUILT_IN_OPS, SAMPLED, build, changed
from tests.dialects.test_conformance import as_reals, operands
from tests.support import assert_close, noise, program_of

LINEAR = """
add add_n subtract sum mean cumsum trace reshape flatten squeeze unsqueeze transpose slice
strided_slice set_value_with_tensor concat stack split split_with_num unbind unstack expand tile
broadcast_tensors repeat_interleave flip roll tril triu gather gather_nd index_select index_sample
take_along_axis masked_select embedding index_put diag_embed diagonal frame overlap_add where
"""


def complex_noise(*shape, dtype="complex64"):
    return (noise(*shape) + 1j * noise(*shape)).astype(dtype)


def assert_near(actual, expected):
    assert actual.dtype == expected.dtype
    assert_close(as_reals(actual), as_reals(expected))


def made_complex(sample):
    return changed(sample, lambda x: attrs.evolve(x, dtype=x.dtype.replace("float32", "complex64")))


def test_the_list_names_only_ops_that_exist():
    names = {name.partition(".")[2] for name in [*BUILT_IN_OPS, Tap.name, Valve.name]}
    assert names >= COMPLEX_OPS >= set(LINEAR.split())


def test_each_op_refuses_them_or_runs_on_numpy():
    for cls in SAMPLED:
        name, sample = cls.name.partition(".")[2], next(iter(cls.samples()))
        if (given := made_complex(sample)) == sample:
            continue
        if name not in COMPLEX_OPS:
            with pytest.raises(pl.PirliteError, match=f"{cls.name}: expected real numbers"):
                build(cls, given)
        elif name not in ("complex", "as_complex", "fft_r2c"):
            program, feeds, op = build(cls, given)
            run, arrays = pl.compile(program), operands(op, feeds)
            results = list(run(feeds).values())
            lowered = [x for x in run.kernels.ops if isinstance(x, KernelOp) and x.is_complex]
            assert "llvm" not in map(backend_of, lowered), name
            for actual, expected in zip(results, flatten(op.evaluate(arrays)), strict=True):
                assert_near(actual, expected)
            if name in LINEAR.split():
                for part in (np.real, np.imag):
                    parts = map_nested(lambda x, f=part: f(x) if x.dtype.kind == "c" else x, arrays)
                    for actual, expected in zip(results, flatten(op.evaluate(parts)), strict=True):
                        assert_close(np.asarray(part(actual)), expected)


def fourier_layer(dtype):
    """Real ops that fuse, on either side of complex ones in a loop."""
    weight, real = complex_noise(3, 3, 5, dtype=dtype), np.finfo(dtype).dtype
    b = pl.Builder()
    x, c = b.data("x", [None, 3, 8], real), b.data("c", [5], dtype)
    w = b.parameter("w", weight)
    step = lambda turn, z: (turn + 1, b.einsum([z, w], "bix,iox->box") * 0.5j + c)  # noqa: E731
    _, z = b.while_(lambda turn, z: turn < 2, step, [0, b.fft_r2c(b.tanh(x) * 2)])
    b.fetch(z + b.assign_value([1], dtype, [1 - 2j]), "z")
    b.fetch(b.relu(b.fft_c2r(z)) + x, "y")

    feeds = {"x": noise(2, 3, 8).astype(real), "c": complex_noise(5, dtype=dtype)}
    z = np.fft.rfft(np.tanh(feeds["x"]) * 2)
    for _ in range(2):
        z = np.einsum("bix,iox->box", z, weight) * 0.5j + feeds["c"]
    return b.program, feeds, [z + (1 - 2j), np.maximum(np.fft.irfft(z), 0) + feeds["x"]]


@pytest.mark.parametrize(
    "options",
    [{"opt": 0}, {}, {"place": "fake_cpu"}, {"passes": "partition{engines=[fake_cpu]}"}],
    ids=str,
)
def test_every_path(options):
    program, feeds, expected = fourier_layer("complex64")
    for _ in range(2):  # the second comes from the cache
        for pair in zip(pl.compile(program, **options)(feeds).values(), expected, strict=True):
            assert_near(*pair)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_text_and_weights_round_trip(dtype, tmp_path):
    program, feeds, expected = fourier_layer(dtype)
    pl.Builder(program).parameter("single", np.array(1j, dtype))
    pl.save(program, tmp_path / "model.mlir")
    loaded = pl.load(tmp_path / "model.mlir")
    assert loaded.weights["single"].tolist() == 1j
    for pair in zip(pl.compile(loaded, opt=0)(feeds).values(), expected, strict=True):
        assert_near(*pair)
    generic = generic_form(program)
    assert re.search(r"tensor<5xcomplex<f(32|64)>>", generic)
    assert str(pl.parse(generic)) == str(program)


def test_casts_do_not_collapse_through_a_real_dtype():
    def network(b, x):
        c = b.as_complex(x)
        return c.astype("float64").astype("complex64"), c.astype("bool"), c.astype("int32")

    results = pl.compile(program_of(network, x=[2, 2]))({"x": [[2.5, 1], [0, -3]]})
    assert [y.tolist() for y in results.values()] == [[2.5, 0], [True, True], [2, 0]]


def test_python_numbers_as_feeds():
    b = pl.Builder()
    b.fetch(b.data("c", [2], "complex64") * 0.1, "y")
    b.fetch(b.data("x", [1]), "x")
    run = pl.compile(b.program, opt=0)
    assert_near(run({"c": [10j, 0.1], "x": [1]})["y"], np.array([1j, 0.01], "complex64"))
    with pytest.raises(pl.PirliteError, match="expected dtype float32"):
        run({"c": [0, 0], "x": [1j]})


class Doubled(pl.Elementwise, name="test_complex.add"):
    def formula(self, m, x):
        return x * 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x, c: x * 1j, "expected real numbers beside float32"),
        (lambda b, x, c: x * c, "operands of one dtype"),
        (lambda b, x, c: b.sum(c, dtype="float32"), "a complex dtype for a complex sum"),
        (lambda b, x, c: b.assign_value([1], "float32", [1j]), "real values for float32"),
        (lambda b, x, c: b.arange(0, 3, 1, "complex64"), "real numbers for this op"),
        (lambda b, x, c: b.op(Doubled, c), "real numbers for this op"),
        (lambda b, x, c: b.fft_c2c(x), "expected complex numbers"),
        (lambda b, x, c: b.fft_c2r(c[:1]), "a result of size 1 or more"),
    ],
)
def test_errors(function, message):
    b = pl.Builder()
    with pytest.raises(pl.PirliteError, match=message):
        function(b, b.data("x", [2]), b.data("c", [2], "complex64"))
