"""What the oracle cannot check, since Paddle's executor runs the wrong kernel or has none."""

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_close, assert_matches_reference, noise, program_of

LEVELS = np.array([[-128, -1, 0], [5, 64, 127]], "int8")
SCALES = np.array([0.5, 2, 3], "float32")
DEQUANTIZED = {
    "linear": (lambda b, x: b.dequantize_linear(x, SCALES, quant_axis=1), SCALES / 127),
    "whole": (lambda b, x: b.dequantize_linear(x, SCALES[:1], quant_axis=-1, qmax=7), 0.5 / 7),
    "observer": (lambda b, x: b.dequantize_linear(x, SCALES, only_observer=True), 1),
    "fake": (lambda b, x: b.fake_dequantize_max_abs(x, SCALES[:1], 10), 0.05),
    "channels": (
        lambda b, x: b.fake_channel_wise_dequantize_max_abs(x, [SCALES], quant_axis=1),
        SCALES / 127,
    ),
}


@pytest.mark.parametrize("form", DEQUANTIZED)
def test_int8_weights_dequantize_to_the_scales_dtype(form, paddle, tmp_path):
    dequantize, factor = DEQUANTIZED[form]
    program = program_of(lambda b, x: x @ dequantize(b, b.parameter("w", LEVELS)), x=[None, 2])
    feeds = {"x": noise(4, 2)}
    expected = (feeds["x"] @ (LEVELS * factor)).astype("float32")
    run = assert_matches_reference(program, feeds)
    assert_close(run(feeds)["y0"], expected)
    assert (run.stats.launches, program.weights["w"].dtype) == (1, "int8")
    pl.save(program, tmp_path / "model.json")
    assert_close(paddle.run(str(tmp_path / "model"), [feeds])[0][0], expected)


def test_a_round_trip_is_one_launch():
    def network(b, x):
        levels = b.quantize_linear(b.relu(x), [2.0], quant_axis=-1)
        return b.dequantize_linear(levels, [2.0], quant_axis=-1)

    run = assert_matches_reference(program_of(network, x=[None, 9]), {"x": noise(3, 9)})
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x: b.quantize_linear(x, [1.0], quant_axis=-1, qmax=448), "float8"),
        (lambda b, x: b.quantize_linear(x, [1.0], quant_axis=-1, is_test=False), "training"),
        (lambda b, x: b.quantize_linear(x, [1.0], quant_axis=1), "a scale for each entry"),
        (lambda b, x: b.dequantize_linear(x, [1.0], quant_axis=2), "a quant_axis"),
        (lambda b, x: b.fake_quantize_range_abs_max(x, [1.0], is_test=False), "training"),
        (lambda b, x: b.fake_quantize_abs_max(x, 2**40), "2 to 31 bits"),
        (lambda b, x: b.fake_channel_wise_quantize_abs_max(x, is_test=True), "its own result"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(pl.PirliteError, match=message):
        program_of(function, x=[2, 3])
