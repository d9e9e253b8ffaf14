"""Statistics and linear algebra, where Paddle cannot be the oracle: errors, ties and precision."""

import math

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise

NAN, INF = math.nan, math.inf


def results_of(function, *arrays, opt=0):
    """Every size is left open, so that the checks are those of a call."""
    b = pl.Builder()
    arrays = [x if isinstance(x, np.ndarray) else np.array(x, "float32") for x in arrays]
    feeds = {f"x{at}": x for at, x in enumerate(arrays)}
    values = function(b, *(b.data(name, [None] * x.ndim, x.dtype) for name, x in feeds.items()))
    for at, value in enumerate(values if isinstance(values, list) else [values]):
        b.fetch(value, f"y{at}")
    return list(pl.compile(b.program, opt)(feeds).values())


SINGULAR = [[1, 2], [2, 4]]


@pytest.mark.parametrize(
    ("function", "arrays", "message"),
    [
        (lambda b, x: b.inverse(x), [SINGULAR], "an invertible matrix"),
        (lambda b, x: b.solve(x, x), [SINGULAR], "an invertible matrix"),
        (lambda b, x: b.cholesky(-x), [SINGULAR], "a positive definite matrix"),
        (lambda b, x: b.svd(x), [[[INF, 1], [1, 2]]], "finite numbers"),
        (lambda b, x: b.eigvalsh(x), [[[NAN, 1], [1, 2]]], "finite numbers"),
        (lambda b, x: b.det(x), [[[1, 2]]], "square matrices"),
        (lambda b, x: b.bincount(x), [np.array([1, -1])], "numbers of 0 or more"),
        (lambda b, x: b.bincount(x), [np.array([2**40])], "the limit is"),
        (lambda b, x: b.histogram(x), [[1, INF]], "a finite range"),
        (lambda b, x: b.histogram(x, bins=0), [[1]], "at least one bin"),
        (lambda b, x: b.diag(x, 2**31 - 1), [[1]], "fit in memory"),
        (lambda b, x: b.tril_indices(2**30, 2**30), [[1]], "fit in memory"),
        (lambda b, x: b.range_v2(0, 1, 0.5, "int32"), [[1]], "a step that is not 0"),
        (lambda b, x: b.kthvalue(x, 3), [[1, 2]], "expected .*(3 or more|k from 0 to 2)"),
        (lambda b, x: b.frame(x, 3, 1), [[1, 2]], "expected .*(frame_length|indices)"),
        (lambda b, x: b.cross(x, x, 0), [[1, 2, 3, 4]], "expected"),
        (lambda b, x, y: b.allclose(x, y), [[1, 1], [1]], "expected"),
        (lambda b, x, y: b.baddbmm(y, x, x), [noise(1, 2, 2), noise(3, 2, 2)], "expected"),
    ],
)
def test_bad_operands(function, arrays, message):
    for opt in (0, 1):
        with pytest.raises(pl.PirliteError, match=message):
            results_of(function, *arrays, opt=opt)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda b, x: b.kthvalue(x, 3), [1, 1, 1, NAN, 0], [1, 1]),
        (lambda b, x: b.mode(x), [1] * 40, [1, 39]),
        (lambda b, x: b.median(x, keepdim=False), [3e38] * 2, [np.float32(3e38), [0, 1]]),
        (lambda b, x: b.median(x, keepdim=False)[0], np.array([-(2**63), -1]), [-(2**62)]),
        (lambda b, x: b.searchsorted(x, x), [-INF, 0, INF, NAN], [[0, 1, 2, 3]]),
        (lambda b, x: b.logcumsumexp(x), [1, NAN, 2], [[1, NAN, NAN]]),
        (lambda b, x: b.unique_consecutive(x), [NAN, 1, 1], [[NAN, 1], [0, 1, 1], [1, 2]]),
        (lambda b, x: b.erfinv(x), [1.5, -1], [[NAN, -INF]]),
        (lambda b, x: b.trunc_divide(x, [2, 0]), np.array([-7, -7]), [[-3, 0]]),
        (lambda b, x: b.equal_all(x, x.mT), [[1, 1]], [False]),
        (lambda b, x: b.triu_indices(2**30, 2**30, 2**30 - 1), [0], [[[0], [2**30 - 1]]]),
        (lambda b, x: b.frobenius_norm(x), [[3 * 2.0**100, 4 * 2.0**100]], [5 * 2.0**100]),
    ],
)
def test_edges(function, x, expected):
    for opt in (0, 2):
        for actual, wanted in zip(results_of(function, x, opt=opt), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_erfinv_is_accurate_at_both_ends():
    small = 10.0 ** np.arange(-300, 0, 7.0)
    (roots,) = results_of(pl.Builder.erfinv, small)
    np.testing.assert_allclose(list(map(math.erf, roots)), small, 1e-14)
    gaps = 2.0 ** np.arange(-52, 0, 3.0)
    (roots,) = results_of(pl.Builder.erfinv, 1 - gaps)
    np.testing.assert_allclose(list(map(math.erfc, roots)), gaps, 1e-13)


def test_a_solve_whose_batch_changes_the_meaning_of_y_is_refused():
    b = pl.Builder()
    b.fetch(b.solve(b.data("x", [None, 2, 2]), b.data("y", [2, 2])), "z")
    run, y = pl.compile(b.program), noise(2, 2)
    identities = np.tile(np.eye(2, dtype="float32"), (3, 1, 1))
    np.testing.assert_array_equal(run({"x": identities, "y": y})["z"], [y] * 3)
    with pytest.raises(pl.PirliteError, match="expected"):
        run({"x": identities[:2], "y": y})
