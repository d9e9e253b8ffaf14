"""Small diffs, the check against opt=0, and stale files."""

import difflib
import subprocess
import sys

import numpy as np
import pytest

import pirlite as pl
from pirlite.testing.golden import Golden
from tests.support import program_of


def changed(lines):
    return [line for line in lines if line[:1] in ("+", "-") and line[:3] not in ("+++", "---")]


@pytest.fixture
def diff(tmp_path):
    """The changed lines, which must be the same in the failure and in the updated file."""
    path = tmp_path / "test.mlir"

    def between(old, new, passes=()):
        if old:
            Golden(tmp_path, "test", is_updating=True).text(old, passes)
        before = path.read_text().split("\n")
        with pytest.raises(AssertionError) as failure:
            Golden(tmp_path, "test").text(new, passes)
        Golden(tmp_path, "test", is_updating=True).text(new, passes)
        Golden(tmp_path, "test").text(new, passes)
        lines = changed(difflib.unified_diff(before, path.read_text().split("\n"), lineterm=""))
        assert lines == changed(str(failure.value).split("\n"))
        return lines

    return between


def layers(*edited, edit=lambda b, x: b.exp(x)):
    def function(b, x):
        for layer in range(8):
            x = edit(b, x) if layer in edited else x
            x = b.relu(b.relu(x * np.float32([layer, 1])))
        return x

    return program_of(function, x=[2])


def test_an_inserted_op_changes_its_line_and_its_readers(diff):
    assert diff(layers(), layers(3)) == [
        "+  %33 = pd_op.exp(%12) : tensor<2xf32>",
        "-  %14 = pd_op.multiply(%12, %13) : tensor<2xf32>",
        "+  %14 = pd_op.multiply(%33, %13) : tensor<2xf32>",
    ]
    assert len(diff(None, layers(1, 3, 6))) == 6
    assert len(diff(None, layers(6))) == 6


@pytest.mark.parametrize("layer", [0, 4, 7])
def test_an_op_that_nothing_reads_is_one_line(diff, layer):
    assert len(diff(layers(), layers(layer, edit=lambda b, x: (b.relu(x), x)[1]))) == 1


def test_an_inserted_constant_does_not_renumber_the_others(diff):
    new = layers(2, edit=lambda b, x: x * np.float32([5, 5]))
    lines = diff(layers(), new)
    assert len(lines) == 4
    assert '"constant.8"' in lines[0]
    assert "constant.2" in new.declared("parameter")


def test_the_numbers_in_a_users_names_count(diff):
    old, new = (program_of(lambda b, x=x: b.parameter(x, [1.0])) for x in ("bias.0", "bias.1"))
    assert len(diff(old, new)) == 2


def test_a_replaced_op_keeps_its_name_and_so_does_a_moved_one(diff):
    def program(*names):
        def function(b, x):
            values = {name: b.op(f"pd_op.{name}", x) for name in names}
            return tuple(values[name] for name in sorted(values))

        return program_of(function, x=[2])

    assert len(diff(program("abs", "cos", "sin"), program("abs", "exp", "sin"))) == 2
    assert len(diff(None, program("exp", "sin", "abs"))) == 2


def test_other_operands_are_a_change(diff):
    old, new = (program_of(f, x=[2], y=[2]) for f in (lambda b, x, y: x - y, lambda b, x, y: y - x))
    assert len(diff(old, new)) == 2


def test_an_op_inside_a_loop_is_one_line(diff):
    def loops(edit):
        def function(b, x):
            for step in (lambda y: [edit(b, y) + 1], lambda y: [y + 1]):
                (x,) = b.while_(lambda y: y < 3, step, [x])
            return x

        return program_of(function, x=[])

    assert len(diff(loops(lambda b, y: y), loops(lambda b, y: (b.exp(y), y)[1]))) == 1


def test_an_update_keeps_comments_names_and_line_ends(tmp_path):
    path, text = tmp_path / "test.mlir", str(layers()).replace("%0", "%input")
    text = f"// why\n{text}\n".replace("\n  %5 =", "  // end\n\n  // next\n  %5 =")
    path.write_bytes(text.replace("\n", "\r\n").encode())
    Golden(tmp_path, "test", is_updating=True).text(layers(7, edit=lambda b, x: (b.exp(x), x)[1]))
    added = "  %33 = pd_op.exp(%28) : tensor<2xf32>\n"
    expected = text.replace("  %29 =", f"{added}  %29 =").replace("\n", "\r\n")
    assert path.read_bytes().decode() == expected


def test_an_update_refuses_outputs_that_differ_from_the_reference(tmp_path):
    program = program_of(lambda b, x: b.relu(x) + b.uniform([2]), x=[2])
    feeds, wrong = {"x": [-1, 1]}, pl.rewrite("relu(x)")(lambda b, x: b.abs(x))
    with pytest.raises(AssertionError, match=r"(?s)not written.*opt=0.*1 of 2.*--pirlite-force"):
        Golden(tmp_path, "test", is_updating=True).outputs(program, feeds, passes=wrong, opt=0)
    assert not list(tmp_path.iterdir())
    Golden(tmp_path, "test", is_updating=True).outputs(program, feeds, opt=1)
    forced = Golden(tmp_path, "test", is_updating=True, is_forced=True)
    forced.outputs(program, feeds, passes=wrong, opt=1)
    assert forced.written
    Golden(tmp_path, "test", is_updating=True).outputs(program, feeds, passes=wrong, opt=1)


SUITE = """
import os, pytest, pirlite as pl
EMPTY = pl.Builder().program

def test_a(golden):
    golden.text(EMPTY)

@pytest.mark.parametrize("case", ["x", "Y"])
def test_cases(golden, case):
    golden.text(EMPTY)

class TestClass:
    def test_b(self, golden):
        golden.text(EMPTY, name="named")

def test_skipped(golden):
    pytest.skip()

def test_fails_early(golden):
    assert not os.environ["FAIL"]

@pytest.mark.xfail
def test_expected_to_fail(golden):
    assert False
"""
SESSIONS = """
import os, pytest
for flags in {}:
    print("session")
    os.environ["FAIL"] = "" if "--lf" in flags else "1"
    pytest.main(["-q", "--tb=no", *flags])
"""


def test_stale_files_are_reported_and_no_others(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    (tmp_path / "test_left_out.py").write_text("import pytest; pytest.importorskip('absent')")
    owned = ["test_it/test_skipped", "test_it/test_expected_to_fail.x", "test_left_out/test_a"]
    stale = ["test_gone/test_a", "test_it/test_a.old_name", "test_it/test_skipped_once"]
    for name in [*owned, *stale, "test_it/test_fails_early", "test_it/of_another_tool"]:
        (path := tmp_path / "golden" / f"{name}.mlir").parent.mkdir(parents=True, exist_ok=True)
        path.write_text("module {}" if "another" in name else str(pl.Program()))
    unless_a_runs = [stale[0], stale[2]]
    sessions = [
        (["--pirlite-force-golden"], stale),
        (["-k", "not test_a"], unless_a_runs),
        (["test_it.py::test_a"], stale),
        (["test_it.py::test_cases[x]"], unless_a_runs),
        (["--collect-only"], []),
        (["--numprocesses=2"], stale),
        (["--lf", "test_it.py"], [*unless_a_runs, "test_it/test_fails_early"]),
    ]
    line = [sys.executable, "-B", "-c", SESSIONS.format([flags for flags, _ in sessions])]
    output = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout
    assert output.count("wrote ") == 4
    for (flags, expected), text in zip(sessions, output.split("session\n")[1:], strict=True):
        reported = [x.partition("checks: ")[2] for x in text.split("\n") if x.startswith("stale")]
        assert reported == sorted(str(tmp_path / "golden" / f"{x}.mlir") for x in expected), flags
