"""A call that gives a value another rank than was guessed has the program compiled again."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_close, noise

WEIGHT = np.arange(1, 4, dtype="float32")


def squeezed_and_scaled():
    b = pl.Builder()
    x = b.squeeze(b.data("x", [None, None, 3]), guess=[])
    b.fetch(b.softmax(x * b.parameter("w", WEIGHT), 0), "y")
    return b.program


def expect_right(run, *shape):
    exponentials = np.exp((x := noise(*shape)).squeeze() * WEIGHT)
    assert_close(run({"x": x})["y"], exponentials / exponentials.sum(0))


@pytest.mark.parametrize(
    "options", [{"opt": 0}, {}, {"place": "fake_cpu"}, {"engines": ["onnxruntime"]}]
)
def test_each_set_of_ranks_is_compiled_once(options):
    run = pl.compile(squeezed_and_scaled(), **options)
    for shape, count in [
        ((2, 2), 0),
        ((1, 2), 1),
        ((1, 5), 1),
        ((4, 2), 1),
        ((1, 1), 2),
        ((1, 2), 2),
    ]:
        expect_right(run, *shape, 3)
        assert run.stats.recompilations == count
    expect_right(run, 2, 1, 3)


def test_a_cached_model_a_pickle_and_several_threads(tmp_path):
    pl.save(squeezed_and_scaled(), tmp_path / "model.json")
    first, cached = pl.compile(tmp_path), pl.compile(tmp_path)
    for run in (cached, pickle.loads(pickle.dumps(first))):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda rows, run=run: expect_right(run, rows, 2, 3), [1, 2] * 6))


def test_a_rank_that_depends_on_data_inside_a_branch():
    b = pl.Builder()
    x = b.data("x", [None])
    b.fetch(b.if_(x.sum() < 9, lambda: b.squeeze(b.nonzero(x), guess=[]).sum(), lambda: -1), "y")
    run = pl.compile(b.program)
    for values, wanted in ([0, 1, 1], 3), ([0, 0, 1], 2), ([9, 0, 0], -1), ([1, 1, 0], 1):
        assert run({"x": np.float32(values)})["y"] == wanted


def test_a_rank_that_changes_between_the_turns_of_a_loop_is_an_error():
    b = pl.Builder()
    x = b.data("x", [None])

    def turn(count, total):
        return count + 1, total + b.squeeze(x[:count], guess=[]).sum()

    b.fetch(b.while_(lambda count, _: count < 3, turn, [1, 0.0])[1], "y")
    with pytest.raises(pl.PirliteError, match="rank changes from one turn of a loop to the next"):
        pl.compile(b.program)({"x": noise(4)})


def test_other_faults_keep_their_messages():
    b = pl.Builder()
    b.fetch(b.squeeze(b.data("x", [None, None]), 0, guess=[0]).transpose([0]) + WEIGHT, "y")
    run = pl.compile(b.program)
    for feeds, message in [
        ({}, "'x'"),
        (None, "dict"),
        ({"x": noise(1, 2)}, "pd_op.add: expected shapes that broadcast"),
        ({"x": noise(2, 3)}, r"(?s)pd_op.squeeze: for this call .* another rank.*pd_op.transpose"),
    ]:
        with pytest.raises(pl.PirliteError, match=message):
            run(feeds)
    assert run({"x": noise(1, 3)})["y"].shape == (3,)


def squeezed_and_reshaped():
    b = pl.Builder()
    x = b.squeeze(b.exp(b.data("x", [None, 4, 4])), 0, guess=[0])
    b.fetch(b.reshape(x, [0, -1]), "y")
    return b.program


def test_a_rewrite_that_may_rely_on_a_guess_makes_it_final(tmp_path):
    program, feeds = squeezed_and_reshaped(), {"x": noise(2, 4, 4)}
    assert pl.compile(program)(feeds)["y"].shape == (2, 16)
    assert pl.blame(program, feeds).ok
    rewritten = [pl.optimize(program)]
    for suffix, version in [(".mlir", rewritten[0]), (".json", rewritten[0]), (".json", program)]:
        pl.save(version, tmp_path / f"model{suffix}")
        rewritten.append(pl.load(tmp_path / f"model{suffix}"))
    for version in rewritten:
        run = pl.compile(version)
        assert run({"x": noise(1, 4, 4)})["y"].shape == (4, 4)
        with pytest.raises(pl.PirliteError, match="squeeze"):
            run(feeds)


def test_a_paddle_file_keeps_a_guess_and_a_later_squeeze_follows_too(tmp_path):
    b = pl.Builder()
    x = b.squeeze(b.data("x", [None, 1, 3]), 0, guess=[])
    b.fetch(b.squeeze(x, 0, guess=[]), "y")
    pl.save(b.program, tmp_path / "model.json")
    run = pl.compile(tmp_path)
    assert run.outputs == b.program.outputs
    assert [run({"x": noise(rows, 1, 3)})["y"].shape for rows in (2, 1)] == [(2, 1, 3), (3,)]
