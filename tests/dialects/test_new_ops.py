"""Ops that users define."""

import json
import operator
import subprocess
import sys
from collections.abc import Sequence

import numpy as np
import pytest

import pirlite as pl
from pirlite.ir.fields import IntList
from pirlite.ir.registry import OPS
from tests.support import assert_matches_reference, noise, on_every_path, program_of


@pytest.fixture(autouse=True)
def _forget_new_ops():
    before = set(OPS)
    yield
    for name in OPS.keys() - before:
        del OPS[name]


def test_a_formula_may_use_every_comparison():
    class Compare(pl.Elementwise, name="test.compare"):
        def formula(self, m, x):
            tests = x == 0.0, x != 1.0, x >= 1.0, x <= 0.0, (x < 2.0) & (x > 0.0)
            return sum(m.where(test, 2.0**bit, 0.0) for bit, test in enumerate(tests))

    program = program_of(lambda b, x: b.op(Compare, x), x=[4])
    run = assert_matches_reference(program, {"x": [0, 1, 2, np.nan]})
    assert run({"x": [0, 1, 2, np.nan]})["y0"].tolist() == [11, 20, 6, 2]
    assert run.stats.fallback_ops == []


def test_an_op_may_have_a_late_argument_and_several_results():
    class Spread(pl.Op, name="test.spread"):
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
    class Widening(pl.Op, name="test.widening"):
        x: pl.Value

        def infer(self, x):
            return x

        def reference(self, x):
            return x.astype("float64")

    program = program_of(lambda b, x: b.relu(b.op(Widening, x)), x=[4])
    with pytest.raises(pl.PirliteError, match=r"widening: its kernel gave float64\[4\]"):
        pl.compile(program)({"x": noise(4)})


MODULE = """
from __future__ import annotations
from collections.abc import Sequence
import pirlite as pl

class Above(pl.Op, name="custom_op.above"):
    SIZES_DEPEND_ON_DATA = True
    x: pl.Value
    shift: pl.Value | None = None
    limits: Sequence[float] = (0.0,)

    def infer(self, x, shift):
        return pl.TensorType([None], x.dtype)

    def reference(self, x, shift):
        return x[x > max(self.limits)] + (0 if shift is None else shift)
"""


def test_an_op_in_a_module_of_its_own_works_as_a_built_in_one(tmp_path, monkeypatch):
    (tmp_path / "my_ops.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    above = __import__("my_ops").Above
    program = program_of(
        lambda b, x: b.op("custom_op.above", b.op(above, x, 1.0) * 2.0, limits=[4, 1]), x=[None]
    )
    for suffix in (".mlir", ".json"):
        pl.save(program, tmp_path / f"model{suffix}")
        assert str(pl.load(tmp_path / f"model{suffix}")) == str(program)
    for run in on_every_path(program):
        assert run({"x": [-1, 1, 2]})["y0"].tolist() == [6]
    assert '"3.above"' in json.dumps(json.loads((tmp_path / "model.json").read_text()))
    script = f"import my_ops, pirlite; pirlite.parse({str(pl.lower(program))!r})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: m.cbrt(x),
        lambda m, x: np.cbrt(x),
        lambda m, x: x % 2,
        lambda m, x: (x > 0) + 1,
        lambda m, x: (x > 0) * 1 + (x > 1) * 1,
        lambda m, x: 1 / (m.where(x > 0, 1, 0) - 2),
        lambda m, x: x * m.where(x > 0, 1e40, 1) * 1e-30,
        lambda m, x: [y := x * 2, operator.iadd(y, 1)][0],
        lambda m, x: (x > 0) * x,
        lambda m, x: m.where(x, x, 1.0),
        lambda m, x: x if x.sum() > 0 else -x,
    ],
)
def test_a_formula_beyond_generated_code_runs_on_numpy_and_says_so(formula):
    class Odd(pl.Elementwise, name="test.odd"):
        def formula(self, m, x):
            return formula(m, x)

    program = program_of(lambda b, x: b.relu(b.op(Odd, x + 1)), x=[9])
    assert assert_matches_reference(program, {"x": noise(9)}).stats.fallback_ops == ["test.odd"]


def test_an_op_with_an_effect_runs_each_time_and_in_order():
    seen = []

    class Note(pl.Op, name="test.note"):
        HAS_EFFECT = True
        x: pl.Value

        def infer(self, x):
            return []

        def reference(self, x):
            seen.append(x.item())
            return []

    def network(b):
        one = b.full([], 1, "int64")
        return [b.op(Note, x) for x in (one, one, one + 1, one)] and one

    for run in on_every_path(program_of(network)):
        seen.clear()
        run({}), run({})
        assert seen == [1, 1, 2, 1] * 2


@pytest.mark.parametrize(
    ("infer", "reference", "message"),
    [
        (lambda x: x.shape, abs, "the shape rule to give a TensorType"),
        (lambda x: x.with_shape([None]), abs, "SIZES_DEPEND_ON_DATA"),
        (lambda x: x, lambda x: [x, x], "gave 2 tensors"),
        (lambda x: x, lambda x: None, "gave None"),
        (lambda x: x, lambda x: x[9], "its kernel failed: IndexError"),
        (lambda x: x, lambda x: np.negative(x, out=x), "read-only"),
    ],
)
def test_a_faulty_op_is_named(infer, reference, message):
    rules = {"infer": staticmethod(infer), "reference": staticmethod(reference)}
    faulty = type("Faulty", (pl.Op,), rules | {"__annotations__": {"x": pl.Value}}, name="test.bad")
    with pytest.raises(pl.PirliteError, match=f"test.bad: .*{message}"):
        pl.compile(program_of(lambda b, x: b.op(faulty, x), x=[2]))({"x": noise(2)})


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("plain", {}, "an op name such as"),
        ("a.b", {"x": dict}, "field x of New: expected Value, bool"),
        ("a.b", {"name": str}, "call the field name_"),
        ("a.b", {"xs": Sequence[pl.Value], "y": pl.Value}, "a list of operands to come last"),
    ],
)
def test_a_faulty_declaration_is_explained(name, fields, message):
    with pytest.raises(pl.PirliteError, match=message):
        type("New", (pl.Op,), {"__annotations__": fields}, name=name)


@pytest.mark.parametrize("name", ["pd_op.relu", "pd_op.relu_", "kernel.relu", "builtin.combine"])
def test_a_built_in_name_is_refused(name):
    before = dict(OPS)
    with pytest.raises(pl.PirliteError, match="a name for the op that pirlite does not use"):
        type("Impostor", (pl.Elementwise,), {}, name=name)
    assert before == OPS


@pytest.mark.parametrize("name", ["pd_op.rrelu", "pd_op.share_data_", "pd_op.sync_batch_norm_"])
def test_an_op_from_before_pirlite_had_it_keeps_working(name, tmp_path, monkeypatch):
    monkeypatch.setitem(OPS, name, OPS.get(name))

    class Own(pl.Op, name=name):
        x: pl.Value

        def infer(self, x):
            return x

        def reference(self, x):
            return x + 1

    pl.save(program_of(lambda b, x: b.op(name, x), x=[2]), tmp_path / "model.json")
    assert pl.compile(tmp_path)({"x": np.zeros(2, "float32")})["y0"].tolist() == [1, 1]
