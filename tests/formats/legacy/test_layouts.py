"""The files of a legacy model: where they may lie, and what is said of those that are wrong."""

import os
import tarfile

import numpy as np
import pytest

import pirlite as pl
from tests.formats.legacy.written import Legacy
from tests.support import DIGITS, assert_close

X = np.ones((2, 3), "float32")
LAYOUTS = [
    ("inference.pdmodel", "inference.pdiparams"),
    ("__model__", "__params__"),
    ("__model__", "params"),
    ("__model__", "weights.bin"),
    ("__model__", None),
]


def affine(first="w_10", second="w_2", factor=2):
    model = Legacy().feed("x", [-1, 3])
    model.weight(second, np.full(3, 5, "float32")).weight(first, np.full(3, factor, "float32"))
    model.weight("unread", np.zeros(7, "float32"))
    model.op("elementwise_mul", "y", X="x", Y=first).op("elementwise_add", "y", X="y", Y=second)
    return model.fetch("y")


def answer(path):
    return pl.compile(path, opt=0)({"x": X})["y"][0, 0]


def refuses(path, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.load(path)


@pytest.mark.parametrize(("program", "weights"), LAYOUTS)
def test_each_layout_loads_as_a_folder_a_file_or_an_archive(program, weights, tmp_path):
    folder = affine().save(tmp_path / "model", program, weights)
    (folder / "infer_cfg.yml").write_text("mode: paddle")
    with tarfile.open(tmp_path / "model.tgz", "w:gz") as archive:
        archive.add(folder, "ch_infer")
    assert [answer(x) for x in (folder, folder / program, tmp_path / "model.tgz")] == [7] * 3
    assert list(pl.load(folder).weights) == ["w_10", "w_2"]


def test_a_prefix_or_the_weights_name_the_model(tmp_path):
    affine().save(tmp_path)
    affine(factor=3).save(tmp_path, "other.pdmodel", "other.pdiparams")
    assert [answer(tmp_path / x) for x in ("model", "other", "other.pdiparams")] == [7, 8, 8]
    refuses(tmp_path, "several models.*model.pdmodel, other.pdmodel")
    assert answer(affine().save(tmp_path / "old", "__model__", "params") / "params") == 7


def test_a_weight_may_be_called_params_or_lie_in_a_subfolder(tmp_path):
    assert answer(affine("params", "layer/bias").save(tmp_path, "__model__", None)) == 7


def test_a_copy_that_paddle_inference_left_is_passed_over(tmp_path):
    affine().save(tmp_path)
    for suffix in (".json", ".pdiparams"):
        (tmp_path / f"_optimized{suffix}").write_bytes((DIGITS / f"inference{suffix}").read_bytes())
    assert answer(tmp_path) == 7


@pytest.mark.parametrize(("program", "weights"), [LAYOUTS[0], LAYOUTS[-1], ("a.pdmodel", None)])
def test_new_weights_are_never_answered_from_the_cache(program, weights, tmp_path):
    for factor in (2, 3):
        run = pl.compile(affine(factor=factor).save(tmp_path, program, weights))
        assert_close(run({"x": X})["y"], X * factor + 5)


@pytest.mark.parametrize(
    ("layout", "file", "message"),
    [
        (0, "inference.pdiparams", "inference.pdiparams is missing: it holds the weights"),
        (1, "__params__", "weights of .*__model__ are missing.*such as 'unread'"),
        (4, "w_2", "w_2 is missing: it holds a weight of __model__"),
    ],
)
def test_missing_weights(layout, file, message, tmp_path):
    (affine().save(tmp_path, *LAYOUTS[layout]) / file).unlink()
    refuses(tmp_path, message)


@pytest.mark.parametrize(
    ("file", "message"),
    [("model.pdmodel", "damaged.*cut short"), ("model.pdiparams", "at the weight 'w_2'.*whole")],
)
def test_a_truncated_file(file, message, tmp_path):
    path = affine().save(tmp_path) / file
    os.truncate(path, path.stat().st_size - 9)
    refuses(tmp_path, message)


def test_weights_of_another_model(tmp_path):
    affine().save(tmp_path)
    affine().weight("w_2", np.zeros(4, "float32")).save(tmp_path, "elsewhere")
    refuses(tmp_path / "model", r"'w_2': expected a weight of type tensor<3xf32>")


def test_a_weights_name_may_not_lead_out_of_the_folder(tmp_path):
    affine("../secret").save(tmp_path / "model", "__model__", None)
    refuses(tmp_path / "model", "'../secret' leads out of its folder")


def test_a_web_page_in_place_of_the_program(tmp_path):
    (tmp_path / "model.pdmodel").write_text("<!DOCTYPE html>")
    refuses(tmp_path, "is a web page")


def test_a_training_program(tmp_path):
    Legacy().op("relu_grad", "y", X="x").save(tmp_path)
    refuses(tmp_path, "training program.*export the model for inference")


def test_unsupported_ops_are_listed_and_shown(tmp_path, command):
    model = Legacy().feed("x", [-1, 3, 32, 100]).op("sequence_pool", "y", X="x")
    model.op("warp", "y", X="y").op("warp", "y", X="y").fetch("y").save(tmp_path)
    refuses(tmp_path, r"sequence_pool \(1\), warp \(2\).*LoD sequences")
    _, printed, _ = command("show .")
    assert "float32[?, 3, 32, 100]" in printed
    assert "warp" in printed


def test_a_block_that_runs_itself_and_blocks_nested_too_deeply(tmp_path):
    model = Legacy().feed("x", [], "bool").fetch("x")
    model.op("while", {}, Condition="x", sub_block=0).save(tmp_path)
    refuses(tmp_path, "block 0 is missing, or is run from two places")
    model = Legacy().feed("x", [], "bool").fetch("x")

    def nest(depth):
        return depth and model.with_body("while", lambda: nest(depth - 1), Condition="x")

    nest(20).save(tmp_path)
    refuses(tmp_path, "levels of nesting")


def test_converting_never_replaces_the_weights_of_the_original(tmp_path):
    program = pl.load(affine().save(tmp_path))  # which drops the weight that nothing reads
    with pytest.raises(pl.PirliteError, match="would replace those of model.pdmodel"):
        pl.save(program, tmp_path / "model.json")
    pl.save(program, tmp_path / "converted.json")
    assert answer(tmp_path / "model") == answer(tmp_path / "converted") == 7


def test_a_quantisers_scales_may_have_other_axes_of_size_1(tmp_path):
    model = affine()
    model.weights["w_2"] = model.weights["w_2"][None]
    assert answer(model.save(tmp_path)) == 7
