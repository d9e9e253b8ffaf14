"""Labels and the names of sizes, as the tools show them."""

import json
import re

import pytest

import pirlite as pl
from tests.debug.test_draw import texts_in
from tests.support import noise

FEEDS = {"x": noise(2, 4)}


def layers(names=("l0/mlp", "l0/head", "/l1/mlp")):
    b = pl.Builder()
    y = b.data("x", ["batch", 4])
    for name in names:
        with b.scope(name):
            y = b.tanh(y @ noise(4, 4))
    b.fetch(b.log(y - 2), "y")
    return b.program


def test_the_profile_folds_to_a_depth(tmp_path):
    found = pl.profile(layers(), FEEDS, 1, opt=0)
    assert re.search(r"matmul +l0/head +\S+py:\d+", str(found))
    assert set(found.by_label()) == {"l0/mlp", "l0/head", "l1/mlp", ""}
    folded = found.by_label(1)
    sums = {label: (x.kernels, x.flops) for label, x in folded.items()}
    assert sums == {"l0": (4, 128), "l1": (2, 64), "": (2, 0)}
    seconds = [x.seconds for x in folded.values()]
    assert seconds == sorted(seconds, reverse=True)
    assert sum(seconds) == pytest.approx(sum(kernel.seconds for kernel in found.kernels))
    assert re.search(r"(?m) 2  \(no label\)$", str(folded))
    with pytest.raises(pl.PirliteError, match="a depth of 1 or more, found 0"):
        found.by_label(0)
    found.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "l0/head" in {event["args"].get("label") for event in events}


def test_the_command_folds_the_profile_and_labels_values(command):
    status, text, _ = command("run DIGITS --random --opt 0 --by-label 2 --fetch %24")
    assert status == 0
    assert re.search(r"(?m)GFLOP/s +\d+ +\d+  Sequential/Sequential$", text)
    assert re.search(r"(?m)^value   %24 .*  in Sequential/Sequential/BatchNorm2D$", text)
    assert "a depth of 1 or more" in command("run DIGITS --random --by-label 0")[2]


def test_blame_names_the_label_and_shrinking_keeps_it():
    wrong = pl.rewrite("tanh(x)")(lambda x: x)
    verdict = pl.blame(layers(["l0/mlp"]), FEEDS, wrong, shrink=True, opt=0)
    assert verdict.label == "l0/mlp"
    assert ", in l0/mlp\n" in str(verdict)
    assert verdict.program.label_of(verdict.program.ops[1]) == "l0/mlp"


def test_blame_names_every_scope_of_a_group():
    b = pl.Builder()
    y = b.data("x", [2, 4])
    for name in "ab":
        with b.scope(name):
            y = b.exp(y)
    b.fetch(y, "y")
    wrong = pl.rewrite("fusion_group(...)")(lambda op: op.inputs[0])
    verdict = pl.blame(b.program, FEEDS, ["fuse", wrong], opt=0)
    assert verdict.label == "a"
    assert "\n  with ops in b\n" in str(verdict)


def test_the_first_nan_has_its_label():
    b = pl.Builder()
    with b.scope("loss"):
        b.fetch(b.log(b.data("x", [1])), "y")
    with pytest.raises(pl.PirliteError, match=r"first NaN(.|\n)*, in loss\n"):
        pl.watch(b.program, {"x": [-1]}, stop_at_nan=True, opt=0)


def test_a_picture_has_labels_and_size_names_as_plain_text(tmp_path):
    odd = '"]; x [URL="y <script>&lt; \\N'
    texts = texts_in(layers([odd, "a\nb\ud800", "x" * 10**6 + "/end"]), tmp_path)
    assert {f"in {odd}", r"in a\nb\ud800", "in no scope", "→ %0 f32[batch, 4]"} <= set(texts)
    assert any(re.fullmatch(r"in x{9,40}\.\.\.x{9,40}/end", text) for text in texts)
