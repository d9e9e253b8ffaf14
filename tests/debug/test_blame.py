"""Faults are planted in passes and kernels. `blame` must name each, and shrink it."""

from collections import OrderedDict

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.formulas.traced_math import TracedMath
from pirlite.codegen.host.assembler import _Assembler
from pirlite.codegen.llvm import compiler as pool
from pirlite.debug.shrink import computing_ops
from pirlite.passes import channels_last
from pirlite.runtime.bytecode import Opcode
from tests.support import DIGITS, noise, program_of


def rule(pattern, function):
    function.__name__ = "planted"
    return pl.rewrite(pattern, repeat=False)(function)


def digits():
    return pl.load(DIGITS), {"image": noise(2, 1, 8, 8)}


def assert_found(case, passes, stage, op, most_ops=5, **options):
    verdict = pl.blame(*case, passes, shrink=True, **options)
    assert (verdict.stage, verdict.op) == (stage, op), verdict
    assert len(computing_ops(verdict.program.walk())) <= most_ops
    assert pl.blame(verdict.program, verdict.feeds, passes, **options).stage == stage
    return verdict


@pytest.mark.parametrize(
    ("pattern", "function", "op"),
    [
        ("hardswish(x)", lambda x: x, "hardswish"),
        ("hardswish(x)", lambda b, x: b.hardswish(x) * 1.001, "hardswish"),
        ("pool2d(x, 2, 2)", lambda b, x: b.pool2d(x, 2, 2, pooling_type="avg"), "pool2d"),
        ("x @ w + bias", lambda b, x, w, bias: b.addmm(bias, x, w, beta=0), "add"),
    ],
)
def test_a_faulty_rewrite(pattern, function, op):
    passes = ["dce", rule(pattern, function), "default"]
    verdict = assert_found(digits(), passes, "planted", f"pd_op.{op}", most_ops=2)
    assert f"pass planted (number 2 of {len(pl.default_passes()) + 2})" in str(verdict)
    assert "inference.json" in str(verdict)
    assert all(array.size <= 16 for array in verdict.feeds.values())


def test_the_size_of_the_error():
    program = program_of(lambda b, x: b.exp(b.relu(x)), x=[4])
    verdict = pl.blame(program, {"x": [1, -2, -3, 4]}, rule("relu(x)", lambda x: x))
    assert verdict.largest_error == 3
    assert str(verdict).splitlines()[-3:] == [
        "  2 of 4 elements differ (50%), by up to 3",
        "  worst at [2]: -3.0, expected 0.0",
        "  first at [1]: -2.0, expected 0.0",
    ]
    with pytest.raises(pl.PirliteError, match="ask for its `ok`"):
        bool(verdict)


def test_a_pass_that_changes_a_weight():
    def nudge(program):
        for name, weight in program.weights.items():
            program.weights[name] = weight + np.float32(0.01) * (weight.ndim == 2)

    assert_found(digits(), nudge, "nudge", "builtin.parameter", most_ops=1)


def test_a_pass_that_swaps_outputs():
    def swap(program):
        first, second = program.declared("output").values()
        first.operands, second.operands = list(second.operands), list(first.operands)

    program = program_of(lambda b, x: (b.exp(x), b.tanh(x)), x=[3])
    assert pl.blame(program, {"x": noise(3)}, swap).stage == "swap"


def test_a_pass_that_replaces_its_own_replacements(monkeypatch):
    def network(b, x):
        return b.pool2d(b.relu(b.softmax(b.conv2d(x, noise(4, 4, 1, 1)), 1)), 2)

    monkeypatch.setattr(channels_last, "_nhwc_axis", lambda axis, value: axis)
    case = program_of(network, x=[1, 4, 4, 4]), {"x": noise(1, 4, 4, 4)}
    assert_found(case, None, "channels_last", "pd_op.softmax", most_ops=2)


def test_a_fault_in_a_later_turn_of_a_loop():
    def network(b, x):
        return b.while_(lambda i, _: i < 5, lambda i, y: (i + 1, b.relu(y) - 1), [0, x * 2])[1]

    case = program_of(network, x=[1]), {"x": [1.25]}
    verdict = assert_found(case, rule("relu(x)", lambda x: x), "planted", "pd_op.relu", most_ops=1)
    assert "in run 4 of its block" in str(verdict)


def test_a_fault_that_only_a_later_op_shows():
    case = program_of(lambda b, x: 1 / (x + 0), x=[2]), {"x": [-0.0, 1]}
    assert_found(case, rule("x + 0", lambda x: x), "planted", "pd_op.divide", most_ops=2)


def test_a_pass_that_fails():
    verdict = assert_found(digits(), rule("flatten", lambda op: op.x), "planted", None, most_ops=1)
    assert "expected a replacement of type" in str(verdict)


def test_a_faulty_kernel(monkeypatch):
    monkeypatch.setattr(pool, "_pool", OrderedDict())
    monkeypatch.setattr(TracedMath, "tanh", lambda m, x: x / (1 + m.abs(x)), raising=False)

    def network(b, x):
        y = b.relu(x @ noise(8, 8)) + x
        return b.softmax(b.exp(b.tanh(b.cumsum(y, 0) * 2) - y) @ noise(8, 3))

    case = program_of(network, x=[None, 8]), {"x": noise(5, 8)}
    group = "pd_op.fusion_group of pd_op.multiply, pd_op.tanh, pd_op.subtract, pd_op.exp"
    verdict = assert_found(case, None, "kernels", group, most_ops=1)
    assert [op.name for op in verdict.program.ops] == ["pd_op.data", "pd_op.tanh", "pd_op.fetch"]
    assert pl.blame(*case, opt=1).ok


def test_a_fault_in_how_memory_is_shared(monkeypatch):
    def at_one_address(self, value, *_):
        shared = self.registers.array(np.zeros(99, "float32"))
        if value.memory.is_held:
            return allocate(self, value, *_)
        return self.emit(Opcode.MOVE, self.variable(value.memory), shared)

    allocate = _Assembler.allocate
    monkeypatch.setenv("PIRLITE_CACHE_MB", "0")
    monkeypatch.setattr(_Assembler, "allocate", at_one_address)

    def network(b, x):
        return (x @ noise(4, 4)) @ (x @ noise(4, 4))

    assert_found(
        (program_of(network, x=[4, 4]), {"x": noise(4, 4)}), None, "whole run", "pd_op.fetch"
    )


def edgy(b, x):
    """Each element lands on an integer, give or take its rounding."""
    return b.relu(b.floor(x / 7 * 7) - 50)


def test_rounding_that_an_op_amplifies_is_no_fault():
    case = program_of(edgy, x=[200]), {"x": np.arange(200, dtype="float32")}
    reciprocal = rule("x / 7", lambda x: x * (1 / 7) * (1 - 2**-23))
    verdict = pl.blame(*case, reciprocal)
    assert verdict.ok
    assert "note: rounding in the stages adds up in output 'y0'" in str(verdict)

    def both(program):
        reciprocal(program)
        rule("relu(x)", lambda b, x: b.relu(x) * 1.01)(program)

    assert pl.blame(*case, both).op == "pd_op.relu"


def test_cancellation_inside_a_formula_is_no_fault():
    program = program_of(lambda b, x: b.log(b.assign(b.flip(b.tanh_shrink(x), 0))), x=[None])
    assert pl.blame(program, {"x": np.geomspace(1e-4, 1, 300, dtype="float32")}).ok


@pytest.mark.parametrize("pixel", [np.nan, np.inf, 1e5, -1e9])
def test_what_the_tiles_of_a_convolution_mix_is_no_fault(pixel):
    def skewed(b, x, w):
        return b.conv2d(x, w, paddings=1) * 1.001

    filter, x = noise(64, 32, 3, 3), noise(1, 32, 24, 24).copy()
    x[..., 18:] *= 1e-3
    x[0, 3, 9, 9] = pixel
    case = program_of(lambda b, x: b.conv2d(x, filter, paddings=1), x=x.shape), {"x": x}
    assert pl.blame(*case).ok
    assert not pl.blame(*case, rule("conv2d(x, w, ...)", skewed)).ok


def test_values_that_merge_across_loops_are_no_fault():
    def network(b, x):
        def outer(i, y):
            e = b.sin(y)
            return i + 1, b.while_(lambda j, _: j < 2, lambda j, z: (j + 1, z + b.sin(y)), [0, e])[
                1
            ]

        return b.while_(lambda i, _: i < 3, outer, [0, x])[1]

    assert pl.blame(program_of(network, x=[2]), {"x": noise(2)}, "cse", opt=1).ok


def test_effects_are_neither_blamed_nor_felt(capsys):
    def network(b, x):
        b.add_(total := b.parameter("total", [0.0]), x)
        return b.print(total * 2) + b.uniform([1])

    program, draws = program_of(network, x=[1]), []
    for is_disturbed in (False, True):
        pl.seed(1)
        assert not is_disturbed or pl.blame(program, {"x": [1]}, place="fake_cpu").ok
        draws.append(pl.compile(program)({"x": [1]})["y0"])
    assert draws[0] == draws[1]
    assert capsys.readouterr().out.count("Variable") == 2


def test_a_fault_after_an_exact_op_is_not_taken_for_rounding():
    case = program_of(lambda b, x: b.cast(b.round(x), "int32"), x=[2]), {"x": [2.7, -3.8]}
    assert not pl.blame(*case, rule("cast(round(x), to)", lambda b, x, to: b.cast(x, to))).ok


def test_one_of_two_outputs_of_one_value():
    def shift(program):
        fetch = program.declared("output")["y0"]
        shifted = fetch.x + 100
        program.erase(fetch)
        pl.Builder(program).fetch(shifted, "y0")

    program = program_of(lambda b, x: [b.exp(x)] * 2, x=[1])
    assert pl.blame(program, {"x": [1]}, shift).largest_error == pytest.approx(100)


@pytest.mark.parametrize(
    ("function", "pattern", "wrong", "op"),
    [
        (lambda b, x: b.topk(x, 2), "topk", lambda b, op: b.topk(op.x, 2, largest=False), "topk"),
        (
            lambda b, x: x + b.arange(0, 4, 1, "float32"),
            "arange",
            lambda op: op.result + 1,
            "arange",
        ),
        (
            lambda b, x: b.while_(lambda i, _: i < 5, lambda i, y: (i + 1, y * 0.5), [0, x]),
            "i + 1",
            lambda i: i,
            "add",
        ),
        (  # with only its first element, this loop would not end
            lambda b, x: b.while_(lambda y: b.sum(y) < 99, lambda y: y * b.abs(x), [x]),
            "y * abs(x)",
            lambda y, x: y * x * 2,
            "multiply",
        ),
    ],
)
def test_blame_and_shrinking_end(function, pattern, wrong, op):
    case = program_of(function, x=[4]), {"x": [0, 1, 2, 3]}
    assert_found(case, rule(pattern, wrong), "planted", f"pd_op.{op}", opt=1)


def test_a_change_that_the_outputs_do_not_show():
    case = program_of(lambda b, x: b.abs(x - 1), x=[1]), {"x": [3]}
    flip = rule("x - y", lambda x, y: y - x)
    assert "the outputs agree on these inputs" in str(pl.blame(*case, flip))
    assert pl.blame(*case, flip, outputs_only=True).ok


def test_a_dropped_print_and_a_branch_that_never_ran():
    def network(b, x):
        b.print(x)
        return b.if_(x > 0, lambda: x, lambda: b.exp(x))

    case = program_of(network, x=[]), {"x": 1}
    assert "1 values lie in blocks that these inputs never run" in str(pl.blame(*case))
    assert "dropped" in str(pl.blame(*case, lambda program: program.erase(program.ops[1])))


def test_rounding_that_lands_exactly_on_an_edge_is_no_fault():
    case = program_of(lambda b, x: b.equal(x / 3, 1 + 2**-23), x=[1]), {"x": [3]}
    assert pl.blame(*case, rule("x / 3", lambda x: x / 3 * (1 + 2**-23))).ok
