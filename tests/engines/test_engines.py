import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, program_of, reference_case


class Scripted(pl.Engine):
    name = "scripted"

    def __init__(self, function):
        self.function, self.regions, self.runs = function, [], 0
        pl.register_engine(self)

    def build(self, region):
        self.regions.append(region)
        return self.execute

    def execute(self, inputs):
        self.runs += 1
        return self.function(*inputs)


def around_an_engine(name="scripted", size=3):
    def network(b, x):
        outputs = {"output_names": ["out"], "output_shapes": [[size]], "output_dtypes": ["float32"]}
        return b.slice(b.engine(name, [x * 2], input_names=["in"], **outputs), 0) + 1

    return program_of(network, x=[3])


@pytest.mark.parametrize("options", [{"opt": 0}, {}, {"place": "fake_cpu"}], ids=str)
def test_an_engine_is_built_once_and_executed_on_each_run(options):
    engine = Scripted(lambda x: [x[::-1]])
    run = pl.compile(around_an_engine(), **options)
    for first in range(3):
        assert run({"x": [first, 2, 3]})["y0"].tolist() == [7, 5, 2 * first + 1]
    ((region,), runs) = engine.regions, engine.runs
    assert (runs, region.input_names, region.output_types[0].shape) == (3, ("in",), (3,))


def test_an_engine_may_decide_its_output_size():
    Scripted(lambda x: [x[x > 0]])
    run = pl.compile(around_an_engine(size=None))
    for x, expected in [([1, -1, 2], [3, 5]), ([-1, -1, -1], []), ([1, 1, 1], [3, 3, 3])]:
        assert run({"x": x})["y0"].tolist() == expected
    assert (run.stats.launches, run.stats.fallback_ops) == (3, [])


def test_an_engine_gets_its_body():
    engine = Scripted(lambda x: [np.maximum(x, 0)])
    body = """vec<tensor<3xf32>> {
      ^body(%a: tensor<3xf32>):
        %b = pd_op.relu(%a) : tensor<3xf32>
        cf.yield(%b)
      }"""
    before, _, after = str(around_an_engine()).rpartition("vec<tensor<3xf32>>")
    run = pl.compile(pl.parse(before + body + after))
    assert run({"x": [-1, 0, 1]})["y0"].tolist() == [1, 1, 3]
    assert [op.name for op in engine.regions[0].ops] == ["pd_op.relu", "cf.yield"]
    assert run.stats.ops_by_place == {"cpu": 2, "scripted": 1}


def test_copies_reach_an_engine_on_a_device():
    run = pl.compile(around_an_engine("fake_cpu"), engines=["fake_cpu"])
    assert run({"x": [1, 2, 3]})["y0"].tolist() == [3, 5, 7]
    assert run.stats.copies == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: [], "expected 1 outputs, found 0"),
        (lambda x: x, "expected a list of outputs"),
        (lambda x: [x[:2]], r"'out' to be float32\[3\] on cpu, found float32\[2\]"),
        (lambda x: [x.astype("float64")], r"found float64\[3\]"),
        (lambda x: x.fill(0), "read-only"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_engine_is_named(function, message):
    Scripted(function)
    with pytest.raises(pl.PirliteError, match=f"engine 'scripted' failed to run: .*{message}"):
        pl.compile(around_an_engine())({"x": noise(3)})


def test_engine_names_are_checked():
    with pytest.raises(pl.PirliteError, match="unknown engine 'nothing'; known: fake_cpu"):
        pl.lower(around_an_engine("nothing"))
    with pytest.raises(pl.PirliteError, match="unknown engine 'nothing'"):
        pl.compile(reference_case(), engines=["nothing"])
    with pytest.raises(pl.PirliteError, match="would run nothing"):
        pl.compile(program_of(lambda b, x: x, x=[]), engines=["fake_cpu"])
