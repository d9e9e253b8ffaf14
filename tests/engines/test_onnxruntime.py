import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, assert_matches_reference, noise, program_of, seeds


def test_a_model_goes_in_whole():
    engine = pl.OnnxRuntime([("CPUExecutionProvider", {})], threads=1)
    run = assert_matches_reference(pl.load(DIGITS), {"image": noise(3, 1, 8, 8)}, engines=[engine])
    assert (list(run.stats.ops_by_place), run.stats.launches) == (["onnxruntime"], 1)


@pytest.mark.parametrize("seed", seeds(30))
def test_random_programs(seed):
    program, feeds = pl.random_program(seed, special_values=False)
    verdict = pl.blame(program, feeds, [], opt=0, engines=["onnxruntime"], threads=1)
    assert verdict.ok, verdict


def test_adding_zero_still_clears_a_zeros_sign():
    program = program_of(lambda b, x: 1 / (b.tanh(x) + 0), x=[1])
    assert pl.compile(program, engines=["onnxruntime"])({"x": [-0.0]})["y0"] == np.inf


def test_what_it_lacks_stays_with_pirlite():
    def network(b, x):
        return b.conv2d(b.cast(x, "float64"), np.ones((1, 1, 1, 1))), b.cast(x, "bfloat16")

    program = program_of(network, x=[1, 1, 2, 2])
    reasons = " ".join(pl.partition(program, ["onnxruntime"], min_size=1).left_out.values())
    assert "no kernel for it in this dtype" in reasons
    assert "no bfloat16" in reasons
    assert_matches_reference(program, {"x": noise(1, 1, 2, 2)}, engines=["onnxruntime"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"providers": ["Abacus"]}, "unknown execution provider 'Abacus'"),
        ({"providers": "CPUExecutionProvider"}, "a list of providers"),
        ({"threads": 0}, "1 or more threads"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.OnnxRuntime(**options)


def test_commands(command):
    assert "region_0 on onnxruntime" in command("show DIGITS --engine onnxruntime")[1]
    assert command("run DIGITS --random --engine onnxruntime")[0] == 0
    assert command("blame DIGITS --random --engine onnxruntime")[0] == 0
    assert (
        "custom_engine.engine" in command("opt DIGITS --passes partition{engines=[onnxruntime]}")[1]
    )


def test_a_transposed_matrix_times_a_vector():
    def network(b, x):
        return b.tanh(b.matmul(b.exp(x), b.parameter("w", noise(9)), transpose_x=True) / 9)

    program, feeds = program_of(network, x=[None, None]), {"x": noise(9, 17)}
    run = assert_matches_reference(program, feeds, opt=0, engines=["onnxruntime"])
    assert list(run.stats.ops_by_place) == ["onnxruntime"]


def test_an_op_whose_vector_of_results_nothing_reads():
    def network(b, x):
        b.shadow_feed_tensors([x, b.exp(x)])
        return b.tanh(x) * 2

    program = program_of(network, x=[4])
    assert_matches_reference(program, {"x": noise(4)}, opt=0, engines=["onnxruntime"])
