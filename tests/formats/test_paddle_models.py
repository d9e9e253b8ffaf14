"""What exported models hold besides arithmetic: shared data, assertions and other leftovers."""

import json

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, outline, program_of


def saved_with(path, program, renamed):
    """The file, with some ops under other names."""
    pl.save(program, path)
    text = path.read_text()
    for old, new in renamed.items():
        assert json.dumps(old) in text
        text = text.replace(json.dumps(old), json.dumps(new))
    path.write_text(text)
    return path


def test_shared_data_leaves_no_op(tmp_path):
    program = program_of(lambda b, x: b.relu(b.assign(b.exp(x))), x=[None])
    path = saved_with(tmp_path / "model.json", program, {"1.assign": "1.share_data_"})
    assert outline(pl.load(path)) == ["exp", "relu"]


def test_a_write_reaches_the_tensor_that_shares_its_data(tmp_path):
    def network(b, x):
        y = b.exp(x)
        written = b.set_value(b.assign(y), [0], [1], [1], [0], values=[7])
        return b.abs(written), b.abs(y)

    renamed = {"1.assign": "1.share_data_", "1.set_value": "1.set_value_"}
    path = saved_with(tmp_path / "model.json", program_of(network, x=[2]), renamed)
    outputs = pl.compile(path)({"x": np.zeros(2, "float32")})
    assert [y.tolist() for y in outputs.values()] == [[7, 1], [7, 1]]


def test_a_new_shape_for_shared_data_is_refused(tmp_path):
    program = program_of(lambda b, x: b.reshape(b.assign(x), [2, 2]) + b.sum(x), x=[4])
    renamed = {"1.assign": "1.share_data_", "1.reshape": "1.reshape_"}
    with pytest.raises(pl.PirliteError, match="a write to shared data to keep"):
        pl.load(saved_with(tmp_path / "model.json", program, renamed))


@pytest.mark.parametrize("options", [{"opt": 0}, {}, {"place": "fake_cpu"}], ids=str)
@pytest.mark.parametrize("suffix", [".json", ".mlir"])
def test_an_assertion_is_checked_on_each_call(options, suffix, tmp_path):
    def network(b, x):
        b.op("pd_op.assert", b.shape64(x)[0] < 9)
        b.op("pd_op.assert", b.sum(x) > 0, [x, b.shape64(x)], 2)
        return b.exp(x) + 1

    pl.save(program_of(network, x=[None]), path := tmp_path / f"model{suffix}")
    run = pl.compile(path, **options)
    assert run({"x": np.ones(3, "float32")})["y0"].shape == (3,)
    with pytest.raises(pl.PirliteError, match=r"fails; .*3.* = \[-1.0, 0.5, ...\]; .* = \[3\]"):
        run({"x": np.array([-1, 0.5, 0], "float32")})
    with pytest.raises(pl.PirliteError, match="the model's assertion fails"):
        run({"x": np.ones(9, "float32")})


def test_paddle_checks_a_saved_assertion(paddle, tmp_path):
    def network(b, x):
        b.op("pd_op.assert", b.sum(x) > 0)
        return b.exp(x)

    pl.save(program_of(network, x=[None]), tmp_path / "model.json")
    assert paddle.run(str(tmp_path / "model"), [{"x": abs(noise(3))}])[0][0].shape == (3,)
    with pytest.raises(Exception, match="must be true"):
        paddle.run(str(tmp_path / "model"), [{"x": -abs(noise(3))}])


def test_what_paddle_inference_optimized_is_refused_with_advice(tmp_path):
    program = program_of(lambda b, x: b.relu(x), x=[2])
    path = saved_with(tmp_path / "_optimized.json", program, {"1.relu": "onednn_op.relu"})
    with pytest.raises(pl.PirliteError, match=r"give the original model.*onednn_op.relu \(1\)"):
        pl.load(path)
