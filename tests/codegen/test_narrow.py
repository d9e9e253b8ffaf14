"""`precision="high"`: products in int16."""

import pickle

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.llvm.schedules import narrow
from pirlite.debug.blame import blame
from tests.codegen.support import NHWC, with_epilogue
from tests.support import assert_matches_reference, noise, program_of


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(narrow, "is_faster_in_int16", lambda target: True)


def product_of(weights):
    program = program_of(lambda b, x: x @ weights, x=[None, len(weights)])
    run = pl.compile(program, precision="high", threads=3)
    return lambda x: run({"x": np.asarray(x, "float32")})["y0"]


@pytest.mark.usefixtures("any_target")
def test_layers_are_close_and_the_stats_and_kernels_show_them():
    def layers(b, x):
        y = with_epilogue(b, b.conv2d(x, noise(125, 67, 1, 1), **NHWC))
        y = b.matmul(y, noise(129, 125), transpose_y=True)
        return y @ noise(129, 3)  # too few columns to gain

    program = program_of(layers, x=[None, None, None, 67])
    run = pl.compile(program, precision="high", threads=3)
    for shape in ((1, 1, 1), (0, 2, 2), (2, 13, 21)):
        assert_matches_reference(program, {"x": noise(*shape, 67)}, run=run, tolerance=5e-4)
    assert (run.stats.narrow_products, run.stats.fallback_ops) == (2, [])
    assert str(run.kernels).count("int16") == 2
    assert "int16" in str(pickle.loads(pickle.dumps(run)).kernels)
    assert "int16" not in str(pl.compile(program).kernels)  # the cache tells them apart


@pytest.mark.usefixtures("any_target")
def test_each_row_and_column_has_its_own_scale_and_no_sum_overflows():
    weights = noise(1000, 64) * np.float32(10.0) ** np.linspace(-8, 8, 64, dtype="float32")
    weights[:, 0], weights[:, 1] = 1, 0
    x = np.stack([np.ones(1000), np.zeros(1000), np.eye(1000)[3], weights[:, 30], *noise(40, 1000)])
    x[4:] *= 10.0 ** np.linspace(-25, 25, 40)[:, None]
    sizes = np.linalg.norm(x, axis=1)[:, None] * np.linalg.norm(weights.astype(float), axis=0)
    assert (np.abs(product_of(weights)(x) - x @ weights) <= 7e-4 * sizes).all()


@pytest.mark.usefixtures("any_target")
def test_a_row_that_is_not_finite_spoils_only_its_own_results():
    x = noise(20, 67)
    x[1, 0], x[5, 66], x[17, 30] = np.nan, np.inf, -np.inf
    finite = np.isfinite(product_of(noise(67, 64))(x))
    assert (finite == np.isfinite(x).all(1)[:, None]).all()


def test_weights_that_are_not_finite_stay_float32():
    (weights := noise(64, 64))[3, 4] = np.inf
    program = program_of(lambda b, x: x @ weights, x=[9, 64])
    run = assert_matches_reference(program, {"x": noise(9, 64)}, precision="high")
    assert run.stats.narrow_products == 0


@pytest.mark.usefixtures("any_target")
def test_a_decoders_step_stays_float32():
    def decode(b, x):
        w = noise(64, 64) / 8
        return b.while_(lambda i, _: i < 3, lambda i, y: (i + 1, b.tanh(y @ w)), [0, x @ w])[1]

    run = pl.compile(program_of(decode, x=[None, 64]), precision="high")
    run({"x": noise(2, 64)})
    assert run.stats.narrow_products == 1


def test_blame_allows_the_looser_tolerance_of_the_kernels():
    program, feeds = (
        program_of(lambda b, x: x @ noise(4096, 64), x=[9, 4096]),
        {"x": noise(9, 4096)},
    )
    with pytest.raises(AssertionError):
        assert_matches_reference(program, feeds, precision="high", tolerance=1e-4)
    assert blame(program, feeds, precision="high").stage is None


def test_an_unknown_precision_is_refused():
    with pytest.raises(pl.PirliteError, match="'highest' or 'high' as the precision, found 'low'"):
        pl.compile(pl.Program(), precision="low")
