import pytest

import pirlite as pl
from tests.support import assert_matches_reference, noise, program_of, reference_case


def keys(program):
    return {op.name: tuple(op.key) for op in program.ops if "key" in op.settings}


def test_each_op_gets_a_key_and_each_type_a_place():
    def network(b, x):
        return b.flatten(b.pool2d(b.pool2d(x, 1, data_format="NHWC"), 1, global_pooling=True))

    program = program_of(network, x=[1, 2, 2, 2])
    text, kernels = str(program), pl.lower(program)
    assert str(program) == text
    assert [tuple(op.key) for op in kernels.ops] == [
        ("feed", "any", "float32"),
        ("llvm", "NHWC", "float32"),
        ("numpy", "NCHW", "float32"),
        ("view", "any", "float32"),
        ("feed", "any", "float32"),
    ]
    assert {value.type.place for op in kernels.ops for value in op.outputs} == {"cpu"}


def test_without_generation_the_kernels_are_numpy():
    program = program_of(lambda b, x: b.relu(x), x=[2])
    assert keys(pl.lower(program, generate=False))["kernel.relu"] == ("numpy", "any", "float32")


def test_a_value_is_copied_once_however_many_ops_read_it():
    program = program_of(lambda b, x: b.concat([b.relu(x) * x, x + noise(2)]), x=[2])
    run = assert_matches_reference(program, {"x": noise(2)}, opt=0, place="fake_cpu")
    names = [op.name for op in run.kernels.ops]
    assert [names.count(f"kernel.{x}") for x in ("shadow_feed", "memcpy_h2d", "memcpy_d2h")] == [
        1
    ] * 3
    assert run.stats.copies == 2  # the weight stays on the device
    assert run.stats.ops_by_place == {"fake_cpu": 4}


def test_an_op_that_the_device_lacks_runs_on_the_cpu():
    b = pl.Builder()
    x = b.data("x", [2], "float64")
    b.fetch(b.relu(x), "y")
    run = assert_matches_reference(b.program, {"x": noise(2, dtype="float64")}, place="fake_cpu")
    assert (run.stats.ops_by_place, run.stats.fallback_ops) == ({"cpu": 1}, [])


def test_mistakes():
    with pytest.raises(
        pl.PirliteError, match="unknown place 'gpu'; known: cpu, cuda, fake_cpu, opencl"
    ):
        pl.lower(reference_case(), place="gpu")
    with pytest.raises(pl.PirliteError, match="lowered already"):
        pl.lower(pl.lower(reference_case()))
    with pytest.raises(pl.PirliteError, match="through `lower` first"):
        pl.InterpreterCore(reference_case())
    with pytest.raises(pl.PirliteError, match="lowered for fake_cpu, but the core is for cpu"):
        pl.InterpreterCore(pl.lower(program_of(lambda b, x: -x, x=[]), "fake_cpu"), "cpu")
