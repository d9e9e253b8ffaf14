"""Shrinking says why it removed nothing, and the tools work on programs with named sizes."""

from pathlib import Path

import pytest

import pirlite as pl
from pirlite.dialects.pd_op.io import named_sizes
from tests.support import assert_close, noise, program_of

BY_NAME = """
import pirlite as pl

@pl.rewrite("tanh(x)")
def by_name(b, x):
    return x if "image" in b.program.inputs else None
"""


def shrunk(function, pattern, rule, **shapes):
    feeds = {
        name: noise(*(n if isinstance(n, int) else 4 for n in x)) for name, x in shapes.items()
    }
    wrong = pl.rewrite(pattern, repeat=False)(rule)
    return pl.blame(program_of(function, **shapes), feeds, wrong, shrink=True, opt=0)


def test_it_says_that_every_op_is_needed():
    verdict = shrunk(lambda b, x: b.exp(b.tanh(x)), "exp(tanh(x))", lambda x: x, x=[1])
    reason = "shrinking could remove nothing: of 2 smaller cases, 2 showed no fault"
    assert verdict.why_not_smaller == reason
    assert str(verdict).endswith(f"\nnote: {reason}")


def test_it_says_that_only_the_tensors_got_smaller():
    verdict = shrunk(lambda b, x: b.tanh(x), "tanh(x)", lambda x: x, x=[8])
    assert verdict.why_not_smaller.endswith("no op: the program has only one op that computes")
    assert verdict.feeds["x0"].size == 1


def test_it_is_silent_when_it_removed_an_op():
    verdict = shrunk(lambda b, x: b.exp(b.tanh(x)), "tanh(x)", lambda x: x, x=[1])
    assert verdict.why_not_smaller is None


def test_it_says_that_there_is_no_fault(command):
    verdict = shrunk(lambda b, x: b.exp(x), "tanh(x)", lambda x: x, x=[1])
    assert (verdict.ok, verdict.why_not_smaller) == (True, "there is no fault to shrink")
    assert "no fault to shrink" in command("blame DIGITS --random --opt 0 --shrink")[1]


def test_the_command_says_that_the_fault_needs_a_name(command):
    Path("mine.py").write_text(BY_NAME)
    pl.save(program_of(lambda b, image: b.exp(b.tanh(image)), image=[4]), "model.mlir")
    status, text, _ = command(
        "blame model.mlir --random --plugin mine.py --passes by_name --shrink"
    )
    assert status == 1
    assert "could remove nothing: even a copy of all the ops does not fail" in text
    assert "shrunk to" not in text
    assert command(text.rpartition("again: pirlite")[2])[0] == 1


@pytest.mark.parametrize(
    ("function", "shapes", "name"),
    [
        (lambda b, x, y: b.exp(x) - b.tanh(y), {"x": ["rows"], "y": ["rows"]}, "rows"),
        (lambda b, x: b.exp(x) - b.tanh(x), {"x": [None]}, "n0"),
    ],
)
def test_equal_sizes_stay_equal(function, shapes, name):
    def swapped(x, y):
        return y - x if pl.sizes_of(x) == pl.sizes_of(y) else None

    verdict = shrunk(function, "x - y", swapped, **shapes)
    assert [op.name for op in verdict.program.ops][2:-1] == ["pd_op.subtract"]
    assert named_sizes(verdict.program) == {name: [("x0", 0), ("x1", 0)]}
    assert [array.shape for array in verdict.feeds.values()] == [(1,), (1,)]


def test_the_tools_follow_values_through_decompose_and_canonicalize():
    def network(b, x, y):
        z = b.bmm(b.softmax(b.einsum([x, y], "bqd,bkd->bqk") / 8), y)
        return (z * b.sigmoid(z)).reshape(-1, 8).reshape(b.shape64(x)) * 1

    program = program_of(network, x=["batch", "length", 8], y=["batch", "length", 8])
    feeds, passes = {"x": noise(2, 3, 8), "y": noise(2, 3, 8)}, "decompose,canonicalize,dce"
    assert pl.blame(program, feeds, opt=1).ok
    assert pl.bench(program, feeds, passes, "", seconds=0, opt=1).outputs_agree
    names = [f"%{number}" for number in range(3, 11)]
    expected = pl.watch(program, feeds, names, opt=0)
    for name in names:
        assert_close(pl.watch(program, feeds, [name], opt=1)[name], expected[name])
    wrong = pl.rewrite("silu(x)")(lambda x: x)
    verdict = pl.blame(program, feeds, [passes, wrong], opt=1)
    assert "first op that differs: %9 = pd_op.silu" in str(verdict)
    with pytest.raises(pl.PirliteError, match="size 'batch' is 2 on axis 0 of input 'x'"):
        pl.blame(program, feeds | {"y": noise(1, 3, 8)})
