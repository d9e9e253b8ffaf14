"""Random ops, and parameters that a program stores into."""

import pickle

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, on_every_path, program_of, result_of


def test_no_pass_drops_merges_folds_or_moves_a_draw():
    def network(b, x):
        b.gaussian([3])
        first, second = b.uniform([4]), b.uniform([4])
        b.if_(x > 0, lambda: [b.randperm(5)][:0])
        return second * 2, first + 1, b.randint(0, 2**30, [2])

    results = []
    for run in on_every_path(program_of(network, x=[])):
        pl.seed(3)
        results.append([[y.tolist() for y in run({"x": x}).values()] for x in (1, 1, -1)])
    assert all(result == results[0] for result in results)
    drawn = np.random.default_rng(3)
    drawn.standard_normal(3)
    np.testing.assert_allclose(results[0][0][1], drawn.random(4) + 1)
    assert results[0][0] != results[0][1]


def test_an_op_with_a_seed_draws_the_same_each_time():
    run = pl.compile(program_of(lambda b: (b.uniform([3], seed=1), b.uniform([3], seed=2))))
    first, second = run({}), run({})
    np.testing.assert_equal(first, second)
    assert first["y0"].tolist() != first["y1"].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_generated_code_gives_the_same_normal_numbers_also_from_the_cache_or_a_pickle(dtype):
    def draws(b, x):
        return b.gaussian(b.shape64(x), 5, 0.3, 0, dtype), b.gaussian([3], dtype=dtype, seed=9)

    program, results = program_of(draws, x=[None]), []
    runs = [pl.compile(program, opt) for opt in (0, 2, 2)]
    for run in (*runs, pickle.loads(pickle.dumps(runs[1]))):
        pl.seed(1)
        results.append([y.tolist() for n in (5000, 0, 3) for y in run({"x": noise(n)}).values()])
    assert all(result == results[0] for result in results)
    assert runs[2].stats.fallback_ops == []


@pytest.mark.parametrize(
    ("draw", "mean", "deviation", "least", "most"),
    [
        (lambda b: b.uniform([20000], 1, 3, "float16"), 2, 0.577, 1, 3 - 2**-9),
        (lambda b: b.gaussian([20000], 5, 2), 5, 2, -9, 19),
        (lambda b: b.randint(-1, 3, [20000]), 0.5, 1.118, -1, 2),
        (lambda b: b.bernoulli(b.full([20000], 0.2)), 0.2, 0.4, 0, 1),
        (lambda b: b.randperm(5), 2, 1.414, 0, 4),
    ],
)
def test_the_distributions(draw, mean, deviation, least, most):
    pl.seed(0)
    drawn = result_of(draw).astype(float)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=0.03)
    assert least <= drawn.min() < drawn.max() <= most


def counter(b, x):
    total = b.parameter("total", [10.0])
    before = b.relu(total) * 2
    b.if_(b.sum(x) > 0, lambda: [b.add_(total, x)][:0])
    return before, total


def test_a_parameter_that_is_written_keeps_its_value_for_the_next_call():
    program = program_of(counter, x=[1])
    for run in on_every_path(program):
        calls = [[y.item() for y in run({"x": [x]}).values()] for x in (1, -5, 2)]
        assert calls == [[20, 11], [22, 11], [22, 13]]
    assert program.weights["total"] == 10


def test_a_stored_value_does_not_follow_a_later_write():
    def network(b):
        now, before = b.parameter("now", 0.0), b.parameter("before", 0.0)
        b.set_parameter(now, "before")
        b.add_(now, 1)
        return before

    run = pl.compile(program_of(network))
    assert [run({})["y0"] for _ in range(3)] == [0, 0, 1]


def test_one_program_sets_a_parameter_for_another():
    scope, b = pl.Scope(), pl.Builder()
    b.set_parameter(b.data("x", [2]) * 2, "w")
    startup = pl.InterpreterCore(pl.lower(b.program), scope=scope)
    text = str(program_of(lambda b: b.parameter("w", [0.0, 0.0]) + 1))
    main = pl.InterpreterCore(pl.lower(pl.parse(text)), scope=scope)
    for x in (1, 5):
        startup.run({"x": [x, x]})
        assert main.run({})["y0"].tolist() == [2 * x + 1] * 2


def test_a_call_that_fails_stores_nothing():
    b = pl.Builder()
    w, x = b.parameter("w", [1.0, 2.0]), b.data("x", [None])
    b.set_parameter(w + 1, "other")
    b.set_parameter(x, "w")
    b.fetch(w[b.data("i", [], "int64")], "y")
    core = pl.InterpreterCore(pl.lower(b.program))
    for feeds, message in (({"x": [0, 0], "i": 2}, "gather"), ({"x": [0], "i": 0}, "'w' to be")):
        with pytest.raises(pl.PirliteError, match=message):
            core.run(feeds)
    assert (core.scope.find_var("w").tolist(), core.scope.find_var("other")) == ([1, 2], None)
