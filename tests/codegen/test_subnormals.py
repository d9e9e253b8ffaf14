"""Subnormal numbers count as zeros in a layer whose weights hold some, and nowhere else."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.runtime.dtypes import is_subnormal
from tests.support import assert_matches_reference, noise, outline, program_of, result_of

TINY, HUGE = np.float32(2.0**-130), np.float32(2.0**120)
IMAGE = 1, 32, 24, 24
PRODUCTS = {
    "pointwise": (lambda b, x, w: b.conv2d(x, w), IMAGE, (8, 32, 1, 1)),
    "dense": (lambda b, x, w: b.conv2d(x, w, 2), IMAGE, (8, 32, 2, 2)),
    "winograd": (lambda b, x, w: b.conv2d(x, w), IMAGE, (32, 32, 3, 3)),
    "depthwise": (lambda b, x, w: b.conv2d(x, w, groups=32), IMAGE, (32, 1, 3, 3)),
    "transposed": (lambda b, x, w: b.conv2d_transpose(x, w, 2), IMAGE, (32, 4, 2, 2)),
    "matmul": (lambda b, x, w: b.matmul(x, w), (3, 5, 7), (7, 9)),
    "matmul from the left": (lambda b, x, w: b.matmul(w, x), (7, 601), (9, 7)),
}
each_product = pytest.mark.parametrize(("product", "x", "w"), PRODUCTS.values(), ids=PRODUCTS)


def decayed(weights):
    weights.flat[::7] = TINY
    return weights


@pytest.mark.usefixtures("any_target")
@each_product
def test_a_layer_with_subnormal_weights_matches_the_reference(product, x, w):
    weights = decayed(noise(*w))
    program = program_of(lambda b, x: b.relu(product(b, x, weights)), x=x)
    run = assert_matches_reference(program, {"x": decayed(noise(*x))})
    assert not run.stats.fallback_ops
    assert np.isnan(run({"x": np.full(x, np.nan, "float32")})["y0"]).all()


@each_product
def test_that_layer_multiplies_no_subnormal_number(product, x, w):
    """A huge factor would make the product show."""
    for inputs, weights in (HUGE, np.full(w, TINY)), (TINY, decayed(noise(*w) * 1e20)):
        feeds = {"x": np.full(x, inputs)}
        reference, generated = (
            result_of(lambda b, x, weights=weights: product(b, x, weights), opt, **feeds)
            for opt in (0, 2)
        )
        assert (reference.any(), generated.any()) == (True, False)


@each_product
def test_any_other_layer_keeps_subnormal_inputs(product, x, w):
    weights = abs(noise(*w)) * 1e20
    y = result_of(lambda b, x: product(b, x, weights) * 1e20, 2, x=np.full(x, TINY))
    assert y.min() > 0


@each_product
def test_the_ops_that_follow_keep_subnormals(product, x, w):
    weights = decayed(np.zeros(w, "float32"))
    y = result_of(lambda b, x: (product(b, x, weights) + TINY) * 2, 2, x=np.zeros(x, "float32"))
    assert (y == 2 * TINY).all()
    assert is_subnormal(np.float32([2.0**-126]) / 2)  # so does the caller's own arithmetic


def test_a_subnormal_bias_counts_as_zero():
    bias, x = np.float32([TINY, 1, 0]), np.zeros((2, 4), "float32")
    y = result_of(lambda b, x: x @ noise(4, 3) + bias, 2, x=x)
    assert y.tolist() == [[0, 1, 0]] * 2


def test_a_scale_that_would_make_a_weight_subnormal_is_not_folded():
    program = program_of(lambda b, x: b.conv2d(x, np.ones((1, 1, 1, 1), "f")) * TINY, x=[1] * 4)
    assert outline(pl.optimize(program, "fold_into_convolution")) == ["conv2d", "multiply"]
    assert pl.compile(program)({"x": np.full([1] * 4, HUGE)})["y0"] == 2.0**-10


def test_an_empty_contraction_has_nothing_to_flush():
    weights = decayed(noise(2, 3))
    program = program_of(lambda b, x: b.matmul(weights, x), x=[3, None])
    assert_matches_reference(program, {"x": noise(3, 0)})


def test_winograd_keeps_weights_that_are_just_normal():
    weights = np.sign(noise(32, 32, 3, 3)) * np.float32(1e-37)
    program = program_of(lambda b, x: b.conv2d(x, weights), x=IMAGE)
    assert_matches_reference(program, {"x": noise(*IMAGE) * 1e35}, tolerance=1e-4)
