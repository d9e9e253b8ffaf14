"""The numeric rules, with the right values written out, on every path."""

import numpy as np
import pytest

import pirlite as pl
from tests.support import result_of

NAN, INF = np.nan, np.inf

pytestmark = pytest.mark.parametrize("opt", [0, 1, 2])


def floats(values):
    return np.array(values, "float32")


def assert_same(actual, expected):
    expected = floats(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda b, x: b.relu(x), [NAN, INF, 0, 0, 0]),
        (lambda b, x: b.relu6(x), [NAN, 6, 0, -0.0, 0]),
        (lambda b, x: b.hardsigmoid(x), [NAN, 1, 0, 0.5, 0]),
        (lambda b, x: b.hardswish(x), [NAN, INF, NAN, -0.0, -0.0]),
        (lambda b, x: b.sigmoid(x), [NAN, 1, 0, 0.5, 0.01798621]),
        (lambda b, x: b.maximum(x, 1), [NAN, INF, 1, 1, 1]),
        (lambda b, x: b.minimum(1, x), [NAN, 1, -INF, -0.0, -4]),
        (lambda b, x: x * 0, [NAN, NAN, NAN, -0.0, -0.0]),
        (lambda b, x: x - x, [NAN, NAN, NAN, 0, 0]),
        (lambda b, x: 1 / (x + 0.0), [NAN, 0, -0.0, INF, -0.25]),
        (lambda b, x: 1 / (x * 0.0) + 1 / (x * -0.0), [NAN] * 5),
        (lambda b, x: -x, [NAN, -INF, INF, 0, 4]),
    ],
)
def test_special_values(opt, function, expected):
    assert_same(result_of(function, opt, x=floats([NAN, INF, -INF, -0.0, -4])), expected)


def test_a_product_is_rounded_before_it_is_added(opt):
    assert_same(result_of(lambda b, x: x * 2 - x, opt, x=floats([3e38])), [INF])


def test_nan_survives_pooling(opt):
    x = floats([NAN, 1, 2, NAN, 3, 4]).reshape(1, 1, 1, 6)
    pooled = result_of(lambda b, x: b.pool2d(x, [1, 2], strides=2), opt, x=x)
    assert_same(pooled.ravel(), [NAN, NAN, 4])


@pytest.mark.parametrize(("kind", "empty"), [("max", -INF), ("avg", NAN)])
def test_a_window_of_only_padding(opt, kind, empty):
    x = floats([-2]).reshape(1, 1, 1, 1)
    pooled = result_of(lambda b, x: b.pool2d(x, 1, paddings=[0, 1], pooling_type=kind), opt, x=x)
    assert_same(pooled.ravel(), [empty, -2, empty])


def test_softmax_is_not_clipped(opt):
    x = floats([[0, -80, -INF], [1e30, 1e30, 0], [NAN, 0, 0], [-INF, -INF, -INF]])
    expected = [[1, 1.8048513e-35, 0], [0.5, 0.5, 0], [NAN] * 3, [NAN] * 3]
    assert_same(result_of(lambda b, x: b.softmax(x), opt, x=x), expected)
    assert_same(result_of(lambda b, x: b.softmax(x, 0), opt, x=x.T.copy()).T, expected)


def test_long_sums_stay_accurate(opt):
    x = np.full((1, 1, 1000, 1000), 0.1, "float32")
    mean = result_of(lambda b, x: b.pool2d(x, 1, adaptive=True, pooling_type="avg"), opt, x=x)
    np.testing.assert_allclose(mean, 0.1, rtol=3e-5)
    x[..., 0, 0] = 1
    shares = result_of(lambda b, x: b.softmax(b.flatten(x)), opt, x=x)
    np.testing.assert_allclose(shares.sum(dtype="float64"), 1, rtol=1e-6)


def test_long_rows_stay_accurate(opt):
    x = np.full((1, 1, 1, 2**20), 0.1, "float32")
    mean = result_of(lambda b, x: b.pool2d(x, 1, adaptive=True, pooling_type="avg"), opt, x=x)
    np.testing.assert_allclose(mean, 0.1, rtol=1e-4)
    total = result_of(lambda b, x: x @ np.ones((2**20, 1), "float32"), opt, x=x)
    np.testing.assert_allclose(total, 0.1 * 2**20, rtol=1e-3)


def test_the_first_of_two_zeros_is_the_maximum(opt):
    x = floats([[-1, -0.0, 0.0], [0.0, -1, -1]]).reshape(1, 1, 2, 3)
    assert_same(result_of(lambda b, x: b.pool2d(x, 2), opt, x=x).ravel(), [-0.0, -0.0])


def test_a_pooling_window_may_be_larger_than_the_image_as_in_paddle(opt):
    x = floats([1, 2, 3, 4]).reshape(1, 1, 2, 2)
    assert result_of(lambda b, x: b.pool2d(x, 3, strides=2), opt, x=x).tolist() == [[[[4]]]]


def test_a_window_past_the_counted_padding_averages_as_in_paddle(opt):
    def pooled(b, x):
        return b.pool2d(x, [12, 12], 12, [0, 30, 0, 30], exclusive=False, pooling_type="avg")

    result = result_of(pooled, opt, x=np.ones((1, 1, 12, 12), "float32"))
    assert_same(result[0, 0], [[1, NAN, -0.0], [NAN, NAN, NAN], [-0.0, NAN, 0]])


def test_folding_does_not_flush_a_filter_to_zero(opt):
    x, filter = floats([[[[1e30]]]]), floats([[[[1e-30]]]])
    assert_same(result_of(lambda b, x: b.conv2d(x, filter) * 1e-20, opt, x=x).ravel(), [1e-20])


def test_batch_norm_without_scale_and_bias(opt):
    x = floats([[5, 5]])
    assert_same(
        result_of(lambda b, x: b.batch_norm(x, [1, 2], [4, 9], epsilon=0), opt, x=x), [[2, 1]]
    )


def test_an_infinite_weight_meets_the_padding(opt):
    filter = floats([INF, 1, 1]).reshape(1, 1, 1, 3)
    x = np.ones((1, 1, 1, 2), "float32")
    result = result_of(lambda b, x: b.conv2d(x, filter, paddings=[0, 1]), opt, x=x)
    assert_same(result.ravel(), [NAN, INF])


def test_float16_rounds_after_each_op(opt):
    b = pl.Builder()
    b.fetch(b.data("x", [1], "float16") + 1 + 1, "y")
    assert pl.compile(b.program, opt)({"x": np.array([2048], "float16")})["y"] == 2048


def test_integers_are_exact_and_wrap(opt):
    b = pl.Builder()
    b.fetch(b.data("x", [2], "int64") + (2**53 + 1), "y")
    result = pl.compile(b.program, opt)({"x": [0, 2**63 - 1]})["y"]
    assert result.tolist() == [2**53 + 1, -(2**63) + 2**53]


@pytest.mark.parametrize(("value", "expected"), [(-1.9, -1), (1e9, 127), (-INF, -128), (NAN, 0)])
def test_a_float_constant_truncates_and_saturates(opt, value, expected):
    assert result_of(lambda b: b.full([], value, "int8"), opt) == expected


@pytest.mark.parametrize(
    ("width", "scale", "count", "position", "source"),
    [(720, 0.7, 503, 7, 10), (49, 1.1, 53, 33, 30), (9, 1.1, 9, 8, 8)],
)
def test_resize_rounds_as_paddle_does(opt, width, scale, count, position, source):
    x = np.arange(width, dtype="float32").reshape(1, 1, 1, width)
    row = result_of(lambda b, x: b.nearest_interp(x, scale=[1, scale]), opt, x=x).ravel()
    assert (len(row), row[position]) == (count, source)
