"""Rules of the legacy format that the recorded programs do not show."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.formats.paddle_legacy.description import Kind, Reference
from pirlite.ir.registry import OPS
from tests.formats.legacy.written import Legacy
from tests.support import assert_close, noise


@pytest.fixture
def load(tmp_path):
    return lambda model: pl.load(model.save(tmp_path))


def outputs(program, opt=0, **feeds):
    return list(pl.compile(program, opt)(feeds).values())


def test_declared_sizes_are_only_hints(load):
    model = Legacy().feed("x", [1, 3, 960, 960]).weight("w", np.ones((2, 3, 1, 1), "float32"))
    program = load(model.op("conv2d", {"Output": "y"}, Input="x", Filter="w").fetch("y"))
    assert program.inputs["x"].shape == (None, 3, None, None)
    x = noise(2, 3, 4, 5)
    assert_close(outputs(program, 2, x=x)[0], x.sum(1, keepdims=True).repeat(2, 1))


def test_an_op_that_needs_a_size_gets_the_declared_one_and_checks_it(load):
    model = Legacy().feed("x", [6]).feed("shape", [2], "int32")
    program = load(model.op("reshape2", "y", X="x", Shape="shape").fetch("y"))
    assert outputs(program, x=noise(8), shape=np.int32([2, 4]))[0].shape == (2, 4)
    with pytest.raises(pl.PirliteError, match=r"op 2 \(reshape2\) of model.pdmodel"):
        outputs(program, x=noise(8), shape=np.int32([2, 2, 2]))


def test_int8_weights_stay_int8(load):
    levels = np.int8([[127, -64], [0, 127]])
    model = Legacy().weight("w", levels, declared="float32").weight("s", np.float32([1, 2]))
    program = load(model.op("dequantize_linear", {"Y": "y"}, X="w", Scale="s").fetch("y"))
    assert program.weights["w"].dtype == "int8"
    assert_close(outputs(program, 2)[0], (levels * [[1], [2]] / 127).astype("float32"))


@pytest.mark.parametrize(
    ("version", "quotient", "remainder"), [(1008005, -3, -1), (2003000, -3, 1), (2006002, -4, 1)]
)
def test_integers_divide_as_in_the_writers_release(load, version, quotient, remainder):
    model = Legacy(version).feed("x", [1], "int64").weight("y", np.int64([2]))
    for name in ("floordiv", "mod", "div"):
        model.op(f"elementwise_{name}", name, X="x", Y="y")
    results = outputs(load(model.fetch("floordiv", "mod", "div")), x=np.int64([-7]))
    assert [x.item() for x in results] == [quotient, remainder, -3]


@pytest.mark.parametrize("declared", [(), (1,)])
def test_without_a_version_the_declared_rank_of_a_whole_sum_decides(load, declared):
    model = Legacy(0).feed("x", [3])
    model.message.op_version_map = b""
    model.declare("y", declared)
    program = load(model.op("reduce_sum", "y", X="x", reduce_all=True).fetch("y"))
    assert program.outputs["y"].shape == declared


def test_an_attribute_may_name_a_variable(load):
    model = Legacy().feed("x", [2, 3]).feed("axis", [1], "int64")
    program = load(model.op("reduce_sum", "y", X="x", dim=Reference("axis")).fetch("y"))
    assert_close(outputs(program, x=(x := noise(2, 3)), axis=np.int64([1]))[0], x.sum(1))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"fuse_relu": True}, "attribute fuse_relu = True is not supported"),
        ({"Scale_out": 2.0}, "attribute Scale_out"),
        ({"novelty": 0}, "attribute novelty"),
        ({"ResidualData": "x"}, "operand ResidualData is not supported"),
    ],
)
def test_what_could_change_a_result_is_refused(load, extra, message):
    harmless = {"use_mkldnn": True, "fuse_activation": "", "Scale_in": 1.0, "X0_threshold": 2.5}
    load(Legacy().feed("x", [3]).op("relu", "y", X="x", **harmless).fetch("y"))
    with pytest.raises(pl.PirliteError, match=message):
        load(Legacy().feed("x", [3]).op("relu", "y", X="x", **extra).fetch("y"))


def test_a_result_that_only_training_has(load):
    model = Legacy().feed("x", [3]).op("dropout", {"Out": "y", "Mask": "mask"}, X="x", is_test=1)
    with pytest.raises(pl.PirliteError, match="Mask of dropout, which only training has"):
        load(model.fetch("mask"))


def test_a_write_to_a_weight_lasts_until_the_next_call(load):
    model = Legacy().weight("calls", np.float32([0])).op("increment", "calls", X="calls")
    run = pl.compile(load(model.fetch("calls", "calls")))
    assert [run({})["calls.1"].item() for _ in range(3)] == [1, 2, 3]


def test_a_copy_of_an_array_does_not_see_later_writes(load):
    model = Legacy().feed("x", [2]).weight("zero", np.int64([0]))
    for name in ("array", "copy"):
        model.declare(name, kind=Kind.ARRAY)
    model.op("write_to_array", "array", X="x", I="zero").op("assign", "copy", X="array")
    model.op("exp", "x", X="x").op("write_to_array", "array", X="x", I="zero")
    program = load(model.op("read_from_array", "y", X="copy", I="zero").fetch("y"))
    assert_close(outputs(program, x=(x := noise(2)))[0], x)


def test_branches_may_give_values_of_different_ranks(load):
    model = Legacy().feed("x", [2, 3]).feed("flag", [1], "bool")
    model.declare("rows")
    model.with_body(
        "conditional_block",
        lambda: model.op("reduce_sum", "rows", X="x", dim=[1]),
        Cond="flag",
        is_scalar_condition=True,
    )
    model.op("cast", "mask", X="flag", out_dtype=2).op("select_input", "y", X="x rows", Mask="mask")
    run, x = pl.compile(load(model.op("exp", "y", X="y").fetch("y"))), noise(2, 3)
    for flag, wanted in ((False, x), (True, x.sum(1)), (False, x)):
        assert_close(run({"x": x, "flag": np.array([flag])})["y"], np.exp(wanted))


def test_a_conversion_that_relied_on_a_guessed_rank_is_not_reused_for_another(load):
    model = Legacy().feed("x", [-1, 2, 2]).weight("bias", np.float32([10, 20]))
    model.op("squeeze2", "y", X="x", axes=[0]).op("elementwise_add", "y", X="y", Y="bias", axis=0)
    run = pl.compile(load(model.fetch("y")), 0)
    assert run({"x": np.zeros((1, 2, 2), "float32")})["y"].tolist() == [[10, 10], [20, 20]]
    with pytest.raises(pl.PirliteError, match=r"(?s)squeeze.*another rank.*elementwise_add"):
        run({"x": np.zeros((2, 2, 2), "float32")})


def test_a_users_op_serves_a_legacy_op_of_its_name(load, monkeypatch):
    monkeypatch.setitem(OPS, "pd_op.shift", None)

    class Shift(pl.Op, name="pd_op.shift"):
        x: pl.Value
        amount: float

        def decomposition(self, b, x):
            return x + self.amount

    program = load(Legacy().feed("x", [2]).op("shift", "y", X="x", amount=0.5).fetch("y"))
    assert_close(outputs(program, x=(x := noise(2)))[0], x + 0.5)
