import threading

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_close, noise, on_every_path, program_of


def check(function, *cases, **shapes):
    """Each case is the input, and then the outputs."""
    program = program_of(function, **shapes or {"x": [None]})
    for run in on_every_path(program):
        for x, *expected in cases:
            assert [output.tolist() for output in run({"x": x}).values()] == expected
    return program


def test_the_branches_may_give_different_sizes():
    def network(b, x):
        return b.if_(b.sum(x) > 0, lambda: (x[:1], 1), lambda: (b.concat([x, x]), 2))

    program = check(network, ([1, 2], [1], 1), ([-1, 0], [-1, 0, -1, 0], 2), x=[2])
    assert program.outputs["y0"].shape == (None,)


def test_only_the_branch_that_is_taken_runs():
    def network(b, x):
        return b.if_(b.sum(x) > 0, lambda: b.gather(b.full([2], 1), 5), lambda: b.sum(x))

    check(network, ([-1], -1))
    with pytest.raises(pl.PirliteError, match="gather: expected indices from -2 to 1, found 5"):
        check(network, ([1],))


def test_a_loop_value_may_grow_or_shrink():
    def growing(b, x):
        return b.while_(lambda y: b.numel(y) < 5, lambda y: b.concat([y, y + 1]), [x])

    def shrinking(b, x):
        return b.while_(lambda y: b.numel(y) > 1, lambda y: b.masked_select(y, y > b.mean(y)), [x])

    check(growing, ([1, 5], [1, 5, 2, 6, 2, 6, 3, 7]), x=[2])
    check(shrinking, ([1, 5, 4, 2], [5]), ([], []))


def test_a_loop_value_may_start_empty_or_as_a_number():
    def network(b, x):
        def step(i, seen, best, total):
            best = b.if_(i > 0, lambda: b.max(seen), lambda: best)
            return i + 1, b.concat([seen, x[i][None]]), best, total + x

        return b.while_(lambda i, *_: i < b.numel(x), step, [0, b.full([0], 0), -1.0, 0.0])[1:]

    check(network, ([3, 1, 7], [3, 1, 7], 3, [9, 3, 21]), ([], [], -1, [0]))


def test_a_first_turn_that_changes_a_dtype_is_exact():
    def network(b, x):
        return b.while_(
            lambda i, _: i < b.numel(x), lambda i, t: (i + 1, b.cast(t * 4, "int64")), [0, 0.5]
        )[1]

    check(network, ([1], 2), ([1, 1], 8), ([], 0))


def test_a_loop_may_declare_and_write_parameters():
    def network(b, x):
        def step(i):
            b.add_(b.parameter("total", [0.0]), x)
            return i + 1

        b.while_(lambda i: i < b.parameter("count", 3), step, [0])
        return b.program.declared("parameter")["total"].result

    check(network, ([2], [6]), ([1], [9]), x=[1])


def test_a_write_in_place_changes_nothing_that_was_taken_before():
    def network(b, x):
        n = b.full([], 1, "int64")
        taken = x[:], b.combine([n, n + 1])
        b.add_(x, 1), b.add_(n, 2)
        return taken[0], b.full_with_tensor(0, taken[1])

    check(network, ([1], [1], [[0, 0]]))


def test_loops_and_branches_nest():
    def network(b, x):
        def outer(i, total):
            def inner(j, total):
                return j + 1, b.if_(x[j] > 0, lambda: total + x[j] * x[i], lambda: total)

            return i + 1, b.while_(lambda j, _: j <= i, inner, [0, total])[1]

        return b.while_(lambda i, _: i < b.shape64(x)[0], outer, [0, 0.0])[1]

    check(network, ([1, -2, 3], 11), ([], 0))


def test_a_tensor_array_is_changed_where_it_is():
    def network(b, x):
        rows = b.create_array([None])

        def step(i):
            b.if_(x[i] > 0, lambda: b.array_write_(rows, x[:i], b.array_length(rows)))
            return i + 1

        before = b.array_length(rows)
        b.while_(lambda i: i < b.numel(x), step, [0])
        first = b.array_read(rows, 0)
        b.array_write_(rows, x[-1:], 0)
        return before, first, b.array_pop(rows), *b.array_to_tensor(rows), b.array_length(rows)

    check(network, ([0, 2, 3, 0, 5], [0], [0], [0, 2, 3, 0], [5, 0, 2], [1, 2], [2]))


def test_an_array_keeps_what_each_iteration_wrote():
    def network(b, x):
        def step(y, rows):
            b.array_write_(rows, y := y * 2 + 1, b.array_length(rows))
            return y, rows

        _, rows = b.while_(lambda y, _: b.sum(y) < 9, step, [x, b.create_array([None])])
        return b.array_to_tensor(rows, use_stack=True)[0]

    check(network, ([0, 1], [[1, 3], [3, 7]]))


def test_an_array_that_goes_into_or_out_of_a_block_is_a_copy():
    def network(b, x):
        def longer(array):
            b.array_write_(array, x, b.array_length(array))
            return array

        first = b.create_array([None])
        _, second = b.while_(lambda i, _: i < 2, lambda i, rows: (i + 1, longer(rows)), [0, first])
        third = longer(b.if_(True, lambda: second, lambda: first))
        return list(map(b.array_length, (first, second, third)))

    check(network, ([1], [0], [2], [3]))


def test_two_arrays_are_never_merged():
    def network(b, x):
        first, second = b.create_array([None]), b.create_array([None])
        for _ in range(2):
            b.array_write_(first, x, b.array_length(first))
        return b.array_length(first), b.array_length(second)

    check(network, ([1], [2], [0]))


def test_later_readers_see_a_write_in_place_and_earlier_ones_do_not():
    def network(b, x):
        view = b.reshape(x, [-1, 1])
        b.relu_(b.add_(x, 1))
        b.op("pd_op.square_", x)
        return view, x

    x = np.array([-3, 2], "float32")
    check(network, (x, [[-3], [2]], [0, 9]))
    assert x.tolist() == [-3, 2]


def test_a_write_in_a_block_reaches_what_is_outside():
    def network(b, x):
        count, table = b.full([], 0, "int64"), x * 0

        def step():
            b.if_(x[count] > 0, lambda: [b.set_value_(table, [count], [count + 1], 1, 0, [7])][:0])
            b.increment_(count)

        b.while_(lambda: count < b.numel(x), step, [])
        return count, table

    check(network, ([1, -1, 1], 3, [7, 0, 7]), ([], 0, []))


def test_a_loop_body_runs_on_generated_kernels_and_is_counted_each_time():
    def network(b, x):
        def step(i, y):
            w = b.parameter("w", np.eye(4, dtype="float32")[:, :, None, None] / 2)
            return i + 1, b.relu(b.conv2d(y, w) + 1)

        return b.while_(lambda i, _: i < 300, step, [0, x])[1]

    run = pl.compile(program_of(network, x=[1, 4, None, None]))
    assert_close(run({"x": noise(1, 4, 5, 3)})["y0"], np.full((1, 4, 5, 3), 2, "float32"))
    assert set(run.stats.fallback_ops) <= {"pd_op.less_than", "pd_op.add"}
    assert run.stats.launches == 900  # the counter needs none
    assert "kernel.fusion_group" in str(run.kernels)
    compiled = run.stats.kernels_compiled
    run({"x": noise(1, 4, 2, 9)})
    assert run.stats.kernels_compiled == compiled


def test_threads_run_loops_side_by_side():
    def network(b, x):
        rows = b.create_array([None])

        def step(y):
            b.array_write_(rows, y, b.array_length(rows))
            return y + 1

        b.while_(lambda y: b.sum(y) < 200, step, [x])
        return b.array_to_tensor(rows)[0]

    run, results = pl.compile(program_of(network, x=[1])), {}
    threads = [
        threading.Thread(target=lambda n=n: results.update({n: run({"x": [n]})["y0"].tolist()}))
        for n in range(4)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert results == {n: list(range(n, 200)) for n in range(4)}


def escape(b, x):
    inner = []
    b.if_(True, lambda: inner.append(b.relu(x)))
    return inner[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.if_(x, lambda: x, lambda: x), "if: expected a tensor of bool"),
        (lambda b, x: b.if_(x > 0, lambda: x, lambda: x), "a single bool"),
        (lambda b, x: b.if_(True, lambda: x * 2), "as many results of both branches"),
        (lambda b, x: b.if_(True, lambda: x, lambda: x[0]), "differ only in their sizes"),
        (lambda b, x: b.if_(True, x, x), "a function that adds ops"),
        (lambda b, x: b.if_(True, lambda: b.fetch(x, "y")), "outside `if` and `while`"),
        (lambda b, x: b.while_(lambda y: True, lambda y: (y, y), [x]), "1 next loop values"),
        (lambda b, x: b.while_(lambda y: True, lambda y: y[None], [x]), "only in their sizes"),
        (lambda b, x: b.while_(lambda y: True, lambda y: y[None], [0]), "only in their sizes"),
        (lambda b, x: b.assign_out_(x[:1], x), "a result that fits tensor<3xf32>"),
        (lambda b, x: b.while_(lambda y: True, b.sum, [x]), "while: expected first and next"),
        (lambda b, x: b.while_(lambda y: y, b.relu, [x]), "while: expected a tensor of bool"),
        (lambda b, x: b.while_(lambda: True, lambda: b.add_(x, [1, 2]), []), "add: .*broadcast"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_trace(mistake, message):
    b = pl.Builder()
    x = b.data("x", [3])
    with pytest.raises(pl.PirliteError, match=f"(?s){message}.*test_control_flow.py"):
        mistake(b, x)
    b.fetch(x, "y")
    run = pl.compile(b.program)
    assert run({"x": [1, 2, 3]})["y"].tolist() == [1, 2, 3]
    assert not [op for op in b.program.ops if op.regions]


def test_a_value_does_not_leave_its_block():
    with pytest.raises(pl.PirliteError, match="found one from inside a body"):
        program_of(escape, x=[1])


def test_python_cannot_branch_on_a_value():
    with pytest.raises(pl.PirliteError, match="use `if_`"):
        program_of(lambda b, x: x if x > 0 else -x, x=[])


def test_a_condition_of_unknown_size_is_checked_as_it_runs():
    with pytest.raises(pl.PirliteError, match="if: expected a single bool as the condition"):
        check(lambda b, x: b.if_(x > 0, lambda: x, lambda: x), ([1, 2],))
