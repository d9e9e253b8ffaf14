"""Fused kernels against the reference, in every dtype."""

import itertools
import random
import subprocess
import sys

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.runtime.dtypes import as_dtype, converted, is_half, kind_of, widened
from tests.dialects.sampled import DTYPES, SAMPLED, build, in_dtype, takes
from tests.support import (
    assert_close,
    assert_matches_reference,
    noise,
    outline,
    program_of,
    result_of,
)

ROW = [None, None]
NORM = {"scale": np.linspace(1, 2, 70, dtype="float32"), "bias": np.ones(70, "float32")}
ONE_LAUNCH = {
    "gated SiLU": lambda b, x, y: b.silu(x) * y,
    "bias, GELU, residual": lambda b, x, y: b.gelu(x + NORM["bias"]) + y,
    "residual, layer norm": lambda b, x, y: (b.layer_norm(z := x + y, **NORM), z),
    "masked softmax": lambda b, x, y: b.softmax(b.masked_fill(x * 0.5, y > 1, -1e9)) * y,
    "sum of softplus": lambda b, x, y: b.sqrt(b.sum(b.softplus(x), -1) + 1),
    "softmax by hand": lambda b, x, y: (
        (e := b.exp(x - b.max(x, -1, True))) / b.sum(e, -1, None, True)
    ),
    "RMS norm": lambda b, x, y: x * b.rsqrt(b.mean(x * x, -1)[..., None] + 1e-6) * NORM["scale"],
    "two reductions": lambda b, x, y: (
        b.logsumexp(z := x * y, -1),
        b.any(z > 3, -1),
        b.log_softmax(z),
    ),
    "reshape": lambda b, x, y: b.reshape(x + NORM["bias"], [0, 10, 7]) * np.arange(7, dtype="f"),
    "casts": lambda b, x, y: (
        h := b.cast(x, "float16") * 3,
        b.cast(h, "int8") // 2,
        b.cast(h, "float64"),
    ),
}


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_it_is_one_launch_at_any_number_of_rows(name):
    program = program_of(ONE_LAUNCH[name], x=[None, 70], y=[None, 70])
    run = pl.compile(program)
    compiled = run.stats.kernels_compiled
    for rows in (1, 3, 200):
        assert_matches_reference(program, {"x": noise(rows, 70), "y": noise(rows, 70)}, run=run)
        assert (run.stats.launches, run.stats.fallback_ops) == (1, [])
    assert run.stats.kernels_compiled == compiled


@pytest.mark.usefixtures("any_target")
def test_rows_of_any_length():
    def network(b, x):
        return b.softmax(x), b.sum(b.exp(x), -1), b.layer_norm(x), b.all(b.tanh(x) + 1, -1)

    run = pl.compile(program := program_of(network, x=ROW))
    for length in [*range(70), 128, 5000]:
        assert_matches_reference(program, {"x": noise(2, length)}, run=run)


@pytest.mark.parametrize(
    "shapes", list(itertools.product([(3, 5), (1, 5), (3, 1), (1, 1), (0, 1)], repeat=2))
)
def test_unknown_sizes_may_turn_out_to_broadcast(shapes):
    def network(b, x, y):
        total = b.sum(first := b.exp(x), -1, keepdim=True)
        return first, total, b.softmax(first / total + y), b.reshape(b.relu(y) + x, [-1]) * 2

    if {shapes[0][0], shapes[1][0]} != {0, 3}:
        feeds = {"x": noise(*shapes[0]), "y": noise(*shapes[1])}
        assert not assert_matches_reference(
            program_of(network, x=ROW, y=ROW), feeds
        ).stats.fallback_ops


def edge_values(dtype):
    if kind_of(dtype) == "f":
        numbers = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7e4, -3e9, 1e19, 1e-40]
        return converted(numbers, dtype)
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.concatenate([np.array(limits, dtype), np.array([0, 1, -1, 2, -7, 100]).astype(dtype)])


@pytest.mark.usefixtures("every_width")
@pytest.mark.parametrize("cls", [cls for cls in SAMPLED if issubclass(cls, Broadcasting)], ids=str)
def test_each_formula_on_every_pair_of_edge_values(cls):
    assert any(takes(cls, dtype) for dtype in DTYPES)
    for dtype, sample in itertools.product(
        DTYPES, cls.samples() if cls.name == "pd_op.cast" else [next(cls.samples())]
    ):
        try:
            _, _, op = build(cls, in_dtype(sample, dtype))
        except pl.PirliteError:
            continue
        b = pl.Builder()
        grids = np.meshgrid(*(edge_values(value.dtype) for value in op.inputs))
        # Long enough to meet the loop over several vectors, the loop over one, and the tail.
        feeds = {f"x{i}": np.resize(x, 64 * x.size + 31) for i, x in enumerate(grids)}
        inputs = [b.data(name, [None], array.dtype) for name, array in feeds.items()]
        b.fetch(b.op(cls, **op.fields_with(inputs)), "y")
        actual, expected = (pl.compile(b.program, opt)(feeds)["y"] for opt in (2, 0))
        assert actual.dtype == expected.dtype
        if kind_of(actual.dtype) != "f":
            np.testing.assert_array_equal(actual, expected, dtype)
            continue
        tolerance = 1e-2 if is_half(actual.dtype) else 1e-6 if actual.dtype == "float32" else 1e-14
        actual, expected = widened(actual), widened(expected)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance / 2, err_msg=dtype)
        zeros = (expected == 0) & (actual == 0)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), dtype)


@pytest.mark.usefixtures("every_width")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(["sum", "mean", "max", "min", "all", "any"], DTYPES),
        *(("softmax", dtype) for dtype in DTYPES if "float" in dtype),
    ],
)
def test_row_reductions_in_every_dtype(name, dtype):
    b, edges = pl.Builder(), edge_values(as_dtype(dtype))
    b.fetch(getattr(b, name)(b.data("x", ROW, dtype), -1), "y")
    run = pl.compile(b.program)
    for x in (
        converted(noise(4, 45) + 1, edges.dtype),
        np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2),
    ):
        assert_matches_reference(b.program, {"x": x}, run=run)


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_16_bit_float_converts_exactly(half, wide):
    b = pl.Builder()
    b.fetch(b.cast(b.data("half", [None], half), wide), "widened")
    b.fetch(b.cast(b.data("wide", [None], wide), half), "rounded")
    halves = np.arange(2**16, dtype="uint16").view(half)
    with np.errstate(all="ignore"):
        ties = halves.astype(wide)[1:] / 2 + halves.astype(wide)[:-1] / 2
        around = [np.nextafter(ties, end) for end in (-np.inf, np.inf)]
        feeds = {"half": halves, "wide": np.concatenate([ties, *around, [65520, 1e5]], dtype=wide)}
        actual, expected = (pl.compile(b.program, opt)(feeds) for opt in (2, 0))
        for name in expected:
            np.testing.assert_array_equal(widened(actual[name]), widened(expected[name]))


def test_a_wide_integer_rounds_once_to_bfloat16():
    x = np.array([2**62 + 2**54 + 1, -(2**62) - 2**54 - 1, 2**62 + 2**54, 2**30 + 2**22 + 1])
    rounded = result_of(lambda b, x: b.cast(x, "bfloat16"), 2, x=x).astype("int64")
    assert rounded.tolist() == [2**62 + 2**55, -(2**62) - 2**55, 2**62, 2**30 + 2**23]


def test_long_sums_and_a_large_mean_stay_accurate():
    run = pl.compile(program_of(lambda b, x: (b.sum(x * 1, -1), b.layer_norm(x)), x=ROW))
    assert run({"x": np.full((1, 2**22), 0.1, "float32")})["y0"] == np.float32(0.1) * 2**22
    x = noise(2, 1000) + 1e4
    wide = x - x.mean(-1, "float64", keepdims=True)
    assert_close(
        run({"x": x})["y1"], (wide / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)).astype("f")
    )


def test_a_group_makes_no_cycle_and_crosses_no_effect():
    def network(b, x):
        first = b.exp(x)
        drawn = b.bernoulli(b.sigmoid(first))
        return (first + drawn) * b.flip(first, 0)

    groups = " ".join(outline(pl.compile(program_of(network, x=[4])).kernels))
    assert groups == "exp+sigmoid bernoulli flip add+multiply"


def test_shape_arithmetic_is_left_to_planning():
    run = pl.compile(program_of(lambda b, x: b.reshape(x, [b.numel(x) * 2 // 4, 2]) + 1, x=[None]))
    assert run({"x": noise(6)})["y0"].shape == (3, 2)
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])


def test_a_group_prints_parses_and_runs_in_another_process(tmp_path):
    program = program_of(ONE_LAUNCH["residual, layer norm"], x=[None, 70], y=[None, 70])
    run, feeds = pl.compile(program), {"x": noise(2, 70), "y": noise(2, 70)}
    pl.save(run.kernels, tmp_path / "m.mlir")
    np.savez(tmp_path / "in.npz", **feeds)
    script = (
        "import numpy as np, pirlite as pl; core = pl.InterpreterCore(pl.load('m.mlir'));"
        "np.savez('out.npz', **core.run(dict(np.load('in.npz')))); assert core.stats.launches == 1"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with np.load(tmp_path / "out.npz") as outputs:
        np.testing.assert_equal(dict(outputs), run(feeds))


def grow(b, r, values):
    x, y = r.choice(values[-3:]), r.choice(values)
    small = [r.choice([1, size or 1]) for size in x.shape[r.randrange(3) :]]
    keepdim = r.random() < 0.7
    makers = [
        lambda: r.choice([b.add, b.multiply, b.maximum])(x, y),
        lambda: r.choice([b.add, b.multiply])(x, noise(*small)),
        lambda: r.choice([b.tanh, b.relu, b.sigmoid, b.softplus, b.sin])(x),
        lambda: r.choice([b.sum, b.mean, b.max, b.logsumexp])(x, -1, keepdim=keepdim),
        lambda: r.choice([b.softmax, b.log_softmax])(x, r.choice([-1, -1, 0])),
        lambda: b.reshape(x, r.choice([[-1], [-1, 6], [-1, 2, 3], [0, -1], [-1, 3, 2], [-1, 1]])),
        lambda: b.unsqueeze(x, r.choice([0, -1])),
        lambda: b.where(b.cast(x, "float64") > 123.0, y, x),
    ]
    return r.choices(makers, [4, 3, 3, 3, 2, 3, 1, 1])[0]()


def check_random_group(seed):
    r, b = random.Random(seed), pl.Builder()
    shape = [r.choice([None, size]) for size in (2, 4, 6)]
    values = [b.data("x", shape), b.data("y", shape)]
    feeds = {
        name: noise(
            *(n or r.choice([1, full, full]) for n, full in zip(shape, (2, 4, 6), strict=True))
        )
        for name in "xy"
    }
    while len(values) < 12:
        try:
            trial = pl.Builder(b.program)
            with b.program.attempt():
                value = grow(trial, r, values)
                trial.fetch(value, f"y{len(values)}")
                pl.compile(b.program, 0)(feeds)
            values.append(value)
        except pl.PirliteError:  # the shapes do not suit that op
            continue
    for fetch in r.sample(list(b.program.declared("output").values())[:-1], 7):
        b.program.erase(fetch)
    for fetch in b.program.declared("output").values():
        b.program.block.add_op(b.program.block.detach_op(fetch))
    assert_matches_reference(b.program, feeds, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_random_group(seed):
    check_random_group(seed)
