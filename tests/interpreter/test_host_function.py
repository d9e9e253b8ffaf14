"""Loops, counters and buffers in native code."""

import itertools
from unittest.mock import Mock

import numpy as np
import pytest

import pirlite as pl
from pirlite.ir.registry import OPS
from pirlite.runtime.instance import Instance
from tests.support import arena_bytes, assert_matches_reference, noise, program_of


@pytest.fixture
def no_python_step(monkeypatch):
    monkeypatch.delattr(Instance, "_serve")


def loop(b, turns, body, *values):
    return b.while_(lambda i, *_: i < turns, lambda i, *x: (i + 1, *body(i, *x)), [0, *values])[1:]


def test_a_decoder_runs_with_no_python(no_python_step):
    def decoder(b, x):
        w, rows, steps = noise(16, 16) / 4, noise(16, 16), b.shape64(x)[0] + 6

        def step(i, y, ids):
            best = b.argmax(y, 1)
            hot = b.one_hot(best, 16) + b.embedding(best, rows)
            ids = b.set_value_with_tensor(ids, best, [i], [i + 1], [1], [1], decrease_axes=[1])
            return b.tanh(y @ w + b.gather(rows, best) + hot), ids

        y, ids = loop(b, steps, step, x, b.full_with_tensor(0, [b.shape64(x)[0], 99], "int64"))
        return y, ids[:, : ids[0, 0] + 1]

    program = program_of(decoder, x=[None, 16])
    run = pl.compile(program)
    for batch in (1, 5, 2):
        assert_matches_reference(program, {"x": noise(batch, 16)}, run=run, tolerance=1e-4)


def test_what_does_not_change_runs_once_and_only_if_the_loop_does():
    b = pl.Builder()
    x, at, turns = b.data("x", [4]), b.data("at", [1], "int64"), b.data("turns", [], "int64")
    b.fetch(*loop(b, turns, lambda i, y: [y + b.gather(x, at)], x), "y")
    run, feeds = pl.compile(b.program), {"x": [1, 2, 3, 4]}
    assert run(feeds | {"at": [1], "turns": 10})["y"].tolist() == [21, 22, 23, 24]
    assert run.stats.launches == 1 + 10
    assert run(feeds | {"at": [9], "turns": 0})["y"].tolist() == [1, 2, 3, 4]
    with pytest.raises(pl.PirliteError, match="gather: expected indices from -4 to 3, found 9"):
        run(feeds | {"at": [9], "turns": 1})


def written(b, i, y):
    return b.set_value(y, [i], [i + 1], [1], [0], [7.0])


SHARED = {
    "an input": lambda b, x: [*loop(b, 3, lambda i, y: [written(b, i, y)], x), x],
    "a value that is read later": lambda b, x: [
        *loop(b, 3, lambda i, y: [written(b, i, y)], z := -x),
        z,
    ],
    "two loop values": lambda b, x: loop(b, 3, lambda i, y, z: [written(b, i, y), z], z := -x, z),
    "the last turn's": lambda b, x: loop(b, 3, lambda i, y, z: [written(b, i, y), y], -x, x),
    "swapped ones": lambda b, x: loop(b, 3, lambda i, y, z: [z, written(b, i, y)], -x, x * 2),
    "a view": lambda b, x: [written(b, 1, z := -x), b.reshape(z, [1, -1]) * 2],
    "a branch's result": lambda b, x: [
        written(b, 0, b.if_(x[0] < 9, (lambda z: lambda: z)(z := -x), lambda: x)),
        z,
    ],
    "its own values": lambda b, x: [b.set_value_with_tensor(z := -x, z, [4], [-9], [-1], [0])],
}


@pytest.mark.parametrize("case", SHARED)
def test_a_write_in_place_spares_what_shares_the_memory(case):
    program, x = program_of(SHARED[case], x=[None]), np.arange(5, dtype="float32")
    assert not assert_matches_reference(program, {"x": x}).stats.fallback_ops
    assert x.tolist() == [0, 1, 2, 3, 4]


def test_a_carried_value_is_updated_where_it_is():
    run = pl.compile(
        program_of(lambda b, x: loop(b, 9, lambda i, y: [written(b, i, y)], -x), x=[None])
    )
    run({"x": noise(2**14)})
    assert arena_bytes(run) == 4 * 2**14


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_single_integers_are_computed_as_tensors_are(dtype):
    b, limits = pl.Builder(), np.iinfo(dtype)
    x, y = b.data("x", [], dtype), b.data("y", [1], dtype)
    results = [x + y, x - y, x * y, x // y, x % y, -x, b.abs(x), b.maximum(x, y), x & y, x | y, ~x]
    results += [x < y, x + 1 > x, x * 2 // 2 == x, (x >= y) ^ (x == 0), b.where(x != y, x, y * 3)]
    results += [b.cast(x, other) for other in ("bool", "int32", "int64")]
    for index, result in enumerate(results):
        b.fetch(result, f"y{index}")
    run, reference = pl.compile(b.program), pl.compile(b.program, opt=0)
    numbers = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 7, 2**30, limits.max]
    for first, second in itertools.product(numbers, repeat=2):
        feeds = {"x": first, "y": [second]}
        np.testing.assert_equal(run(feeds), reference(feeds))
    assert (run.stats.launches, run.stats.fallback_ops) == (0, [])


def test_shape_arithmetic_wraps_and_takes_floats():
    def network(b, x):
        size = b.shape64(x)[0]
        half = b.cast(b.ceil(b.cast(size, "float32") * 0.5), "int64")
        return b.relu(x)[:half], size * 2**62 > 0, b.prod(b.shape(x)), b.shape64(x)[::-1] % 3

    program = program_of(network, x=[None, None])
    run = pl.compile(program)
    for shape in [(0, 1), (1, 0), (2, 5), (7, 3)]:
        assert not assert_matches_reference(
            program, {"x": noise(*shape)}, run=run
        ).stats.fallback_ops


def test_a_users_rule_sees_no_expression():
    seen = []

    class Short(pl.Elementwise, name="test.short"):
        def infer(self, x):
            seen.append(x.shape[0])
            if (x.shape[0] or 0) > 3:
                raise pl.PirliteError("too long")
            return x

        def formula(self, m, x):
            return x + 1

    try:
        run = pl.compile(program_of(lambda b, x: b.exp(b.op(Short, x)), x=[None]))
        assert (run({"x": [-1, -1]})["y0"].tolist(), run.stats.fallback_ops) == ([1, 1], [])
        with pytest.raises(pl.PirliteError, match="test.short: too long"):
            run({"x": noise(4)})
    finally:
        del OPS[Short.name]
    assert {type(size) for size in seen} == {int, type(None)}


def test_the_limit_on_tensors_is_read_on_each_call(monkeypatch):
    run, feeds = pl.compile(program_of(lambda b, x: x + 1, x=[None])), {"x": noise(10**6)}
    run(feeds)
    monkeypatch.setenv("PIRLITE_MAX_TENSOR_BYTES", "3000000")
    with pytest.raises(pl.PirliteError, match="has 4000000 bytes, and the limit is 3000000"):
        run(feeds)


def test_a_count_of_elements_stays_64_bits_wide():
    def network(b, x):
        flat = b.flatten(b.relu(x))
        count = b.shape64(flat)[0]
        return b.maximum(count, 2**40 + 5), flat[: b.where(count > 99, count, 2**63 - 1)]

    assert_matches_reference(program_of(network, x=[None, None]), {"x": noise(2, 3)})


def test_a_long_chain_of_reshapes_compiles():
    def windows(b, x):
        for _ in range(12):
            rows, columns = b.shape64(x)[1], b.shape64(x)[2]
            parts = b.relu(b.reshape(x, [-1, rows // 2, 2, columns]))
            x = b.reshape(b.reshape(parts, [-1, 2]), [-1, rows, columns])
        return b.nearest_interp(x[None], scale=[2, 2])

    assert_matches_reference(program_of(windows, x=[None] * 3), {"x": noise(3, 4, 5)})


def test_a_users_kernel_may_give_a_subclass_of_ndarray():
    class Masked(pl.Op, name="test.masked"):
        x: pl.Value

        def infer(self, x):
            return x

        def reference(self, x):
            return np.ma.array(x)

    try:
        run = pl.compile(program_of(lambda b, x: b.op(Masked, x) + 1, x=[None]))
        assert run({"x": [1, 2]})["y0"].tolist() == [2, 3]
    finally:
        del OPS[Masked.name]


def test_a_numpy_view_of_a_loop_value_outlives_it():
    class Head(pl.Op, name="test.head"):
        x: pl.Value

        def infer(self, x):
            return x.with_shape([1])

        def reference(self, x):
            return x[:1]

    def network(b, x):
        return loop(b, 3, lambda i, y, _: (y * 2, b.op(Head, y)), y := x + 1, b.op(Head, y))

    try:
        run = assert_matches_reference(program_of(network, x=[None]), {"x": noise(5)})
        assert run.stats.fallback_ops == ["test.head"]
    finally:
        del OPS[Head.name]


def test_an_op_is_not_hoisted_past_a_print(capsys):
    def network(b, x):
        return loop(b, 2, lambda i, y: [b.print(y, message="seen") + b.gather(x, [9])], x)

    with pytest.raises(pl.PirliteError, match="found 9"):
        pl.compile(program_of(network, x=[None]))({"x": [1]})
    assert "seen" in capsys.readouterr().out


def test_an_interrupted_call_leaves_no_half_grown_arena(monkeypatch):
    run = pl.compile(program_of(lambda b, x: b.flip(x + 1, 0), x=[None]))
    run({"x": [1]})
    with monkeypatch.context() as patch:
        patch.setattr("pirlite.runtime.arena.address_of", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            run({"x": noise(10**6)})
    assert run({"x": [1, 2]})["y0"].tolist() == [3, 2]
