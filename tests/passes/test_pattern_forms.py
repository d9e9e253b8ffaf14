"""Alternatives, optional ops, named pieces and several roots."""

import pytest

import pirlite as pl
from tests.support import assert_matches_reference, noise, outline, program_of

PIECES = {"linear(x, w, bias)": "optional(x @ w + bias)", "squared(x)": "x * x | square(x)"}


def test_alternatives_between_whole_patterns():
    program = program_of(
        lambda b, x: (b.relu(x), b.maximum(x, 0), b.maximum(x, 1), b.exp(b.clip(x, 0))), x=[2]
    )
    found = pl.find(program, "relu(x) | maximum(x, 0) | exp(y := clip(x, 0 | 1, top))")
    assert [match.op.name for match in found] == ["pd_op.relu", "pd_op.maximum", "pd_op.exp"]
    assert [(match.y is None, match.top) for match in found[1:]] == [(True, None), (False, 1e999)]
    assert len(pl.find(program, "maximum(_, 0 | 1)")) == 2


def test_an_optional_op_is_tried_first_and_then_skipped():
    program = program_of(
        lambda b, x: (b.exp(b.log(x)), b.exp(b.log(x).reshape(-1).astype("float64"))), x=[2]
    )
    pattern = "exp(optional(cast(optional(reshape(log(x), shape)), ...)))"
    assert [match.shape for match in pl.find(program, pattern)] == [None, (-1,)]
    seen = []

    @pl.rewrite("exp(optional(log(x)))")
    def look(x):
        seen.append(x.producer.name)

    pl.optimize(program, look)
    assert seen == ["pd_op.data", "pd_op.log", "pd_op.cast"]


def test_a_piece_keeps_its_own_names_and_takes_sub_patterns():
    def function(b, x):
        y = b.relu(x)
        return y * y + b.square(b.relu(x)), b.relu(x) * b.relu(x)

    program = program_of(function, x=[2])
    assert len(pl.find(program, "squared(relu(x))", pieces=PIECES)) == 2
    assert len(pl.find(program, "squared(_)", pieces=PIECES)) == 2
    nested = PIECES | {"activated()": "squared(relu(x))"}
    (match,) = pl.find(program, "activated() + activated()", pieces=nested)
    assert list(vars(match)) == ["op"]


@pytest.mark.parametrize(
    ("pattern", "pieces", "message"),
    [
        ("abs(relu | exp)", {}, "a name or a call of an op"),
        ("relu(x) | x", {}, "an op, such as relu"),
        ("optional(relu(x))", {}, "an op, such as relu"),
        ("abs(optional(x))", {}, "one op with an operand"),
        ("linear(x, w)", PIECES, r"expected linear\(x, w, bias\), found linear\(x, w\)"),
        ("f(x)", {"f(x)": "relu(f(x))"}, "piece f not to use itself"),
        ("f(x)", {"f": "relu(x)"}, "piece 'f': expected a heading"),
        ("f(x)", {"f(x)": "rleu(x)"}, "rleu.*relu"),
        ("f(x)", {"f(x)": "cast(x, int64)"}, "'int64' as dtype"),
        ("relu(x), 3", {}, "a name or a call of an op"),
    ],
)
def test_a_wrong_pattern_is_explained(pattern, pieces, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.rewrite(pattern, pieces=pieces)


@pl.rewrite("x @ first, x @ second, x @ third")
def merge_three(b, x, first, second, third):
    weights = first, second, third
    return b.split(x @ b.concat(list(weights), 1), [w.shape[1] for w in weights], -1)


def projections(b, x):
    """Each weight is declared, and each product read, between the roots."""
    return [b.print(b.relu(x @ noise(4, n) + 1), message=f"width {n}") for n in (2, 3, 5)]


@pytest.mark.parametrize("is_in_a_branch", [False, True])
def test_several_roots_are_one_rewrite(is_in_a_branch, capsys):
    def function(b, x):
        branch = lambda: projections(b, x)  # noqa: E731
        return b.if_(x.sum() > 0, branch, branch) if is_in_a_branch else branch()

    program = program_of(function, x=[None, 4])
    merged = pl.optimize(program, merge_three)
    assert str(merged).count("pd_op.matmul") == 1 + is_in_a_branch
    assert len(pl.find(program, "x @ _, x @ _, x @ _")) == 1 + is_in_a_branch
    assert_matches_reference(program, {"x": noise(3, 4)}, passes=[merge_three, "default"])
    widths = [part[0] for part in capsys.readouterr().out.split("width ")[1:]]
    assert widths == ["2", "3", "5"] * 2


def test_outputs_between_the_roots_keep_their_order():
    b = pl.Builder()
    x = b.data("x", [1, 4])
    for name in "abc":
        b.fetch(x @ b.data(f"w{name}", [4, 2]), name)
        b.fetch(x, f"after {name}")
    merged = pl.optimize(b.program, merge_three)
    assert (merged.inputs, list(merged.outputs)) == (b.program.inputs, list(b.program.outputs))
    assert outline(merged).count("matmul") == 1


def test_roots_that_depend_on_each_other_are_left_alone(capsys):
    program = program_of(lambda b, x: x @ (x @ (x @ x)), x=[3, 3])
    assert outline(pl.optimize(program, merge_three, explain=True)) == ["matmul"] * 3
    assert "it reads what depends on a root" in capsys.readouterr().out


def test_explain_says_which_root_is_missing(capsys):
    pl.optimize(program_of(lambda b, x: (x @ x, x @ x.T), x=[3, 3]), merge_three, explain=True)
    assert "no other op matches root 3" in capsys.readouterr().out


def test_roots_need_share_nothing_and_may_have_names():
    @pl.rewrite("a := exp(x), c := log(y)", repeat=False)
    def swap(b, a, c, x, y):
        assert (a.producer.x, c.producer.x) == (x, y)
        return [b.tanh(y), b.tanh(x)]

    program = program_of(lambda b, x, y: (b.log(y), b.exp(x)), x=[2], y=[2])
    assert outline(pl.optimize(program, swap)) == ["tanh", "tanh"]


def test_a_value_is_needed_for_each_root():
    program = program_of(lambda b, x: (b.exp(x), b.log(x)), x=[2])
    with pytest.raises(pl.PirliteError, match="expected 2 values for the 2 roots, found 1"):
        pl.optimize(program, pl.rewrite("exp(x), log(x)")(lambda x: x))
