"""Scatters, scans, reductions, sorts, recurrent layers and narrow copies, against the reference."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.runtime.dtypes import as_dtype
from pirlite.testing.random_data import random_array
from tests.support import assert_close, noise


def data(shape, dtype="float32", special_share=0.05):
    return random_array(np.random.default_rng(0), shape, as_dtype(dtype), special_share)


def indices(shape, size):
    return np.random.default_rng(size).integers(-size, max(size, 1), shape)


class Both:
    """A program with open sizes, on generated kernels and on the reference."""

    def __init__(self, function, *arrays):
        b = pl.Builder()
        inputs = [b.data(f"x{at}", [None] * x.ndim, x.dtype) for at, x in enumerate(arrays)]
        for index, result in enumerate(function(b, *inputs)):
            b.fetch(result, f"y{index}")
        self.runs = pl.compile(b.program, threads=3), pl.compile(b.program, opt=0)

    def agree(self, *arrays, tolerance=0):
        feeds = {f"x{at}": x for at, x in enumerate(arrays)}
        for pair in zip(*(run(feeds).values() for run in self.runs), strict=True):
            assert_close(*pair, tolerance)
        assert not self.runs[0].stats.fallback_ops

    def refuse(self, message, *arrays):
        for run in self.runs:
            with pytest.raises(pl.PirliteError, match=message):
                run({f"x{at}": x for at, x in enumerate(arrays)})


def check(function, cases, tolerance=0):
    both = Both(function, *cases[0])
    for arrays in cases:
        both.agree(*arrays, tolerance=tolerance)
    return both


def test_scatters_of_rows_go_in_order():
    def several(b, x, index, updates):
        return (
            b.scatter(x, index, updates),
            b.scatter(x, index, updates, overwrite=False),
            b.index_add(x.T, index, updates.T, 1),
            b.scatter_nd_add(x, index[:, None], updates),
        )

    sizes = [(3, 1, 9), (5, 1100, 200), (4, 0, 2), (4, 19, 0), (0, 2, 0)]
    cases = [(data((n, row)), indices(picks, n), data((picks, row))) for n, row, picks in sizes]
    both = check(several, cases)
    for shape, index in [((3, 2), 3), ((3, 2), -4), ((3, 0), 2**62), ((0, 2), 0)]:
        both.refuse(f"found {index}", data(shape), np.array([index]), data((1, shape[1])))


@pytest.mark.parametrize(("dtype", "adds"), [("bfloat16", False), ("int64", True)])
def test_index_put_broadcasts_and_checks(dtype, adds):
    def case(rows, columns, value):
        return data((4, 5, 3), dtype), indices(rows, 4), indices(columns, 5), data(value, dtype)

    shapes = [
        ((9, 1), 7, (9, 7, 3)),
        ((1, 7), 1, (1, 7, 1)),
        ((2, 2), 2, (1, 1, 1)),
        ((0, 1), 2, (1, 2, 3)),
    ]
    cases = [case(*each) for each in shapes]
    both = check(lambda b, x, i, j, value: [b.index_put(x, [i, j], value, adds)], cases)
    both.refuse("indices that broadcast", *case((2, 3), 2, (1, 1, 1)))
    both.refuse("a value", *case((2, 3), 3, (2, 2, 3)))
    x, no_rows, _, value = cases[-1]
    both.refuse("found 5", x, no_rows, np.array([0, 5]), value)


def test_put_along_axis():
    def several(b, x, index, values):
        ways = [("assign", True), ("add", True), ("mul", False), ("amax", False), ("amin", True)]
        return [b.put_along_axis(x, index, values, 0, *way) for way in ways]

    shapes = [((9, 6), (9, 6)), ((9, 5), (11, 7)), ((0, 6), (1, 6))]
    both = check(several, [(data((4, 6)), indices(i, 4), data(values)) for i, values in shapes])
    both.refuse("found 4", data((4, 6)), np.array([[4]]), data((1, 1)))


LINES = [(1, 1, 1), (3, 37, 1), (2, 5, 3), (2, 3, 7), (40, 33, 21)]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_running_sums_and_products(dtype):
    def several(b, x):
        return b.cumsum(x, 1), b.cumsum(x, 0, True, True, True), b.cumprod(x.flatten(), 0, True)

    check(several, [[data(shape, dtype)] for shape in [*LINES, (2, 0, 3), (0, 2, 3)]])


def test_long_sums_lose_nothing():
    x = np.full((2**15, 1, 2), 0.1, "float32")
    check(lambda b, x: [b.cumsum(x, 0, True), b.sum(x, [0, 2])], [[x]], 1e-7)


@pytest.mark.parametrize(
    ("name", "dtype", "axes"),
    [
        ("sum", "int32", [0, 2]),
        ("mean", "float16", [0, 2]),
        ("mean", "int64", [1]),
        ("prod", "float64", [1, 2]),
        ("min", "float32", [1]),
        ("max", "uint8", [1, 2]),
        ("all", "bool", [1]),
        ("any", "float32", [0, 1, 2]),
    ],
)
def test_reductions(name, dtype, axes):
    shapes = LINES if name in ("min", "max") else [*LINES, (2, 0, 3), (0, 2, 0)]
    cases = [[data(shape, dtype, share)] for shape in shapes for share in (0, 0.05)]
    check(lambda b, x: [getattr(b, name)(x, axes)], cases, 1e-3 if dtype == "float16" else 0)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bool"])
def test_sorts_are_stable(dtype):
    def several(b, x):
        return *b.argsort(x, 1), *b.argsort(x, 0, True), *b.topk(x, 1, 1), b.argmax(x.flatten())

    shapes = [(1, 1), (2, 301), (70, 33)]
    check(several, [[data(shape, dtype, share)] for shape in shapes for share in (0, 0.9)])


@pytest.mark.parametrize("dtype", ["bool", "bfloat16"])
def test_copies_of_narrow_elements(dtype):
    def several(b, x):
        joined = b.concat([x, b.flip(x, [1])], 1)
        return x.T, x[1::2, 1:], joined, b.tile(x, [2, 3]), b.pad(x, [1, 0, 2, 3], 1.0)

    check(several, [[data(shape, dtype)] for shape in [(1, 1), (0, 3), (90, 131)]])


def test_a_convolution_of_16_bit_floats():
    filter = noise(4, 3, 3, 3).astype("float16")
    x = noise(2, 3, 6, 7).astype("float16")
    check(lambda b, x: [b.conv2d(x.reshape(0, 3, 0, 0), filter, 2, 1)], [[x]], 2e-3)


@pytest.mark.parametrize(
    ("mode", "gates", "layers", "directions"),
    [("LSTM", 4, 2, 2), ("GRU", 3, 1, 2), ("RNN_RELU", 1, 1, 1)],
)
def test_recurrent_layers(mode, gates, layers, directions):
    random, hidden, cells = np.random.default_rng(0), 19, layers * directions
    depths = [5] * directions + [hidden * directions] * (cells - directions)
    shapes = [(gates * hidden, n) for depth in depths for n in (depth, hidden)]
    shapes += [(gates * hidden,)] * (2 * cells)
    weights = [random.normal(0, 0.2, shape).astype("float32") for shape in shapes]

    def layer(b, x, state, lengths):
        states = [state, state * 2][: 2 if mode == "LSTM" else 1]
        lengths = lengths if directions == 2 else None
        return b.rnn(x, states, weights, lengths, 0.0, directions == 2, 5, hidden, layers, mode)

    def case(steps, batch):
        return noise(steps, batch, 5), noise(cells, batch, hidden), np.arange(batch)[::-1] + 1

    with_nan = case(3, 4)
    with_nan[0][1, 0, 0] = np.nan
    check(layer, [case(2, 1), case(9, 13), case(0, 2), case(3, 0), with_nan], 1e-5)
