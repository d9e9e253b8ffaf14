"""Kernels whose results' sizes depend on data give exactly the reference's results."""

import re

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.pd_op.gathering import Nonzero
from pirlite.runtime.dtypes import as_dtype
from pirlite.testing.random_data import random_array

ODD = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], "float32")


def comparing(function, **inputs):
    """A check of one call. Each input is declared by its shape and its dtype."""
    b = pl.Builder()
    values = [b.data(name, *type) for name, type in inputs.items()]
    for index, result in enumerate(function(b, *values)):
        b.fetch(result, f"y{index}")
    run, reference = pl.compile(b.program, threads=3), pl.compile(b.program, opt=0)

    def check(*arrays):
        feeds = dict(zip(inputs, arrays, strict=True))
        try:
            wanted = reference(feeds)
        except pl.PirliteError as error:
            with pytest.raises(type(error), match=re.escape(str(error))):
                run(feeds)
            return False
        for name, found in run(feeds).items():
            assert (found.shape, found.dtype) == (wanted[name].shape, wanted[name].dtype)
            assert found.tobytes() == wanted[name].tobytes(), name
        assert not run.stats.fallback_ops
        return True

    return check


def with_odd_numbers(random, x, share):
    return np.where(random.random(x.shape) < share, random.choice(ODD, x.shape), x).astype("f4")


def boxes_of(random, *shape, share=0.0):
    """On a coarse grid, so that overlaps tie with thresholds. Some are empty or inside out."""
    corners = random.integers(0, 12, (*shape, 2))
    rows = np.concatenate([corners, corners + random.integers(-1, 7, (*shape, 2))], -1)
    return with_odd_numbers(random, rows * random.choice([1, 0.3]), share)


def scores_of(random, *shape, share=0.0):
    return with_odd_numbers(random, random.integers(-4, 16, shape) / 16, share)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "bfloat16", "float32", "float64"])
def test_nonzero_and_masked_select(dtype):
    def both(b, x, mask):
        return b.nonzero(x), b.masked_select(x, mask)

    check = comparing(both, x=([None, None], dtype), mask=([None, None], "bool"))
    random = np.random.default_rng(0)
    same = [(shape, shape) for shape in [(0, 3), (3, 0), (1, 1), (2, 2048), (7, 3001)]]
    for shape, other in [*same, ((5, 1), (1, 999)), ((4, 3), (1, 3)), ((1, 3), (0, 1))]:
        for share in (0, 0.001, 0.5, 1):
            x = random_array(random, shape, as_dtype(dtype), 0.3)
            x = np.where(random.random(shape) < share, x, np.array(-0.0).astype(x.dtype))
            assert check(x, random.random(other) < share)
    assert not check(x, np.ones((1, 2), bool))


def test_masks_without_axes():
    check = comparing(lambda b, x: [b.nonzero(x), b.masked_select(x, x > 0)], x=([], "float32"))
    assert all(check(np.array(x, "float32")) for x in (0, 1, np.nan))


def test_later_ops_and_loops_use_the_size():
    def halving(b, x):
        def step(x, total):
            rest = x[x > b.mean(x)]
            return rest, total + b.shape64(b.nonzero(rest))[0]

        return b.while_(lambda x, _: b.shape64(x)[0] > 1, step, [x, b.full([], 0, "int64")])

    check = comparing(halving, x=([None], "float32"))
    assert all(check(np.arange(size, dtype="float32")) for size in (0, 1, 2, 512, 9))


@pytest.mark.parametrize("normalized", [True, False])
def test_multiclass_nms(normalized):
    options = [
        {},
        {"nms_top_k": 20, "keep_top_k": 7, "background_label": 1, "score_threshold": 0.25},
        {"nms_threshold": 0.9, "nms_eta": 0.9, "score_threshold": -np.inf, "keep_top_k": 50},
        {"nms_threshold": 0.5, "nms_top_k": 3, "keep_top_k": 999},
        {"nms_threshold": -1},
        {"nms_top_k": 0},
        {"keep_top_k": 0},
    ]

    def several(b, boxes, scores):
        found = (b.multiclass_nms3(boxes, scores, normalized=normalized, **x) for x in options)
        return [result for results in found for result in results]

    check = comparing(several, boxes=([None, None, 4], "float32"), scores=([None] * 3, "float32"))
    random = np.random.default_rng(0)
    for images, classes, count in [(0, 2, 3), (2, 0, 3), (2, 2, 0), (1, 1, 1), (2, 5, 150)]:
        for share in (0, 0.02):
            boxes = boxes_of(random, images, count, share=share)
            assert check(boxes, scores_of(random, images, classes, count, share=5 * share))
    assert not check(boxes, scores_of(random, 2, 5, 149))


@pytest.mark.usefixtures("any_target")
def test_nms():
    def several(b, x):
        return [b.nms(x, threshold) for threshold in (0, 0.5, 1)]

    check, random = comparing(several, x=([None, 4], "float32")), np.random.default_rng(0)
    for count in (0, 1, 17, 200):
        assert all(check(boxes_of(random, count, share=share)) for share in (0, 0.02))


def test_onnx_nms():
    def both(b, *operands):
        return b.non_max_suppression(*operands), b.non_max_suppression(*operands[:-1])

    check = comparing(
        both,
        boxes=([None, None, 4], "float32"),
        scores=([None] * 3, "float32"),
        most=([None], "int64"),
        overlap=([], "float32"),
        least=([], "float32"),
    )
    random = np.random.default_rng(0)
    for images, classes, count in [(0, 2, 3), (2, 2, 0), (1, 1, 1), (2, 3, 70)]:
        for most, *limits in [(2**62, 0.5, 0.25), (5, 0, -1), (-1, 0.5, 0), (30, np.nan, np.nan)]:
            boxes = boxes_of(random, images, count, share=0.02)
            scores = scores_of(random, images, classes, count, share=0.1)
            assert check(boxes, scores, np.array([most]), *map(np.float32, limits))
    assert not check(boxes, scores, np.array([], "int64"), *map(np.float32, limits))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arange_of_floats(dtype):
    def several(b, start, end, step):
        whole = b.cast(b.numel(end), "int32") * 5
        return b.arange(start, end, step, dtype), b.arange(0.5, whole, step, dtype)

    check = comparing(several, start=([], "float32"), end=([None], "float64"), step=([], "float32"))

    def at(start, ends, step):
        return check(np.float32(start), np.array(ends, "float64"), np.float32(step))

    assert all([at(0, [1], 0.1), at(3, [-9000], -0.7), at(2, [2], 1), at(0, [-1e308], 1e-3)])
    bad = [(0, [1], 0), (np.nan, [1], 1), (0, [-np.inf], 1), (0, [1], np.inf), (0, [1e18], 1)]
    assert not any(at(*each) for each in [*bad, (0, [1e308], 1e-3), (0, [], 1), (0, [1, 2], 1)])
    assert at(0, [1], 1)


class Zeros(Nonzero, name="test.zeros"):
    def reference(self, condition):
        return super().reference(condition == 0)


def test_a_users_subclass_does_not_get_the_kernel_of_its_base():
    b = pl.Builder()
    b.fetch(b.op(Zeros, b.data("x", [3])), "y")
    assert pl.compile(b.program)({"x": [1, 0, 1]})["y"].tolist() == [[1]]
