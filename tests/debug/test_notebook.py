"""What `_repr_html_` gives is well formed, short, and has names only as text."""

from xml.etree import ElementTree

import pirlite as pl
from pirlite.debug import overview
from pirlite.debug.profile import KernelTime, Profile
from pirlite.debug.tables import MOST_ROWS
from tests.engines.support import taking
from tests.support import noise

ODD = "<script>&lt;$x$\"'"
FEEDS = {ODD: noise(2, 4)}
TAGS = "div p b table thead tbody tr th td code pre details summary"


def shown(result):
    root = ElementTree.fromstring(result._repr_html_())
    assert {element.tag for element in root.iter()} <= set(TAGS.split())
    return list(root.itertext())


def odd_program():
    b = pl.Builder()
    x = b.data(ODD, [ODD, 4])
    with b.scope(ODD):
        _, y = b.while_(lambda i, _: i < 2, lambda i, v: (i + 1, b.tanh(v)), [0, x])
    with b.scope("\0\ud800" + "x" * 10**6):
        b.fetch(b.relu(y @ noise(4, 4)), "y")
    return b.program


def test_a_program():
    program = odd_program()
    for each in (program, pl.lower(pl.optimize(program))):
        texts = shown(each)
        assert {ODD, f"float32[{ODD}, 4]", "float32[?, 4]"} <= set(texts)
        assert any(text.startswith("  %") and "tanh(" in text for text in texts)
        assert len(each._repr_html_()) < 30_000
    assert shown(pl.Program())[0] == "Program of 0 ops and 0 weights (0 MB)"


def test_only_the_first_ops_of_a_long_program_are_printed(monkeypatch):
    b, printed = pl.Builder(), []
    y = b.data("x", [2])
    for _ in range(1200):
        y = b.relu(y)
    monkeypatch.setattr(overview, "print_attributes", lambda op: printed.append(op) or "")
    assert {"1,200", "and 1,171 more"} <= set(shown(b.program))
    assert len(printed) == MOST_ROWS


def test_a_profile():
    found = pl.profile(odd_program(), FEEDS, 1, opt=0)
    assert {ODD, "matmul", "label"} <= set(shown(found))
    assert {ODD, "kernels"} <= set(shown(found.by_label(1)))
    long = Profile([KernelTime(["relu"], "llvm", (2,), ODD, 1, 1e-3, 0, 16)] * 20_000, 20, [])
    assert {ODD, "and 19,970 more"} <= set(shown(long))
    assert len(long._repr_html_()) < 40_000


def test_a_verdict():
    wrong = pl.rewrite("tanh(x)")(lambda x: x)
    b = pl.Builder()
    with b.scope(ODD):
        b.fetch(b.tanh(b.data(ODD, [1])), "y")
    title, report, *case = shown(pl.blame(b.program, {ODD: [1]}, wrong, shrink=True, opt=0))
    assert title.startswith("guilty: pass")
    assert f", in {ODD}\n" in report
    assert {ODD, "feed", "%1 = pd_op.tanh(%0)"} <= set(case)
    assert shown(pl.blame(odd_program(), FEEDS, opt=0))[0].startswith("nothing differs")


def test_the_results_of_watch_bench_and_partition():
    program = odd_program()
    inner = next(line for line in str(program).splitlines() if "tanh" in line).split()[0]
    texts = shown(pl.watch(program, FEEDS, [inner], opt=0))
    assert {"y", "pd_op.tanh", "2 runs, last float32[2, 4]", ODD} <= set(texts)
    assert "the outputs agree" in shown(pl.bench(program, FEEDS, "dce", seconds=0, opt=0))[0]
    texts = shown(pl.partition(program, [taking("relu")], min_size=1))
    assert texts[0].endswith("ops are in regions")
    assert "region_0 on interpreting: 1 relu" in texts[1]
    assert any(text.endswith("pd_op.tanh") for text in texts)
