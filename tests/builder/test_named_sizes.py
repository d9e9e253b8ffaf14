import pickle

import numpy as np
import onnx
import pytest

import pirlite as pl
from tests.dialects.sampled import SAMPLED, build
from tests.support import noise, outline, program_of

MISMATCH = "size 'batch' is 3 on axis 0 of input 'x', but 1 on axis 1 of input 'y'"


def summed():
    return program_of(lambda b, x, y: x + y.T, x=["batch", 4], y=[4, "batch"])


def test_a_name_is_an_unknown_size():
    assert [type.shape for type in summed().inputs.values()] == [(None, 4), (4, None)]


def test_every_way_to_run_checks_the_names(tmp_path):
    program = summed()
    pl.save(program, tmp_path / "model.mlir")
    runs = [pl.compile(program, opt) for opt in (0, 1, 2, 2)]  # the last is from the cache
    runs += [pl.compile(tmp_path), pickle.loads(pickle.dumps(runs[2]))]
    runs += [pl.compile(program, place="fake_cpu"), pl.InterpreterCore(pl.lower(program)).run]
    for run in runs:
        assert run({"x": noise(3, 4), "y": noise(4, 3)})["y0"].shape == (3, 4)
        for x in (noise(3, 4), noise(3, 4).tolist(), pl.LoDTensor(noise(3, 4), [[0, 3]])):
            with pytest.raises(pl.PirliteError, match=MISMATCH):
                run({"x": x, "y": noise(4, 1)})


def test_one_input_may_repeat_a_name():
    run = pl.compile(program_of(lambda b, x: x, x=["n", "n"]))
    with pytest.raises(pl.PirliteError, match="size 'n' is 2 on axis 0 of input 'x', but 3"):
        run({"x": noise(2, 3)})


@pytest.mark.parametrize("size", ["3", "-1", "?", ""])
def test_a_name_that_looks_like_a_size_is_refused(size):
    with pytest.raises(pl.PirliteError, match="an integer"):
        pl.Builder().data("x", [size])


def test_exports(tmp_path):
    pl.save(summed(), tmp_path / "model.onnx")
    inputs = onnx.load(tmp_path / "model.onnx").graph.input
    assert [[d.dim_param for d in x.type.tensor_type.shape.dim] for x in inputs] == [
        ["batch", ""],
        ["", "batch"],
    ]
    pl.save(summed(), tmp_path / "model.json")
    assert pl.load(tmp_path / "model.json").inputs == summed().inputs


def test_random_feeds_follow_the_names(command, tmp_path):
    feeds = pl.random_feeds(summed(), {"x": [5, 4]})
    assert feeds["y"].shape == (4, 5)
    assert pl.random_feeds(summed())["y"].shape == (4, 1)
    pl.save(summed(), tmp_path / "model.mlir")
    status, printed, errors = command(f"run {tmp_path}/model.mlir --random --shape y=4,7")
    assert status == 0, errors
    assert "[7, 4]" in printed


def test_sizes_of_follows_sizes_through_ops():
    b = pl.Builder()
    x, ids = b.data("x", ["batch", "length", 8]), b.data("ids", ["batch", None], "int64")
    heads = x.reshape("batch", "length", 2, 4).swapaxes(1, 2)
    assert pl.sizes_of(b.softmax(heads @ heads.mT)) == ("batch", 2, "length", "length")
    assert pl.sizes_of(b.arange(0, b.shape64(x)[1])) == ("length",)
    assert pl.sizes_of(b.unbind(heads, 1)[1] + 1) == ("batch", "length", 4)
    doubled, tiled = b.concat([x, x], 1), b.tile(x, [1, 2, 1])
    assert pl.sizes_of(doubled) == pl.sizes_of(tiled) != pl.sizes_of(x)
    assert pl.sizes_of(ids)[0] == "batch"
    assert pl.sizes_of(ids)[1] not in pl.sizes_of(x)
    assert pl.sizes_of(x[x > 0]) != pl.sizes_of(x[x < 0])


def test_sizes_of_notices_a_replacement():
    b = pl.Builder()
    x, y = b.data("x", ["n"]), b.data("y", ["m"])
    inner = b.relu(x)
    b.fetch(outer := b.exp(inner), "z")
    assert pl.sizes_of(outer) == ("n",)
    b.program.replace(inner.producer, y)
    assert pl.sizes_of(outer) == ("m",)


def test_a_pass_can_rely_on_equal_sizes():
    @pl.rewrite("expand_as(x, y)")
    def drop_expand(x, y):
        return x if pl.sizes_of(x) == pl.sizes_of(y) else None

    for other, left in (("n", []), ("m", ["expand_as"])):
        program = program_of(lambda b, x, y: b.expand_as(x, y), x=["n"], y=[other])
        assert outline(pl.optimize(program, drop_expand)) == left


@pytest.mark.parametrize("cls", SAMPLED, ids=lambda cls: cls.name)
def test_sizes_that_are_called_equal_are_equal(cls):
    for sample in cls.samples():
        program, feeds, _ = build(cls, sample)
        arrays = [*feeds.values(), *pl.compile(program, opt=0)(feeds).values()]
        values = [op.result for op in program.declared("input").values()]
        values += [op.x for op in program.declared("output").values()]
        known = {}
        for value, array in zip(values, arrays, strict=True):
            for size, real in zip(pl.sizes_of(value), np.shape(array), strict=True):
                assert known.setdefault(size, size if isinstance(size, int) else real) == real
