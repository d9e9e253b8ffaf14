"""The numeric rules, with the right values written out, on every path."""

import itertools

import numpy as np
import pytest

import pirlite as pl
from pirlite.runtime.dtypes import as_dtype
from tests.support import result_of, results_of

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


@pytest.mark.parametrize(
    ("dtype", "last_odd", "large"), [("float16", 2047, 300), (as_dtype("bfloat16"), 255, 1e30)]
)
def test_16_bit_floats_round_after_each_op(opt, dtype, last_odd, large):
    x = np.array([last_odd + 1], dtype)
    assert result_of(lambda b, x: x + 1 + 1, opt, x=x) == x
    assert result_of(lambda b, x: x * x / x, opt, x=np.array([large], dtype)) == INF
    assert result_of(lambda b, x: b.sum(x), opt, x=np.ones(4096, dtype)) == 4096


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


@pytest.mark.parametrize(
    "name",
    [
        "relu6",
        "hardtanh",
        "leaky_relu",
        "thresholded_relu",
        "elu",
        "celu",
        "selu",
        "gelu",
        "softplus",
        "mish",
        "logsigmoid",
        "softsign",
        "hardshrink",
        "softshrink",
        "tanh_shrink",
        "sign",
        "abs",
        "round",
        "erf",
        "clip",
        "max",
        "min",
        "amax",
        "amin",
        "sum",
        "mean",
        "prod",
        "logsumexp",
        "p_norm",
        "cumsum",
    ],
)
def test_nan_survives(opt, name):
    result = result_of(lambda b, x: getattr(b, name)(x), opt, x=floats([1, 2, NAN]))
    assert np.isnan(result.ravel()[-1])


def test_extreme_arguments_give_the_limits(opt):
    x = floats([-INF, -1e30, -200, 200, 1e30, INF])
    for name, expected in {
        "exp": [0, 0, 0, INF, INF, INF],
        "sigmoid": [0, 0, 0, 1, 1, 1],
        "tanh": [-1, -1, -1, 1, 1, 1],
        "erf": [-1, -1, -1, 1, 1, 1],
        "softplus": [0, 0, 0, 200, 1e30, INF],
        "logsigmoid": [-INF, -1e30, -200, 0, 0, 0],
        "elu": [-1, -1, -1, 200, 1e30, INF],
    }.items():
        assert_same(result_of(lambda b, x, name=name: getattr(b, name)(x), opt, x=x), expected)


def test_logarithms_of_sums_neither_clip_nor_overflow(opt):
    assert_same(result_of(lambda b, x: b.log_softmax(x), opt, x=floats([0, -300])), [0, -300])
    x = floats([[1e3, 1e3], [-INF, -INF], [INF, 0]])
    assert_same(result_of(lambda b, x: b.logsumexp(x, 1), opt, x=x), [1000.6931, -INF, INF])


def test_rounding_keeps_the_sign_of_zero(opt):
    x = floats([-0.25])
    for name in ("ceil", "trunc", "round"):
        assert_same(result_of(lambda b, x, name=name: 1 / getattr(b, name)(x), opt, x=x), [-INF])


def test_constants_that_differ_in_the_sign_of_zero_stay_apart(opt):
    def both(b, x):
        listed = [b.assign_value([1], "float32", [zero]) for zero in (0.0, -0.0)]
        return 1 / b.concat([x * 0.0, x * -0.0, b.scale(x, -0.0, -0.0), *listed])

    assert_same(result_of(both, opt, x=floats([1])), [INF, -INF, -INF, INF, -INF])


def test_nan_is_the_largest_and_the_first_of_equals_wins(opt):
    def orders(b, x):
        tops = [b.topk(x, 4, largest=largest)[1] for largest in (True, False)]
        sorts = [b.argsort(x, descending=down)[1] for down in (False, True)]
        return [b.argmax(x), b.argmin(x), b.argmax(x[::2]), b.argmin(x[::2]), *tops, *sorts]

    results = results_of(orders, opt, x=floats([5, NAN, 0.0, NAN, 5, INF, -0.0]))
    assert [result.tolist() for result in results] == [
        *(1, 1, 0, 1),
        *([1, 3, 5, 0], [2, 6, 0, 4]),
        *([2, 6, 0, 4, 5, 1, 3], [1, 3, 5, 0, 4, 2, 6]),
    ]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_integers_divide_toward_minus_infinity(opt, dtype):
    least = np.iinfo(dtype).min
    x, y = np.array([[-7, 7, -7, 5, least, 0], [2, -2, -2, 0, -1, 0]], dtype)
    results = results_of(lambda b, x, y: (x // y, x / y, x % y), opt, x=x, y=y)
    quotients = [-4, -4, 3, 0, least, 0]
    assert [result.tolist() for result in results] == [quotients, quotients, [1, -1, -1, 0, 0, 0]]


def test_no_integer_op_passes_through_a_float(opt):
    wide = 2**62 + 1

    def identities(b, x):
        same = [x // 1, x % (wide + 1), x**1, b.pow(x, 1), b.abs(x), b.scale(x), b.floor(x)]
        same += [b.round(x), b.clip(x, wide, wide), b.scale(x * 0, 1, wide), b.maximum(x, wide - 1)]
        same += [b.sum(x), b.mean(x), b.max(x), b.prod(x), b.cumsum(x), x @ [1], b.unique(x)[0]]
        same += [b.full_like(x, wide), b.arange(wide, wide + 1), b.pad(x, [1, 0], wide)[0]]
        return [*same, b.set_value(x * 0, 0, 1, 1, 0, [wide]), b.where(x > wide - 1, x, 0)]

    assert {result.item() for result in results_of(identities, opt, x=np.array([wide]))} == {wide}


def test_a_negative_power_of_an_integer(opt):
    x, y = np.array([[2, 1, -1, -1, 0], [-1, -5, -3, -2, -1]])
    assert result_of(lambda b, x, y: x**y, opt, x=x, y=y).tolist() == [0, 1, -1, 1, 0]


@pytest.mark.parametrize("source", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("target", ["uint8", "int8", "int16", "int32", "int64"])
def test_a_cast_truncates_and_saturates(opt, source, target):
    limits = np.iinfo(target)
    with np.errstate(over="ignore"):
        x = np.array([NAN, INF, -INF, 2.0**63, -1e30, 1.75, -1.75]).astype(source)
    expected = [0, *[limits.max, limits.min] * 2, 1, max(-1, limits.min)]
    assert result_of(lambda b, x: b.cast(x, target), opt, x=x).tolist() == expected


def test_each_cast_of_a_chain_counts(opt):
    def chains(b, x):
        pairs = ("int32", "bool"), ("float16", "float32"), ("bool", "float32")
        return [b.cast(b.cast(x, first), second) for first, second in pairs]

    results = results_of(chains, opt, x=floats([0.5, 2049]))
    assert [result.tolist() for result in results] == [[False, True], [0.5, 2048], [1, 1]]


def test_an_empty_axis_reduces_to_the_neutral_element(opt):
    def reduced(b, x):
        products = [
            x @ b.transpose(x, [1, 0]),
            b.einsum([x, x], "ij,kj"),
            b.bmm(x[None], x[..., None]),
        ]
        return [b.sum(x, 1), b.prod(x, 1), b.all(x, 1), b.any(x, 1), b.logsumexp(x, 1), *products]

    results = results_of(reduced, opt, x=np.zeros((1, 0), "float32"))
    assert [result.item() for result in results] == [0, 1, True, False, -INF, 0, 0, 0]


def test_a_border_of_zeros_is_not_the_padding_of_a_pool(opt):
    x = np.full((1, 1, 1, 1), -2, "float32")
    pooled = result_of(lambda b, x: b.pool2d(b.pad(x, [0, 0, 0, 0, 1, 1, 1, 1]), 3), opt, x=x)
    assert_same(pooled.ravel(), [0])


def test_equal_outputs_are_each_the_callers_own(opt):
    x = floats([1, 2])

    def twins(b, x):
        return (
            b.relu(x),
            b.relu(x),
            x,
            x[:],
            b.expand(x, [2]),
            *b.while_(lambda y: False, b.relu, [x]),
        )

    arrays = [x, *results_of(twins, opt, x=x)]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))


def test_the_last_write_to_an_element_wins(opt):
    x = np.zeros((2, 1), "float32")
    assert result_of(lambda b, x: b.scatter(x, [1, 1, -1], [[1], [2], [3]]), opt, x=x)[1] == 3


def test_a_computed_index_of_minus_one_is_the_last(opt):
    def written(b, x, i):
        return b.set_value(x, [i], [i + 1], 1, 0, [7], decrease_axes=0)

    assert result_of(written, opt, x=floats([1, 2]), i=np.array(-1)).tolist() == [1, 7]


def test_no_part_of_a_product_overflows_on_its_own(opt):
    x = np.stack([np.arange(4000), np.tile([2, 0.5], 2000)]).astype("float32")
    assert result_of(lambda b, x: b.prod(x, -1), opt, x=x).tolist() == [0, 1]


def test_a_small_term_of_a_logarithm_of_sums_counts(opt):
    x = floats([0, -15])
    assert_same(result_of(lambda b, x: b.logsumexp(x, -1)[None], opt, x=x), [3.0590227e-7])
    assert_same(result_of(lambda b, x: b.log_softmax(x), opt, x=x), [-3.0590227e-7, -15])
