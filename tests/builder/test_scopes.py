"""Labels: how ops get them, and that nothing on the way to a kernel loses them."""

import pickle

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.custom_engine import computes
from pirlite.ir import location
from pirlite.ir.pickled import from_plain
from tests.engines.support import taking
from tests.support import DIGITS, noise


def labels(program):
    """Of the ops that compute, also inside groups and regions."""
    ops = filter(computes, program.block.walk())
    return [(op.name.rpartition(".")[2], program.label_of(op)) for op in ops]


def lookup(label):
    b = pl.Builder()
    ids = b.data("ids", ["n"], "int64")
    with b.scope(label):
        y = b.parameter("table", np.ones((3, 2), "float32"))[ids]
    b.fetch(y, "y")
    return b.program


def test_scopes_nest_and_reach_operators_and_methods():
    b = pl.Builder()
    x = b.data("x", [2, 2])
    with b.scope("layer3"):
        with b.scope(""), b.scope("attention"):
            y, same = (x @ x).sum(), x == x
        y = -y
    b.fetch(b.where(same, y, x), "y")
    inner = [(name, "layer3/attention") for name in ("matmul", "sum", "equal")]
    assert [label for _, label in labels(b.program)[2::2]] == ["layer3", ""]
    assert set(inner) <= set(labels(b.program))


def test_scopes_inside_and_around_control_flow():
    def body(v):
        with b.scope("step"):
            return b.if_(v < 2, lambda: b.exp(v), otherwise(v))

    def otherwise(v):
        return b.scope("else")(lambda: b.square(v))

    b = pl.Builder()
    with b.scope("loop"):
        (y,) = b.while_(lambda v: v < 9, body, [b.data("x", [])])
    b.fetch(b.tanh(y), "y")
    expected = {"while": "loop", "if": "loop/step", "exp": "loop/step", "square": "loop/step/else"}
    for program in (b.program, pl.lower(b.program)):
        assert (expected | {"tanh": ""}).items() <= dict(labels(program)).items()


def test_a_scope_and_an_origin_compose_in_either_order():
    b = pl.Builder()
    x, origin = b.data("x", [2]), location.named("node 12 of model.onnx")
    with b.scope("/a/Relu"), b.program.from_origin(origin):
        first = b.relu(x).producer
    with b.program.from_origin(origin), b.scope("/a/Relu"):
        second = b.relu(x).producer
    for op in (first, second):
        assert str(op.error("no")) == "pd_op.relu: no\n  at node 12 of model.onnx, in /a/Relu"


def test_an_error_while_building_has_the_label_and_ends_the_scope():
    b = pl.Builder()
    x = b.data("x", [2, 3])
    with pytest.raises(pl.PirliteError, match=r"py:\d+, in mlp\n +x @ x"), b.scope("mlp"):
        x @ x
    assert b.program.label_of(b.relu(x).producer) == ""
    with pytest.raises(pl.PirliteError, match="scope: expected a string, found 3"):
        b.scope(3)
    with pytest.raises(pl.PirliteError, match="expected an op"):
        b.program.label_of(x)


def test_a_rewrite_passes_the_label_on_and_may_add_to_it():
    @pl.rewrite("relu(x)")
    def spelled_out(b, x):
        with b.scope("spelled"):
            y = b.maximum(x, 0)
        return b.abs(y)

    b = pl.Builder()
    with b.scope("act"):
        b.fetch(b.relu(b.data("x", [2])), "y")
    found = labels(pl.optimize(b.program, spelled_out))
    assert found == [("maximum", "act/spelled"), ("abs", "act")]
    with pytest.raises(pl.PirliteError, match=r"ZeroDivision(.|\n)*, in act\n"):
        pl.compile(b.program, passes=pl.rewrite("relu(x)")(lambda x: 1 / 0))


def test_decompositions_groups_and_kernels_keep_labels():
    b = pl.Builder()
    x = b.data("x", ["batch", 4, 4])
    with b.scope("product"):
        y = b.bmm(x, x)
    with b.scope("act"):
        y = b.relu(y)
    y = b.exp(b.cumsum(y, 1))
    with b.scope("head"):
        b.fetch(b.tanh(y), "y")
    assert labels(pl.compile(b.program).kernels) == [
        *[("fusion_group", "product"), ("matmul", "product"), ("relu", "act"), ("cumsum", "")],
        *[("fusion_group", "head"), ("exp", ""), ("tanh", "head")],
    ]


def test_a_region_has_the_scopes_that_its_ops_share():
    b = pl.Builder()
    y = b.data("x", [2])
    for name in ("net/a", "net/b"):
        with b.scope(name):
            y = b.relu(y)
    b.fetch(y, "y")
    program = pl.partition(b.program, [taking("relu")], min_size=1).program
    assert labels(program) == [("engine", "net"), ("relu", "net/a"), ("relu", "net/b")]
    assert labels(pl.compile(program, opt=0).kernels) == labels(b.program)


@pytest.mark.parametrize("opt", [0, 2])
def test_errors_of_a_call_name_the_op_s_own_label(opt):
    b = pl.Builder()
    x, y = b.data("x", [None]), b.data("y", [None])
    with b.scope("first"):
        x = b.exp(x)
    with b.scope("second"):
        b.fetch(x + y, "z")
    with pytest.raises(pl.PirliteError, match=", in second\n"):
        pl.compile(b.program, opt)({"x": noise(2), "y": noise(3)})


def test_the_cache_and_pickles_give_the_current_label():
    runs = {label: pl.compile(lookup(label)) for label in ("old", "new")}
    cached = pl.compile(lookup("old"))
    assert cached.stats.kernels_compiled == 0
    copy = pickle.loads(pickle.dumps(runs["new"]))
    for label, run in [*runs.items(), ("old", cached), ("new", copy)]:
        with pytest.raises(pl.PirliteError, match=rf"py:\d+, in {label}\b"):
            run({"ids": [7]})


def test_the_text_has_no_labels_and_old_pickles_open():
    program = lookup("words")
    assert str(program) == str(lookup(""))
    assert labels(pickle.loads(pickle.dumps(program))) == labels(program)
    old = from_plain(str(program), program.weights, ["model.py:3"] * len(program.ops))
    assert str(old.ops[0].error("no")) == "pd_op.data: no\n  at model.py:3"


def test_a_message_shows_any_label_on_one_short_line():
    label = "a\n\x1b[2J\ud800" + "x" * 10**6 + "/end"
    program = pickle.loads(pickle.dumps(lookup(label)))
    assert program.label_of(program.ops[1]) == label
    with pytest.raises(pl.PirliteError, match=r"in a\\n\\x1b\[2J\\ud800x+\.\.\.x+/end") as caught:
        pl.compile(program)({"ids": [7]})
    assert len(str(caught.value)) < 600


def test_a_paddle_model_s_layers_are_its_labels():
    program = pl.load(DIGITS)
    assert ("conv2d", "Sequential/Sequential/Conv2D") in labels(program)
    assert ("conv2d", "Sequential/Sequential/Conv2D") in labels(pl.optimize(program))
