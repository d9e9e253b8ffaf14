"""Quantised models run on integer kernels, whose sums are exact with any instructions."""

import numpy as np
import pytest
from onnx import numpy_helper

import pirlite as pl
from pirlite.codegen.llvm.schedules import quantized
from pirlite.codegen.llvm.schedules.dot_products import DotInstruction, dot_for_bytes
from pirlite.dialects.quantized import QuantizedConv2d, QuantizedMatmul
from pirlite.runtime import target
from tests.codegen.support import NHWC
from tests.formats.onnx_import.support import assert_like_onnx_runtime, parsed
from tests.support import assert_matches_reference, noise, outline, program_of

AVX2 = target.Target("x86_64-unknown-linux-gnu", "generic", "+avx,+avx2")


def levels(*shape, most=127):
    return np.clip(noise(*shape) * most, -most - 1, most).astype("int8")


def check_products(most=127, outputs=37):
    """Most levels are at an end of their range, where a sum in 16 bits would saturate."""

    def products(b, x):
        scale, bias = np.array(2**-7, "float32"), np.arange(outputs, dtype="int32") * 9999
        matrix, filter = levels(13, outputs, most=most), levels(outputs, 13, 3, 2, most=most)
        window = {"strides": [1, 2], "paddings": [1, 2], **NHWC}
        return (
            b.op(QuantizedMatmul, x, matrix, scale, np.array(7, "uint8"), bias, "int32"),
            b.relu(b.op(QuantizedMatmul, x, matrix, scale, np.array(0, "int8"), keeps_nan=True)),
            b.op(QuantizedConv2d, x, filter, scale, np.array(-90, "int8"), bias, **window),
        )

    program = program_of(products, x=[None, None, None, 13])
    run = pl.compile(program, threads=3)
    for shape in ((1, 1, 1), (2, 9, 31), (0, 3, 3)):
        x = noise(*shape, 13) * 3
        x.flat[5::97], x.flat[7::89], x.flat[3::11] = np.nan, np.inf, 2.5 * 2**-7
        assert_matches_reference(program, {"x": x}, run=run, tolerance=0)
    assert not run.stats.fallback_ops


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize(("most", "outputs"), [(127, 37), (63, 37), (127, 125)])
def test_sums_are_exact(most, outputs):
    check_products(most, outputs)


@pytest.mark.parametrize("dot", DotInstruction)
def test_each_instruction_is_exact_in_its_portable_spelling(dot, monkeypatch):
    baseline = target.Target(target.host().triple, "generic", "")
    monkeypatch.setattr(target, "host", lambda: baseline)
    monkeypatch.setattr(quantized, "dot_for_bytes", lambda *_: dot)
    check_products()


@pytest.mark.parametrize(
    ("pair", "dot"),
    [
        ([64, 64], DotInstruction.UINT8_IN_PAIRS),
        ([127, -128], DotInstruction.UINT8_IN_PAIRS),
        ([65, 64], DotInstruction.INT16),
        ([-128, -1], DotInstruction.INT16),
        ([200, -200], DotInstruction.INT16),
    ],
)
def test_avx2_adds_in_16_bits_only_what_cannot_saturate(pair, dot):
    assert dot_for_bytes(AVX2, np.array(pair, "int16")[:, None]) is dot


GRAPHS = {
    "dynamic": """(float[N, 6, H, 6] x) => (y) {
        q, step, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, matrix, zero)
        floats = Cast<to = 1>(sums)
        both = Mul(step, steps)
        y = Mul(floats, both)
    }""",
    "operators": """(float[N, 6, H, 6] x) => (y) {
        q = QuantizeLinear(x, step, zero)
        image = QLinearConv<pads = [1, 1, 1, 1]>(
            q, step, zero, filter, steps, zeros, wide, zero, bias)
        product = QLinearMatMul(image, wide, zero, matrix, steps, zeros, wide, zero)
        y = DequantizeLinear(product, wide, zero)
    }""",
    "pairs": """(float[N, 6, H, 6] x) => (y) {
        q = QuantizeLinear(x, step, zero)
        floats = DequantizeLinear(q, step, zero)
        weights = DequantizeLinear(matrix, steps, zeros)
        product = MatMul(floats, weights)
        y = Relu(product)
    }""",
}


@pytest.mark.parametrize("form", GRAPHS)
def test_each_form_of_onnx_runs_on_integer_kernels(form):
    model = parsed("graph " + GRAPHS[form].replace("(y)", "(float[N, C, H, 5] y)"))
    constants = {
        "matrix": levels(6, 5, most=63),  # with more, ONNX Runtime saturates on AVX2
        "filter": levels(5, 6, 3, 3, most=63),
        "steps": np.float32([1, 2, 3, 4, 5]) / 512,
        "zeros": np.zeros(5, "int8"),
        "bias": np.int32([5, -900, 0, 70, 3000]),
        "wide": np.float32(0.125),
    }
    if form != "dynamic":
        constants |= {"step": np.float32(1 / 32), "zero": np.uint8(131)}
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    all_feeds = [{"x": noise(2, 6, height, 6)} for height in (1, 9)]
    run = assert_like_onnx_runtime(model, *all_feeds, opt=2, tolerance=1e-6)
    anchors = {name.partition("+")[0] for name in outline(run.kernels)}
    assert "quantized_matmul" in anchors
    assert not anchors & {"matmul", "conv2d"}
    assert not run.stats.fallback_ops
