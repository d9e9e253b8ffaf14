"""Draws and indices that the oracle cannot check."""

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, program_of, results_of


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_draws_in_proportion(replacement):
    run = pl.compile(program_of(lambda b, x: b.multinomial(x, 2, replacement), x=[None, 4]))
    pl.seed(0)
    drawn = run({"x": np.tile(np.array([2, 0, 6, 12], "float32"), (3000, 1))})["y0"]
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 3000, [0.1, 0, 0.3, 0.6], atol=0.03)
    assert 1 not in drawn
    assert (drawn[:, 0] == drawn[:, 1]).any() == replacement


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x: b.multinomial(x[0] * 0), "at least 1 positive weights"),
        (lambda b, x: b.multinomial(-abs(x[0])), "weights of 0 or more"),
        (lambda b, x: b.viterbi_decode(x, x[0], [2, 3]), "lengths from 0 to 2, found 3"),
        (lambda b, x: b.gather_tree(*[b.full_like(x, 2, "int64")] * 2), "parents from 0 to 1"),
        (lambda b, x: b.unpool(x[None], b.full_like(x[None], -1, "int32"), [4, 4]), "0 to 15"),
    ],
)
def test_bad_data_is_an_error(function, message):
    with pytest.raises(pl.PirliteError, match=message):
        results_of(function, x=noise(2, 2, 2))
