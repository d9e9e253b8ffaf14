"""The stand-in for `paddle.inference`."""

import shutil

import pytest

import pirlite as pl
from pirlite.compat import paddle_inference as inference
from tests.compat.transcripts import assert_same_transcripts, paddle_transcript
from tests.support import DIGITS, noise, program_of

FILES = DIGITS / "inference.json", DIGITS / "inference.pdiparams"


def result_of(config, x):
    predictor = inference.create_predictor(config)
    predictor.get_input_handle(*predictor.get_input_names()).copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(*predictor.get_output_names()).copy_to_cpu()


def test_each_call_gives_what_paddles_does(paddle):
    assert_same_transcripts(paddle_transcript(inference), paddle.inference_transcript())


def test_the_weights_are_those_of_the_named_file_not_those_beside_the_program(tmp_path):
    for name, factor in (("first", 2.0), ("second", 3.0)):
        b = pl.Builder()
        b.fetch(b.data("x", [1]) * b.parameter("w", [factor]), "y")
        pl.save(b.program, tmp_path / f"{name}.json")
    shutil.move(tmp_path / "second.pdiparams", tmp_path / "params")
    config, x = inference.Config(tmp_path / "first.json", tmp_path / "params"), noise(1)
    assert result_of(config, x) == 3 * x
    config.set_params_file(str(tmp_path / "lost"))
    with pytest.raises(RuntimeError, match="cannot read .*lost"):
        inference.create_predictor(config)


def test_what_cannot_be_done_is_said():
    config = inference.Config(*FILES)
    with pytest.warns(UserWarning, match="runs on the CPU"):
        config.enable_use_gpu(100, 0)
    with pytest.raises(RuntimeError, match="cannot run on Paddle's custom devices"):
        config.enable_custom_device("npu")
    with pytest.raises(AttributeError, match="stand-in for paddle.inference has no 'Config.set_mo"):
        config.set_model_buffer(b"", 0, b"", 0)
    assert result_of(config, noise(2, 1, 8, 8)).shape == (2, 10)


def test_a_failed_run_leaves_no_old_result():
    predictor = inference.create_predictor(inference.Config(*FILES))
    predictor.get_input_handle("image").copy_from_cpu(noise(1, 1, 8, 8))
    predictor.run()
    predictor.get_input_handle("image").copy_from_cpu(noise(1, 1, 8, 8, dtype="float64"))
    with pytest.raises(ValueError, match="expected dtype float32"):
        predictor.run()
    with pytest.raises(RuntimeError, match="holds nothing"):
        predictor.get_output_handle("fetch_name_0").copy_to_cpu()


def test_bfloat16_allows_high_precision(tmp_path):
    pl.save(program_of(lambda b, x: x + 1, x=[1]), tmp_path / "model.json")
    config = inference.Config(tmp_path / "model.json")
    config.enable_mkldnn_bfloat16()
    assert inference.create_predictor(config).compiled._options.precision == "high"
