"""What the op base class promises to ops that are not written yet."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.pd_op.elementwise import Unary
from pirlite.ir.fields import IntList
from pirlite.ir.op import OPS, Op
from tests.support import assert_matches_reference, noise, program_of


@pytest.fixture(autouse=True)
def _forget_new_ops():
    before = set(OPS)
    yield
    for name in OPS.keys() - before:
        del OPS[name]


def test_a_formula_may_use_every_comparison():
    class Compare(Unary, name="test.compare"):
        def formula(self, m, x):
            tests = x == 0.0, x != 1.0, x >= 1.0, x <= 0.0, (x < 2.0) & (x > 0.0)
            return sum(m.where(test, 2.0**bit, 0.0) for bit, test in enumerate(tests))

    program = program_of(lambda b, x: b.program.add(Compare, x).result, x=[4])
    run = assert_matches_reference(program, {"x": [0, 1, 2, np.nan]})
    assert run({"x": [0, 1, 2, np.nan]})["y0"].tolist() == [11, 20, 6, 2]
    assert run.stats.fallback_ops == []


def test_an_op_may_have_a_late_argument_and_several_results():
    class Spread(Op, name="test.spread"):
        x: pl.Value
        shape: IntList

        def infer(self, x):
            return [x.with_shape(self.shape), x]

        def reference(self, x):
            return [np.broadcast_to(x, self.shape), -x]

    def network(b, x):
        spread, negated = b.program.add(Spread, b.full([1], 2), b.shape64(x)).outputs
        _, three = b.program.add(Spread, b.full([1], -3), [1]).outputs
        return spread * negated + three

    assert pl.compile(program_of(network, x=[None]))({"x": noise(2)})["y0"].tolist() == [-1, -1]


def test_a_kernel_that_breaks_its_shape_rule_is_stopped():
    class Widening(Op, name="test.widening"):
        x: pl.Value

        def infer(self, x):
            return x

        def reference(self, x):
            return x.astype("float64")

    program = program_of(lambda b, x: b.relu(b.program.add(Widening, x).result), x=[4])
    with pytest.raises(pl.PirliteError, match=r"widening: its kernel gave float64\[4\]"):
        pl.compile(program)({"x": noise(4)})
