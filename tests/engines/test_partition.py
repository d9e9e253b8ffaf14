import gc
import random

import pytest

import pirlite as pl
from tests.engines.support import Interpreting, taking
from tests.support import DIGITS, assert_close, assert_matches_reference, noise, program_of, seeds


def regions(program, *engines, **options):
    lines = repr(pl.partition(program, engines, **options)).splitlines()
    return [line.split(" on ")[1] for line in lines if line.startswith("region")]


@pytest.mark.parametrize("seed", seeds(60))
def test_no_support_set_changes_the_outputs(seed):
    program, feeds = pl.random_program(seed, size=16)

    def engine(name, share):
        return Interpreting(lambda op: random.Random(f"{seed}{name}{op}").random() < share, name)

    engines = [engine("first", 0.5), engine("second", 0.7)]
    parted = pl.partition(program, engines, min_size=1 + seed % 3).program
    reloaded = pl.parse(str(parted), parted.weights)
    expected = pl.compile(program, opt=0)(feeds)
    for run in (pl.compile(program, opt=0, engines=engines), pl.compile(reloaded, opt=0)):
        actual = run(feeds)
        assert list(actual) == list(expected)
        for name in expected:  # a region's inputs are dense, and NumPy's last bits depend on that
            assert_close(actual[name], expected[name])


def test_a_region_stops_where_it_would_make_a_cycle():
    program = program_of(lambda b, x: (y := b.relu(x)) + b.tanh(y), x=[3])
    assert regions(program, taking("relu add")) == ["interpreting: 1 relu", "interpreting: 1 add"]


def test_the_first_engine_chooses_first():
    program = program_of(lambda b, x: b.tanh(b.relu(b.exp(x))), x=[3])
    engines = taking("exp relu", "a"), taking("relu tanh", "b")
    assert regions(program, *engines) == ["a: 1 exp, 1 relu", "b: 1 tanh"]
    assert regions(program, *engines[::-1]) == ["a: 1 exp", "b: 1 relu, 1 tanh"]


def test_the_report_says_why_an_op_stayed_out():
    program = program_of(lambda b, x: b.tanh(b.print(b.relu(x))), x=[3])
    engine = Interpreting(lambda op: op != "tanh" or "it is too slow")
    report = pl.partition(program, [engine], min_size=2)
    assert report.ops_by_engine == {}
    assert [reason.split(": ")[1] for reason in report.left_out.values()] == [
        "its group has only 1 of the 2 ops that a region needs",
        "it has an effect",
        "it is too slow",
    ]


def test_effects_keep_their_order(capsys):
    def network(b, x):
        return b.relu(b.print(b.relu(x), message="one")), b.print(x, message="two")

    pl.compile(program_of(network, x=[1]), engines=[taking("relu")])({"x": [1]})
    text = capsys.readouterr().out
    assert text.index("one") < text.index("two")


@pytest.mark.parametrize(("names", "count"), [("tanh", 3), ("tanh add less_than while", 5)])
def test_a_loop_goes_in_whole_or_its_body_is_partitioned(names, count):
    def network(b, x):
        start = b.full([], 0, "int64")
        return b.while_(lambda n, y: n < 3, lambda n, y: (n + 1, b.tanh(y)), [start, x])[1]

    program, engine = program_of(network, x=[3]), taking(names)
    run = assert_matches_reference(program, {"x": noise(3)}, opt=0, engines=[engine])
    assert (len(engine.regions), run.stats.ops_by_place["interpreting"]) == (1, count)


def test_weights_are_passed_once_and_the_region_is_released():
    engine = Interpreting(lambda op: True)
    run = assert_matches_reference(pl.load(DIGITS), {"image": noise(2, 1, 8, 8)}, engines=[engine])
    (region,) = engine.regions
    assert len(region.input_names) == 1
    assert len(region.weights) > 4
    assert (list(run.stats.ops_by_place), engine.released) == (["interpreting"], [])
    del run
    gc.collect()
    assert len(engine.released) == 1


def test_a_partitioned_program_is_saved_and_loaded(tmp_path):
    pl.register_engine(taking("conv2d relu add"))
    parted = pl.partition(pl.load(DIGITS), ["interpreting"]).program
    pl.save(parted, tmp_path / "m.mlir")
    run = assert_matches_reference(pl.load(tmp_path / "m.mlir"), {"image": noise(2, 1, 8, 8)})
    assert run.stats.ops_by_place["interpreting"] > 2


def test_an_engine_may_lower_its_op_its_own_way():
    class Rewriting(Interpreting):
        def lower(self, op, b):
            return b.maximum(b.split(op.inputs[0])[0], 0)

    engine = Rewriting(lambda op: op == "relu")
    program = program_of(lambda b, x: b.relu(x), x=[3])
    run = assert_matches_reference(program, {"x": noise(3)}, engines=[engine])
    assert (engine.regions, list(run.stats.ops_by_place)) == ([], ["cpu"])


def test_blame_finds_the_op_that_an_engine_gets_wrong():
    class Faulty(Interpreting):
        def build(self, region):
            execute, is_hit = super().build(region), "tanh" in str(region.program)
            return lambda inputs: [y + is_hit for y in execute(inputs)]

    program = program_of(lambda b, x: b.exp(b.tanh(b.relu(x))), x=[3])
    verdict = pl.blame(program, {"x": noise(3)}, engines=[Faulty(lambda op: True)], shrink=True)
    assert "engine interpreting region_0" in str(verdict)
    assert [op.name for op in verdict.program.ops][1:-1] == ["pd_op.tanh"]


def test_failures_name_the_engine_and_the_region():
    program = program_of(lambda b, x: b.relu(x), x=[3])
    with pytest.raises(pl.PirliteError, match="'interpreting' failed to judge it: ZeroDivision"):
        pl.compile(program, engines=[Interpreting(lambda op: 1 / 0)])
    engine = taking("relu")
    engine.build = lambda region: None
    with pytest.raises(pl.PirliteError, match="'interpreting' failed to build region_0"):
        pl.compile(program, engines=[engine])
