"""xdsl's passes on a program: in a pipeline, and in `xdsl-opt` on the generic form."""

import io
import tomllib
from dataclasses import dataclass
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure, is_side_effect_free
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.xdsl_opt_main import xDSLOptMain

import pirlite as pl
from pirlite.ir.registry import OPS
from pirlite.mlir import generic_form, op_class
from tests.support import ROOT, noise, outline, program_of, python

BOTH = [CommonSubexpressionElimination, DeadCodeElimination()]


@pytest.fixture(params=["pipeline", "xdsl-opt"])
def cleaned(request, monkeypatch, tmp_path):
    """Applies xdsl's `cse` and `dce`, and checks that the outputs keep their bits."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    entries = [EntryPoint(*x, "xdsl.universe") for x in declared["xdsl.universe"].items()]
    entries.append(EntryPoint("xdsl", "xdsl.universe:XDSL_UNIVERSE", "xdsl.universe"))

    def through_xdsl_opt(program):
        (source := tmp_path / "in.mlir").write_text(generic_form(program))
        result = tmp_path / "out.mlir"
        with monkeypatch.context() as patch:  # as installed from this pyproject.toml
            patch.setattr("importlib.metadata.entry_points", lambda group: entries)
            xDSLOptMain(args=[str(source), "-p", "cse,dce", "-o", str(result)]).run()
        return pl.parse(result.read_text(), program.weights)

    def clean(program, feeds=None):
        is_piped = request.param == "xdsl-opt"
        result = through_xdsl_opt(program) if is_piped else pl.optimize(program, BOTH)
        outputs = []
        for each in (program, result):
            pl.seed(0)
            arrays = pl.compile(each, 0)(feeds or pl.random_feeds(program))
            outputs.append({name: (x.shape, x.tobytes()) for name, x in arrays.items()})
        assert outputs[0] == outputs[1]
        return result

    return clean


def count(program, name):
    return sum(op.name.endswith(f".{name}") for op in program.block.walk())


def test_pure_ops_are_merged_and_dropped(cleaned):
    def function(b, x):
        b.tanh(b.sin(x) * b.parameter("w", noise(2)))
        return b.exp(x) + b.exp(x)

    result = cleaned(program_of(function, x=[2]))
    assert outline(result) == ["exp", "add"]
    assert not result.declared("parameter")


def test_what_only_looks_alike_stays_apart(cleaned):
    def function(b, x, w, unused):
        fills = [b.full([1], value, "float32") for value in (0.0, -0.0, 0.0)]
        norms = [b.layer_norm(x, scale=w), b.layer_norm(x, bias=w)]
        is_big = b.sum(x) > 0

        def total(size):
            return b.if_(is_big, *[lambda: b.sum(b.full([size], 1.0))] * 2)

        return *fills, *norms, total(2), total(3), total(3), b.uniform([2]), b.uniform([2])

    result = cleaned(program_of(function, x=[2, 4], w=[4], unused=[1]))
    assert [count(result, x) for x in ("layer_norm", "if", "uniform", "data")] == [2, 2, 2, 3]
    assert str(result).count("value = 0.0} : tensor<1xf32>") == 1


def test_control_flow_is_pure_only_if_its_blocks_are(cleaned):
    def function(b, x):
        rows, is_big = b.create_array([2]), b.sum(x) > 0

        def append():
            b.array_write_(rows, x, b.array_length(rows))

        def step(i):
            b.if_(i < 5, append)
            return [i + 1]

        for _ in range(2):
            b.while_(lambda i: i < 2, step, [b.full([], 0, "int64")])
        b.while_(lambda i: i < 2, lambda i: [i + 1], [b.full([], 0, "int64")])
        first = b.if_(is_big, lambda: b.exp(x), lambda: b.exp(x))
        return b.array_length(rows), first, b.exp(x)

    result = cleaned(program_of(function, x=[2]))
    assert [count(result, x) for x in ("while", "array_write_", "exp")] == [2, 2, 3]


def test_groups_stay_closed_and_keep_their_results_apart(cleaned):
    def function(b, x):
        y = b.sin(x)
        return b.exp(y), b.exp(y), b.tanh(y) + b.tanh(y)

    fused = pl.optimize(program_of(function, x=[8]), "fuse")
    assert count(fused, "fusion_group") == 1
    result = cleaned(fused)
    assert [count(result, x) for x in ("exp", "tanh")] == [2, 1]


@pytest.mark.parametrize("seed", range(2))
def test_random_programs_keep_their_bits(cleaned, seed):
    program, feeds = pl.random_program(seed, size=20)
    cleaned(pl.optimize(program, "fuse"), feeds)


def test_traits(monkeypatch):
    monkeypatch.setitem(OPS, "mine.log", None)

    class Log(pl.Op, name="mine.log"):
        HAS_EFFECT = True
        x: pl.Value

        def infer(self, x):
            return x

    assert op_class("kernel.relu").has_trait(Pure)
    assert op_class("cf.yield").has_trait(IsTerminator)
    assert op_class("pd_op.fusion_group").has_trait(IsolatedFromAbove)
    assert not any(cls.has_trait(Pure) for cls in (Log, op_class("pd_op.if")))
    program = program_of(lambda b, x: (b.op("mine.log", x), b.op("mine.log", x), x)[2], x=[2])
    assert outline(pl.optimize(program, BOTH)) == ["log", "log"]
    program.module.verify()

    group = pl.optimize(program_of(lambda b, x: b.exp(b.sin(x)), x=[2]), "fuse").ops[1]
    assert is_side_effect_free(group)
    group.body.insert_op_before(Log(group.body_ops[0].result), group.body.last_op)
    assert not is_side_effect_free(group)


@pytest.mark.parametrize("drop", [BOTH[1], lambda program: BOTH[1].apply(None, program.module)])
def test_an_erased_parameter_frees_its_name_and_its_weight(drop):
    def add_again(program):
        assert not program.weights
        program.add_parameter("w", np.ones(3, "float32"))

    program = program_of(lambda b, x: (b.parameter("w", noise(2)), x)[1], x=[2])
    assert pl.optimize(program, [drop, add_again]).weights["w"].shape == (3,)
    assert program.weights["w"].shape == (2,)


@dataclass
class Swap(RewritePattern):
    old: str = "pd_op.relu"
    new: str = "pd_op.abs"

    def match_and_rewrite(self, op, rewriter):
        if op.name == self.old:
            rewriter.replace(op, op_class(self.new)(op.x))


def test_a_pattern_rewrites_and_the_tools_follow_it():
    program = program_of(lambda b, x: b.relu(x), x=[2])
    result = pl.optimize(program, Swap, print_after="diff", file=(report := io.StringIO()))
    assert "+++ after xdsl:Swap" in report.getvalue()
    assert "+  %1 = pd_op.abs(%0)" in report.getvalue()
    assert result.ops[1].location == program.ops[1].location
    feeds = {"x": np.array([-1, 0], "float32")}
    assert pl.compile(program, 0, passes=[Swap(new="pd_op.exp")])(feeds)["y0"][1] == 1
    assert "pass xdsl:Swap" in str(pl.blame(program, feeds, ["cse", Swap], opt=1))


@dataclass(frozen=True)
class Edit(ModulePass):
    name = "edit"
    change: object

    def apply(self, context, module):
        self.change(module.body.block)


ONE = IntegerAttr(1, i64)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Edit, "pass xdsl:edit: .*give an instance"),
        (Swap(new="pd_op.relu"), r"pass xdsl:Swap: it still matches after \d+ rewrites"),
        (Swap(new="pd_op.matmul"), "pass xdsl:Swap: missing y"),
        (Edit(lambda block: 1 / 0), "pass xdsl:edit: ZeroDivisionError"),
        (Edit(lambda x: x.add_op(arith.ConstantOp(ONE))), "pirlite's ops, found arith.constant"),
        (Edit(lambda x: x.last_op.properties.update(name=ONE)), "attributes, found 1 : i64"),
        (Edit(lambda x: x.erase_op(x.first_op, safe_erase=False)), "left an invalid program"),
    ],
)
def test_what_goes_wrong_names_the_pass(step, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.optimize(program_of(lambda b, x: b.relu(x), x=[2]), step)


def test_the_entry_point_costs_other_users_of_xdsl_nothing():
    script = "import sys, pirlite.xdsl_plugin; print('pirlite.ir' in sys.modules)"
    assert python("-c", script).strip() == "False"
