"""Each spelling becomes the canonical one, and keeps NaN, infinities and the signs of zeros."""

import itertools
import math

import numpy as np
import pytest

import pirlite as pl
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, as_dtype, converted, widened
from pirlite.testing.random_data import random_array
from tests.support import assert_close, noise, outline

SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1.5, -30.0, 30.0, 1e-30, 300.0, -129.0]
C = math.sqrt(2 / math.pi)


def canonical(text, shapes, dtype="float32"):
    """The program of an expression, and the same after the pass."""
    b = pl.Builder()
    names = {name: b.data(name, shape, dtype) for name, shape in shapes.items()}
    names |= {"b": b, "np": np, "C": C, "g": noise(4, dtype=dtype), "h": noise(4, dtype=dtype)}
    b.fetch(eval(text, names), "y")
    return b.program, pl.optimize(b.program, "canonicalize,dce", verify_each=True)


def assert_same(programs, feeds, tolerance=0):
    old, new = (pl.compile(program, opt=0)(feeds)["y"] for program in programs)
    assert_close(new, old, tolerance)
    is_zero = (old == 0) & (new == 0)
    assert (np.signbit(widened(old))[is_zero] == np.signbit(widened(new))[is_zero]).all()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("x * b.sigmoid(x)", "silu"),
        ("b.sigmoid(x) * x", "silu"),
        ("x / (1 + b.exp(-x))", "silu"),
        ("x * b.reciprocal(b.scale(b.exp(b.scale(x, -1)), 1, 1))", "silu"),
        ("0.5 * x * (1 + b.erf(x / 2**0.5))", "gelu"),
        ("x * (b.erf(x * 0.5**0.5) + 1) * 0.5", "gelu"),
        ("x * (0.5 + 0.5 * b.erf(x * 0.5**0.5))", "gelu"),
        ("x * (1 + b.erf(x / 2**0.5)) / 2", "gelu"),
        ("b.scale(x * b.scale(b.erf(b.scale(x, 0.5**0.5)), 1, 1), 0.5)", "gelu scale"),
        ("b.scale(x, 0.5) * (b.erf(x / 2**0.5) + 1)", "scale gelu"),
        ("0.5 * x * (1 + b.tanh(C * (x + 0.044715 * x**3)))", "gelu"),
        ("0.5 * x * (1 + b.tanh(C * (x + 0.044715 * x * x * x)))", "gelu"),
        ("x * 0.5 * (1 + b.tanh(C * x * (1 + 0.044715 * b.square(x))))", "gelu"),
        ("x * b.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)", "rms_norm"),
        ("g * (x / b.sqrt(b.pow(x, 2).mean(1, keepdims=True) + 1e-6))", "rms_norm"),
        ("g * x * (b.square(x).sum(-1, keepdims=True) / 4 + 1e-6) ** -0.5", "rms_norm"),
        ("x * (1 / b.sqrt((x**2).mean(-1, keepdims=True)))", "rms_norm"),
        (
            "(d := x - x.mean(-1, keepdims=True))"
            " / b.sqrt((d**2).mean(-1, keepdims=True) + 2**-17) * g + h",
            "layer_norm",
        ),
        (
            "h + (d := x - x.mean(-1, keepdims=True))"
            " * b.rsqrt(b.scale((d * d).mean(-1, keepdims=True), 1, 0.25))",
            "layer_norm",
        ),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layers_are_recognised(text, left, dtype):
    programs = canonical(text, {"x": [None, 4]}, dtype)
    assert outline(programs[1]) == left.split()
    rows = [[number, 1, -2, 0] for number in SPECIALS] + [[0.0] * 4, [-0.0] * 4]
    tolerance = 1e-6 if dtype == "float32" else 1e-14
    assert_same(programs, {"x": np.array(rows, dtype)}, tolerance)
    assert_same(programs, {"x": noise(9, 4, dtype=dtype)}, tolerance)


def test_layer_norm_is_recognised_as_numpy_spells_it():
    text = "(x - x.mean(-1, keepdims=True)) / b.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + h"
    program, _ = canonical(text, {"x": [None, 4]})
    assert outline(pl.optimize(program)) == ["layer_norm"]


@pytest.mark.parametrize(
    "text",
    [
        "x * b.sigmoid(z)",
        "x * b.sigmoid(x * 1.702)",
        "0.5 * x * (1 + b.erf(x * 0.7))",
        "0.5 * x * (1 + b.tanh(C * (x + 0.045 * x**3)))",
        "0.5 * x * (1 + b.erf(z / 2**0.5))",
        "x * np.full((1, 1, 1), 0.5, 'float32') * (1 + b.erf(x / 2**0.5))",
        "x * b.rsqrt((x * z).mean(-1, keepdims=True))",
        "x * b.rsqrt((x * x).mean(0, keepdims=True))",
        "x * b.rsqrt((x * x).mean(-1))",
        "x * b.rsqrt((x * x).sum(-1, keepdims=True))",
        "x * b.sqrt((x * x).mean(-1, keepdims=True))",
        "b.layer_norm(x, g, h) * g",
        "b.layer_norm(x, begin_norm_axis=0) * g",
        "b.softmax(x @ z, 0) @ z",
        "(p := b.softmax(x @ z)) @ z + p",
        "b.softmax(x @ np.eye(4, dtype='float32')) @ z",
        "b.scale(x)",
        "b.scale(b.scale(x, 3), 5)",
        "b.scale(b.scale(x, 2), 0.5)",
        "x.astype('float16').astype('float32')",
        "x.astype('int32').astype('float32')",
        "x[::-1]",
        "1 / x",
    ],
)
def test_near_misses_stay(text):
    old, new = canonical(text, {"x": [4, 4], "z": [4, 4]})
    assert outline(new) == outline(old)


def test_16_bit_floats_keep_their_roundings():
    old, new = canonical("x * b.sigmoid(x)", {"x": [4]}, "float16")
    assert outline(new) == outline(old)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("b.softmax(q @ k.mT / 8) @ v", "attention"),
        ("b.softmax(m + b.matmul(q * 0.25, k * 0.5, transpose_y=True)) @ v", "attention"),
        ("b.softmax(b.einsum([q, k], 'bqd,bkd->bqk') * 3 + m, 2) @ v", "attention"),
        ("b.softmax(b.where(m > 0, b.bmm(q, k.mT), -1e9)) @ v", "greater_than attention"),
        (
            "b.softmax(b.masked_fill(b.scale(q @ k.mT, 0.1), m > 0, -np.inf)) @ v",
            "greater_than bitwise_not attention",
        ),
    ],
)
def test_attention_is_recognised(text, left):
    shapes = {"q": ["n", 3, 4], "k": ["n", 5, 4], "v": ["n", 5, 2], "m": [3, 5]}
    program, _ = canonical(text, shapes)
    new = pl.optimize(program, "decompose,canonicalize,dce")
    assert outline(new) == left.split()
    feeds = pl.random_feeds(program, {"q": [2, 3, 4]})
    feeds["m"][0] = [1, 1, 1, 1, 1]
    feeds["m"][1] = -np.inf
    assert_same((program, new), feeds, 1e-6)
    run = pl.compile(program)
    assert_close(run(feeds)["y"], pl.compile(program, opt=0)(feeds)["y"])
    assert run.stats.fallback_ops == []


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("x.reshape(0, 3, 4)", ""),
        ("x.reshape(b.shape64(x))", ""),
        ("x.reshape(-1, 12).reshape(-1, 3, 4)", ""),
        ("x[:, None].squeeze(1)", ""),
        ("x.reshape(0, 12).reshape(0, 2, 6)[None]", "reshape"),
        ("x.flatten().reshape(-1, 2)", "reshape"),
        ("b.expand(x, [-1, 3, 4])", ""),
        ("x.transpose(0, 1, 2)", ""),
        ("x.T.T", ""),
        ("x.T.mT", "transpose"),
        ("x.mT @ x.mT.mT", "matmul"),
        ("x[0:, :3, -9:]", ""),
        ("x[1:][:2][:, 1:][..., -1]", "slice"),
        ("x[:, -1][:, 1:3][:, 1]", "slice"),
        ("x[1:][-1:]", "slice slice"),
        ("x.astype('float32')", ""),
        ("x.astype('float64').astype('float32')", ""),
        ("x.astype('float64').astype('int32')", "cast"),
        ("1 * x / 1", ""),
        ("b.dropout(x, mode='upscale_in_train')", ""),
        ("b.dropout(x, mode='downgrade_in_infer')", "dropout"),
        ("b.scale(x, 1, -0.0)", ""),
        ("b.scale(b.softmax(x))", "softmax"),
        ("b.relu(b.scale(x))", "relu"),
        ("b.scale(b.scale(b.scale(x)))", "scale"),
        ("b.scale(b.scale(x, 3), 1, 2)", "scale"),
        ("b.scale(b.scale(x, -2), 3, 1)", "scale"),
    ],
)
def test_no_ops_go_and_chains_collapse(text, left):
    programs = canonical(text, {"x": [None, 3, 4]})
    assert outline(programs[1]) == left.split()
    for count in (0, 1, 4):
        x = np.resize(np.array([*SPECIALS, 3e38], "float32"), (count, 3, 4))
        assert_same(programs, {"x": x})


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("b.squeeze(x)", 1),
        ("b.unsqueeze(b.squeeze(x), 1)", 1),
        ("b.squeeze(x.reshape(-1, 1, 5))", 1),
        ("b.squeeze(x[:, None], [0, 1])[None]", 2),
    ],
)
def test_a_squeeze_still_refuses_to_change_its_rank(text, rows):
    for program in canonical(text, {"x": [None, 5]}):
        with pytest.raises(pl.PirliteError, match="rank cannot depend on the input"):
            pl.compile(program, opt=0)({"x": noise(rows, 5)})


def test_integer_scales_collapse():
    programs = canonical("b.scale(b.scale(b.scale(x), 3.5, 100), -7, 2, False)", {"x": [9]}, "int8")
    assert outline(programs[1]) == ["scale"]
    assert_same(programs, {"x": np.arange(-128, 127, 30, "int8")})


def test_every_chain_of_two_casts_keeps_its_values():
    random, collapsed = np.random.default_rng(0), 0
    for first in map(as_dtype, SHORT_DTYPE_NAMES):
        b, x = pl.Builder(), random_array(random, [60], first, 0.5)
        x[: len(SPECIALS)] = converted(np.array(SPECIALS), first)
        value = b.data("x", x.shape, first)
        for second, third in itertools.product(SHORT_DTYPE_NAMES, repeat=2):
            b.fetch(value.astype(second).astype(third), f"{second} {third}")
        programs = b.program, pl.optimize(b.program, "canonicalize")
        collapsed += len(programs[0].ops) - len(programs[1].ops)
        old, new = (pl.compile(program, opt=0)({"x": x}) for program in programs)
        for name in old:
            np.testing.assert_array_equal(widened(new[name]), widened(old[name]), f"{first} {name}")
    assert collapsed > 300


def test_random_chains_of_movements():
    random = np.random.default_rng(0)

    def bound():
        return random.choice([None, None, *range(-4, 5)])

    def moved(x):
        axis = int(random.integers(x.ndim))
        return random.choice(
            [
                lambda: x[(slice(None),) * axis + (slice(bound(), bound()),)],
                lambda: x[(slice(None),) * axis + (int(random.integers(-2, 2)),)][None],
                lambda: x.transpose(random.permutation(x.ndim).tolist()),
                lambda: x.reshape([0] * axis + [-1]),
                lambda: x.reshape(-1, *[1] * axis, int(random.integers(1, 3))),
                lambda: x[..., None],
            ]
        )()

    for _ in range(200):
        b, shape = pl.Builder(), random.choice([0, 1, 2, 2, 3, 4, 4], 3).tolist()
        x = b.data("x", [None if random.random() < 0.5 else size for size in shape])
        try:
            b.fetch(moved(moved(moved(x))), "y")
            pl.compile(b.program, opt=0)(feeds := {"x": noise(*shape)})
        except pl.PirliteError:
            continue
        assert_same((b.program, pl.optimize(b.program, "canonicalize", verify_each=True)), feeds)
