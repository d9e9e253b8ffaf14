"""`==`, `!=` and the truth of values."""

import copy

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, outline, program_of, result_of, results_of

X, Y = np.float32([0, 2, 3, np.nan]), np.float32([0, 5, 3, np.nan])


@pytest.mark.parametrize(
    "mask",
    [
        lambda x, y: x == y,
        lambda x, y: x != y,
        lambda x, y: x != x,
        lambda x, y: x == 0,
        lambda x, y: 2.0 != x,  # noqa: SIM300
        lambda x, y: x == [0, 1, 3, 3],
        lambda x, y: Y == x,  # noqa: SIM300
        lambda x, y: np.float32(3) == x,
        lambda x, y: (x > 1) & (x != y),
        lambda x, y: ~(x == y) | (y == 3),
        lambda x, y: (x == 0) == (y == 3),
        lambda x, y: (x == y)[::-1],
    ],
)
@pytest.mark.parametrize("opt", [0, 2])
def test_as_an_operand_it_compares_the_elements(mask, opt):
    found, chosen = results_of(
        lambda b, x, y: (mask(x, y), b.where(mask(x, y), x, -1)), opt, x=X, y=Y
    )
    np.testing.assert_array_equal(found, mask(X, Y), strict=True)
    np.testing.assert_array_equal(chosen, np.where(mask(X, Y), X, -1))


def test_it_ends_a_loop_and_picks_a_branch():
    def network(b, x):
        (count,) = b.while_(lambda k: k != 3, lambda k: k + 1, [0])
        return b.if_(count == 3, lambda: x, lambda: -x)

    assert result_of(network, x=np.float32([7])) == 7


def test_searching_lists_and_dicts_goes_by_identity_and_adds_no_op():
    b = pl.Builder()
    x, y = b.data("x", [2]), b.data("y", [3], "bool")
    again, text = b.program.ops[0].result, str(b.program)
    assert [bool(each) for each in (x == again, x != again, x == y, x != y)] == [1, 0, 0, 1]
    assert ([y, x].index(again), {x: 1, y: 2}[again], x in [y, None, "x", ()]) == (1, 1, False)
    assert (x == again) == True  # noqa: E712
    assert (-1 in [x, 2], [x, -1].index(-1), [1, x].count(x)) == (False, 1, 1)
    assert copy.copy(x) == x
    assert copy.deepcopy({"w": x})["w"].shape == (2,)
    assert "equal" in repr(x == y)
    assert str(b.program) == text


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
@pytest.mark.parametrize("test", [bool, lambda x: 1 if x == 0 else 2, lambda x: bool(x != [1])])
def test_python_cannot_branch_on_the_elements(dtype, test):
    with pytest.raises(pl.PirliteError, match="known only at run time: use `if_`"):
        test(pl.Builder().data("x", [1], dtype))


def test_it_compares_what_the_operands_held_when_it_was_written():
    def network(b, x):
        x, zeros = x + 0, np.zeros(4, "float32")
        before = x == zeros
        b.add_(x, -2)
        zeros += 1
        return before, x == 0

    assert [y.tolist() for y in results_of(network, x=X)] == [[1, 0, 0, 0], [0, 1, 0, 0]]


def test_its_first_use_may_be_in_a_branch_or_in_a_loop_that_is_traced_again():
    def network(b, x):
        is_zero, is_two = x == 0, x == 2
        first = b.if_(b.sum(x) > 0, lambda: b.where(is_zero, x, 9), lambda: x)
        (grown,) = b.while_(
            lambda y: b.numel(y) < 9, lambda y: b.concat([y, b.where(is_two, x, 8)]), [first]
        )
        return grown, is_zero, is_two

    grown, *masks = results_of(network, x=X[:3])
    assert grown.tolist() == [0, 9, 9, 8, 2, 8, 8, 2, 8]
    assert [mask.tolist() for mask in masks] == [[1, 0, 0], [0, 1, 0]]


def test_it_can_be_written_in_place_in_a_loop():
    def network(b, x):
        flag = x == 0
        b.while_(lambda i: i < 3, lambda i: (b.assign_out_(~flag, flag), i + 1)[1], [0])
        return flag

    assert result_of(network, x=X).tolist() == [0, 1, 1, 1]


def test_it_runs_only_in_the_branch_where_it_was_written():
    def network(b, x, y):
        return b.if_(b.numel(x) == b.numel(y), lambda: b.all(x == y), lambda: b.full([], 0, "bool"))

    assert not pl.compile(program_of(network, x=[None], y=[None]))({"x": X, "y": Y[:3]})["y0"]


def test_each_turn_of_a_loop_compares_anew():
    def network(b, x):
        def body(turn, total):
            flag = x == 0
            b.assign_out_(~flag, flag)
            return turn + 1, total + b.cast(flag, "float32")

        return b.while_(lambda turn, _: turn < 2, body, [0, b.full([4], 0)])[1]

    assert result_of(network, x=X).tolist() == [0, 2, 2, 2]


def test_a_pass_may_put_it_in_place_of_an_op():
    def whole(program):
        for found in pl.find(program, "bitwise_not(not_equal(x, y))"):
            with program.inserting(before=found.op):
                same = found.x == found.y
            program.replace(found.op, same)

    program = program_of(lambda b, x, y: b.cast(~(x != y), "int32"), x=[4], y=[4])
    for each in (whole, pl.rewrite("bitwise_not(not_equal(x, y))")(lambda x, y: x == y)):
        assert outline(pl.optimize(program, [each])) == ["equal", "cast"]


def test_an_operand_that_does_not_fit_is_named():
    with pytest.raises(pl.PirliteError, match="pd_op.equal: y: expected a value.*found 'text'"):
        program_of(lambda b, x: b.where(x == "text", x, 0), x=[2])


def test_a_rewrite_can_ask_what_a_field_holds():
    @pl.rewrite("layer_norm(softmax(x, axis=k), scale)")
    def drop(op, x, k, scale):
        return x if k == -1 and scale and op.scale and not op.bias else None

    @pl.rewrite("scale(x, s)")
    def drop_ones(x, s):
        return x if s == 1.0 else None

    program = program_of(
        lambda b, x, s: b.scale(b.layer_norm(b.softmax(b.scale(x, 1.0)), noise(2)), s),
        x=[3, 2],
        s=[],
    )
    assert outline(pl.optimize(program, [drop, drop_ones])) == ["scale"]
