import cProfile
import dataclasses
import sys
from pathlib import Path
from typing import Literal

import pytest

import pirlite as pl
from pirlite.passes.pipeline import resolve
from pirlite.passes.plugins import load_entry_points
from tests.support import DIGITS, noise, outline, program_of

PLUGIN = """
import pirlite as pl

@pl.rewrite("relu(x)")
def {name}(b, x):
    "Spell it out."
    return b.maximum(x, 0)

def plain(program):
    pass
"""


def relu():
    return program_of(lambda b, x: b.relu(x), x=[2])


@pytest.fixture
def seen():
    calls = []

    class NoteOptions(pl.Pass):
        count: int = 1
        ratio: float = 0.5
        label: str = ""
        mode: Literal["fast", "safe"] = "safe"
        axes: list[int] = ()
        strict: bool = False

        def run(self, program):
            calls.append(self.options)

    return calls


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("count=3, ratio=1e-5", {"count": 3, "ratio": 1e-5}),
        ("ratio=1 strict=true", {"ratio": 1.0, "strict": True}),
        ("label=12,mode=fast", {"label": "12", "mode": "fast"}),
        ("label='a, {b}', axes=[1, -2]", {"label": "a, {b}", "axes": (1, -2)}),
    ],
)
def test_options_in_text(seen, options, expected):
    (each,) = resolve(f" note_options{{{options}}} ")
    pl.optimize(relu(), f"cse, {each}")
    assert seen[0].items() >= expected.items()


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("ces", "unknown pass 'ces'.*did you mean 'cse'"),
        ("fold-constants", "did you mean 'fold_constants'"),
        ("note_options{cuont=1}", "unknown option 'cuont'.*did you mean 'count'"),
        ("note_options{count=many}", "option count: expected an integer, found 'many'"),
        ("note_options{count=1.5}", "option count: expected an integer"),
        ("note_options{mode=slow}", "expected 'fast' or 'safe'"),
        ("note_options{count=1,count=2}", "each option of note_options once"),
        ("note_options{count}", "expected options of note_options such as"),
        ("note_options{count=1", "expected passes such as"),
        ("cse,,dce", "expected passes such as"),
        ("cse,-fuse", "fuse earlier in the pipeline"),
        ([3], "expected a pass, or its name, found 3"),
    ],
)
def test_a_wrong_pipeline(seen, pipeline, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.compile(relu(), passes=pipeline)


def test_functions_and_classes_in_a_list():
    order = []

    @pl.register_pass
    def listed(program, times: int = 1):
        order.append(times)

    @dataclasses.dataclass
    class Needy(pl.Pass, name="demo.needy"):
        word: str

        def run(self, program):
            order.append(self.word)

    steps = [listed, listed.with_options(times=2), Needy("a"), "demo.needy{word=b},listed"]
    pl.optimize(relu(), [*steps, lambda program: order.append(len(program.ops))])
    assert order == [1, 2, "a", "b", 1, 3]
    with pytest.raises(pl.PirliteError, match="demo.needy: option word: expected a value"):
        pl.optimize(relu(), [Needy])
    with pytest.raises(pl.PirliteError, match="option times: expected an integer"):
        listed.with_options(times="2")


def test_the_default_pipeline_can_be_edited():
    program, feeds = pl.load(DIGITS), {"image": noise(1, 1, 8, 8)}
    (passes := pl.default_passes()).remove("fuse_epilogues")
    launches = []
    for pipeline in (None, "default", pl.default_passes(), passes, "default,-fuse_epilogues"):
        (run := pl.compile(program, passes=pipeline))(feeds)
        launches.append(run.stats.launches)
    assert launches == [7, 7, 7, 12, 12]
    assert "batch_norm" in outline(pl.compile(program, passes="").kernels)
    assert "batch_norm" not in outline(pl.compile(program, 0, passes="expand_batch_norm").kernels)


def test_a_built_in_name_is_not_free():
    def cse(program):
        raise AssertionError

    with pytest.raises(pl.PirliteError, match="a name for the pass that pirlite does not use"):
        pl.register_pass(cse)


def misplaced(program):
    op = program.ops[1]
    program.replace(op, pl.Builder(program).exp(op.x))


def twice(program):
    program.erase(fetch := program.ops[2])
    program.erase(fetch)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: p.erase(p.ops[1]), "pd_op.relu: it cannot be erased while pd_op.fetch reads it"),
        (lambda p: p.erase(p.ops[1].result), "expected an op"),
        (twice, "pass twice: pd_op.fetch: it is no longer part of the program"),
        (misplaced, "pass misplaced left an invalid program"),
        (lambda p: p.clone(), "returned a program; it must edit the one that it gets"),
        (lambda p: p.ops[9], r"(?s)IndexError.*test_pipelines.py.*p\.ops\[9\]"),
    ],
)
def test_a_mistake_in_a_whole_pass(function, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.optimize(relu(), function)


def test_a_plugin_is_a_file_or_a_module(tmp_path, monkeypatch):
    for name in ("first", "again"):  # of one length, and within one second
        (tmp_path / "mine.py").write_text(PLUGIN.format(name=name))
        pl.load_plugin(tmp_path / "mine.py")
        assert outline(pl.optimize(relu(), name)) == ["maximum"]
    (tmp_path / "installed_passes.py").write_text(PLUGIN.format(name="imported"))
    monkeypatch.syspath_prepend(tmp_path)
    pl.load_plugin("installed_passes")
    del sys.modules["installed_passes"]
    assert pl.list_passes()["imported"] == "Spell it out."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "FileNotFoundError"),
        ("def (", "SyntaxError.*line 1"),
        ("\n1 / 0", "(?s)ZeroDivisionError.*mine.py:2"),
        (PLUGIN.format(name="a").replace("relu", "rleu"), "(?s)did you mean 'relu'.*mine.py:4"),
    ],
)
def test_a_broken_plugin(tmp_path, text, message):
    if text:
        (tmp_path / "mine.py").write_text(text)
    with pytest.raises(pl.PirliteError, match=message):
        pl.load_plugin(tmp_path / "mine.py")


def test_entry_points_load_on_demand_and_a_broken_one_harms_no_other(tmp_path, monkeypatch):
    (tmp_path / "their_passes.py").write_text(PLUGIN.format(name="theirs"))
    (info := Path(tmp_path, "theirs-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    entries = "broken = nowhere:x\nalias = their_passes:theirs\nnothing = their_passes:plain"
    (info / "entry_points.txt").write_text(f"[pirlite.passes]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    load_entry_points.cache_clear()
    try:
        pl.optimize(relu())
        assert "their_passes" not in sys.modules
        assert outline(pl.optimize(relu(), "nothing,alias,theirs")) == ["maximum"]
        with pytest.raises(pl.PirliteError, match="entry point broken .nowhere:x.: ModuleNotFound"):
            pl.optimize(relu(), "broken")
    finally:
        load_entry_points.cache_clear()
        sys.modules.pop("their_passes", None)


def test_subclasses_with_new_defaults_and_their_own_constructors(seen):
    class Base(pl.Pass):
        limit: float = 1.0

        def run(self, program):
            seen.append(self.limit)

    class Higher(Base):
        limit = 2.0

        def __init__(self):
            self.count = 0

    class Stubborn(Base):
        def __init__(self, needed):
            self.needed = needed

    pl.optimize(relu(), [Base, Higher, "higher{limit=3}"])
    assert seen == [1, 2, 3]
    with pytest.raises(pl.PirliteError, match="pass stubborn: .*or give an instance"):
        pl.optimize(relu(), Stubborn)


def test_a_pass_cannot_edit_the_original_or_use_an_erased_value():
    def strip(program):
        for found in pl.find(program, "relu(x)"):
            program.replace(found.op, found.x)

    original = program_of(lambda b, x: b.relu(b.relu(x)), x=[1])
    with pytest.raises(pl.PirliteError, match="its replacement has been erased"):
        pl.optimize(original, strip)
    with pytest.raises(pl.PirliteError, match="it is of another program"):
        pl.optimize(original, lambda program: program.erase(original.ops[-1]))
    assert len(original.ops) == 4


def test_compile_verifies_the_program_once_and_again_after_a_user_s_pass():
    def verifications(**options):
        (profile := cProfile.Profile()).runcall(pl.compile, program, **options)
        return sum(x.callcount for x in profile.getstats() if x.code is pl.verify.__code__)

    def idle(program):
        pass

    program = program_of(lambda b, x: b.relu(b.print(x)), x=[2])
    assert [verifications(), verifications(opt=0), verifications(passes=[idle])] == [1, 1, 2]
