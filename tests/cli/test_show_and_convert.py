import json
import shutil

import numpy as np
import pytest

import pirlite as pl
from pirlite.cli.main import main
from tests.support import DIGITS, assert_close


@pytest.fixture
def pirlite(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return run


def test_show(pirlite):
    assert pirlite("convert", DIGITS, "m.mlir") == (0, "wrote m.mlir\n")
    size = sum(weight.nbytes for weight in pl.load(DIGITS).weights.values())
    for model in (DIGITS, "m.mlir"):
        status, text = pirlite("show", model)
        assert status == 0
        assert "input   image: float32[?, 1, 8, 8]\noutput  fetch_name_0: float32[?, 10]" in text
        assert f"tensors, {size / 1000:.1f} kB" in text
        assert "      1 pd_op.softmax\n" in text
        assert text.endswith("unsupported ops: none\n")


@pytest.mark.parametrize(
    ("old", "new", "ending"),
    [
        ('"1.softmax"', '"1.novel"', "unsupported ops: 1\n      1 pd_op.novel\n"),
        ('"EXPLICIT"', '"ODD"', "it does not load: "),
    ],
)
def test_show_says_what_keeps_a_model_from_loading(pirlite, tmp_path, old, new, ending):
    shutil.copy(DIGITS / "inference.pdiparams", tmp_path)
    text = json.dumps(json.loads((DIGITS / "inference.json").read_text()))
    (tmp_path / "inference.json").write_text(text.replace(old, new))
    status, text = pirlite("show", ".")
    assert (status, "input   image" in text, ending in text) == (0, True, True)


def test_convert_there_and_back(pirlite):
    assert pirlite("convert", DIGITS, "a.mlir")[0] == pirlite("convert", "a.mlir", "b.json")[0] == 0
    with np.load(DIGITS / "held_out.npz") as data:
        (scores,) = pl.compile(pl.load("b"))({"image": data["image"]}).values()
        assert_close(scores, data["paddle_scores"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("convert", DIGITS, "out"), "ends in .mlir, .json or .onnx"),
        (("show", "none"), "no model at"),
    ],
)
def test_a_mistake_is_one_message(pirlite, arguments, message):
    status, text = pirlite(*arguments)
    assert (status, text.count("\n"), message in text) == (1, 1, True)


def test_float32_files_stand_for_bfloat16(pirlite):
    b = pl.Builder()
    b.fetch(b.data("x", [1], "bfloat16") + 1, "y")
    pl.save(b.program, "m.mlir")
    np.save("x.npy", np.array([256], "float32"))
    assert (
        "bfloat16[1]  [256]" in pirlite("run", "m.mlir", "--input", "x.npy", "--output", "y.npz")[1]
    )
    with np.load("y.npz") as outputs:
        assert_close(outputs["y"], np.array([256], "float32"))
