"""The kernels that pick and order elements give exactly the reference's."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.runtime.dtypes import as_dtype
from pirlite.testing.random_data import random_array

pytestmark = pytest.mark.usefixtures("any_target")


def check(function, dtype, shapes):
    b, random = pl.Builder(), np.random.default_rng(0)
    for index, result in enumerate(function(b, b.data("x", [None] * len(shapes[0]), dtype))):
        b.fetch(result, f"y{index}")
    run, reference = pl.compile(b.program, threads=3), pl.compile(b.program, opt=0)
    for shape in shapes:
        for special_share in (0, 0.05, 0.9):
            feeds = {"x": random_array(random, shape, as_dtype(dtype), special_share)}
            pairs = zip(run(feeds).values(), reference(feeds).values(), strict=True)
            assert all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in pairs)
            assert not run.stats.fallback_ops


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_argmax_and_argmin(dtype):
    def both(b, x):
        return b.argmax(x, 1), b.argmin(x, 1, dtype="int32"), b.argmax(x, 0), b.argmin(x, 0)

    check(both, dtype, [(1, 1), (3, 16), (17, 5), (40, 333)])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_topk(dtype):
    def several(b, x):
        return [*b.topk(x, 3, 0), *b.topk(x, 2, largest=False), *b.topk(x, b.shape64(x)[1])]

    check(several, dtype, [(3, 2), (9, 70), (200, 31)])


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float64"])
def test_gathers_and_fills(dtype):
    def several(b, x):
        rows = b.arange(-b.shape64(x)[0], b.shape64(x)[0], 3, "int32")
        pairs, ids = b.stack([rows, rows * 0], 1), b.maximum(rows, 0)
        picked = b.gather(x, rows), b.gather(x, [-1, 0], 1), b.gather_nd(x, pairs)
        return (
            *picked,
            b.embedding(ids, x, 0),
            b.take_along_axis(x, rows[:, None], 0),
            b.full_like(x, 1),
        )

    check(several, dtype, [(1, 1), (7, 3), (900, 70)])
