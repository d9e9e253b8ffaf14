"""Single nodes beside ONNX Runtime, in ways that ONNX's own tests lack.

Those have fixed sizes, the newest opsets, and computed arguments. Real exports have the opposite.
"""

import itertools
import os

import numpy as np
import pytest

import pirlite as pl
from tests.formats.onnx_import.support import Fed, assert_like_onnx_runtime, model_of_node
from tests.support import noise, outline

OPT = int(os.environ.get("PIRLITE_ONNX_OPT", "1"))
END = 2**63 - 1


def fed(*shape, open_axes=None):
    return Fed(noise(*shape), open_axes)


def floats(*numbers):
    return np.array(numbers, "float32")


def integers(*shape, dtype, most=120):
    return (np.abs(noise(*shape)) * 977 % most).astype(dtype)


def check(kind, *operands, tolerance=1e-5, **settings):
    for is_open in (False, True):
        model, feeds = model_of_node(kind, operands, is_open=is_open, **settings)
        try:
            run = assert_like_onnx_runtime(model, feeds, opt=OPT, tolerance=tolerance)
        except Exception as error:
            error.add_note(f"{kind} {settings}, {is_open=}")
            raise
    return run


def test_integer_arithmetic():
    x, y = Fed([[-7], [7], [0], [-6], [2**62 + 1]]), Fed([2, -2, 3, -7])
    check("Div", x, y)
    check("Mod", x, y)
    check("Mod", Fed([[-7], [7], [0], [-6]]), y, fmod=1)
    check("Mod", Fed(floats(-7.5, 7.5, -0.0, 3)), floats(2, -2, 3, np.inf), fmod=1)
    check("Pow", Fed(np.int32([2, -3, 5])), floats(3, 2, 0.5))


def test_older_opsets():
    x = fed(2, 3, 4)
    check("Softmax", x, opset=11)
    check("LogSoftmax", x, axis=0, opset=7)
    check("Hardmax", x, opset=11)
    check("Clip", x, min=-0.5, opset=7)
    check("Slice", x, starts=[1, -3], ends=[9, -1], axes=[0, 2], opset=9)
    check("Pad", x, pads=[0, 1, 2, 1, 0, -1], value=3.0, opset=9)
    check("Split", x, outputs=2, split=[1, 2], axis=1, opset=11)
    check("Unsqueeze", x, axes=[4, 0], opset=11)
    check("Squeeze", fed(1, 3, 1), axes=[-1], opset=11)
    check("ReduceL2", x, axes=[0, 2], keepdims=0, opset=11)
    check("ReduceSum", Fed(np.int32([[1, 2]])), opset=11)
    check("TopK", x, outputs=2, k=2, opset=9)
    check("Upsample", fed(1, 2, 3, 4), scales=[1.0, 1.0, 2.0, 1.5], opset=7)
    check("Upsample", fed(1, 2, 3, 4), floats(1, 1, 2, 3), mode="linear", opset=9)
    check("Resize", fed(1, 2, 7, 4), floats(1, 1, 0.6, 2), opset=10)
    check("Dropout", x, ratio=0.5, opset=7)
    check("Gemm", fed(3, 4), noise(5, 4), noise(5), transB=1, alpha=2.0, opset=7)
    check("GroupNormalization", fed(2, 4, 3), noise(4), noise(4), num_groups=2, opset=21)


def test_moving_elements():
    x = fed(2, 3, 4)
    for start, end, step in ((-1, -END, -1), (-9, -END, -1), (END, 0, -2), (-9, 9, 2), (3, 1, 1)):
        check("Slice", x, [start], [end], [2], [step])
    for axis in range(-3, 4):
        check("Flatten", x, axis=axis)
    for mode in ("constant", "reflect", "edge", "wrap"):
        check("Pad", x, [0, 2, 1, 0, 1, 2], mode=mode)
    check("Pad", x, [0, 1, -1, 0, -1, 2], mode="reflect")
    check("Expand", fed(3, 1), [2, 1, 4])
    check("Expand", fed(3, 1), Fed([2, 1, 4], ()))
    check("Split", fed(2, 7), outputs=3, num_outputs=3, axis=1)
    check("Gather", x, [[0, -1], [2, 1]], axis=1)
    check("GatherND", x, [[[1]], [[-1]]], batch_dims=1)
    check("ScatterND", x, [[1, 2], [1, 2]], noise(2, 4), reduction="max")
    check("Trilu", x, np.array(-1), upper=0)
    check("OneHot", Fed([[0, -1, 5]]), np.array(3), floats(2, 7), axis=1)
    check("DepthToSpace", fed(2, 8, 2, 3), blocksize=2)
    check("SpaceToDepth", fed(2, 2, 4, 6), blocksize=2)
    check("Concat", x, np.zeros((2, 0, 4), "float32"), axis=1)


def test_a_backward_slice_to_the_largest_integer_runs_to_the_start():
    for end in ([END], [2**31 - 1], Fed([END], ()), Fed([1], ())):
        for step in ([-1], Fed([-2], ()), Fed([2], ())):
            check("Slice", fed(5, 2), [3], end, [0], step)


def test_an_empty_axis_leaves_the_other_sizes_alone():
    check("Reshape", fed(2, 0, 3), Fed([0, 0, 3], ()), allowzero=1)
    check("Softmax", fed(2, 3, 0), opset=11)
    check("InstanceNormalization", fed(2, 3, 2, 0), noise(3), noise(3))
    check("DepthToSpace", fed(2, 4, 0, 2), blocksize=2)
    check("SpaceToDepth", fed(2, 4, 2, 0), blocksize=2)


def test_a_batch_norm_that_is_not_spatial():
    for shape in ((3, 4), (3,)):
        numbers = [np.abs(noise(*shape)) + shift for shift in range(4)]
        check("BatchNormalization", fed(2, *shape), *numbers, spatial=0, opset=7)


def test_a_threshold_drops_nan():
    check("ThresholdedRelu", Fed(floats(np.nan, 0.5, 2)), alpha=0.5)


WINDOWS = [
    {},
    {"strides": 2, "pads": (1, 1)},
    {"strides": 2, "pads": (0, 2)},
    {"dilations": 2, "pads": (2, 1)},
    {"strides": 2, "auto_pad": "SAME_UPPER"},
    {"strides": 3, "auto_pad": "SAME_LOWER"},
    {"strides": 2, "auto_pad": "VALID"},
]


def per_axis(settings, rank):
    spread = {
        name: [value] * rank for name, value in settings.items() if name in ("strides", "dilations")
    }
    pads = {"pads": np.repeat(settings["pads"], rank).tolist()} if "pads" in settings else {}
    return settings | spread | pads


@pytest.mark.parametrize("sizes", [(9,), (7, 8), (5, 6, 5)], ids=len)
def test_convolutions(sizes):
    rank = len(sizes)
    x, w = fed(2, 4, *sizes), noise(4, 2, *[3] * rank)
    for settings in (per_axis(each, rank) for each in WINDOWS):
        check("Conv", x, w, noise(4), group=2, **settings)
        check("ConvTranspose", x, w, noise(4), group=2, **settings)
    twice = {"strides": [2] * rank}
    check("ConvTranspose", x, w, output_padding=[1] * rank, pads=[1] * 2 * rank, **twice)
    for more in (0, 1, 2):
        check("ConvTranspose", x, w, output_shape=[2 * size + more for size in sizes], **twice)


@pytest.mark.parametrize("sizes", [(9,), (7, 8), (5, 6, 5)], ids=len)
def test_pools(sizes):
    x, rank = fed(1, 2, *sizes), len(sizes)
    for each, ceil_mode in itertools.product(WINDOWS, (0, 1)[: 1 + (rank < 3)]):
        if ceil_mode and "pads" not in each:
            continue
        settings = per_axis(each, rank) | {"kernel_shape": [3] * rank, "ceil_mode": ceil_mode}
        check("MaxPool", x, opset=22, **settings)
        check("AveragePool", x, opset=22, **settings)
        if "dilations" not in each:
            check("AveragePool", x, opset=22, count_include_pad=1, **settings)
    for order in (0, 1):
        check("MaxPool", x, outputs=2, kernel_shape=[2] * rank, storage_order=order)
    check("LpPool", x, kernel_shape=[2] * rank, p=3)
    check("GlobalAveragePool", x)
    check("GlobalMaxPool", x)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizes(mode):
    x, transforms = (
        fed(1, 2, 5, 6),
        ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"],
    )
    targets = [(floats(1, 1, 2, 3),), (floats(1, 1, 0.6, 1.7),), (None, [1, 2, 1, 13])]
    for transform, target in itertools.product(transforms, targets):
        rounding = "floor" if transform == "asymmetric" else "round_prefer_floor"
        settings = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        check("Resize", x, None, *target, mode=mode, **settings)
    check("Resize", fed(2, 3, 7), None, floats(1, 1, 2), mode=mode.replace("cubic", "linear"))
    shifted = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    check("Resize", x, floats(), floats(1, 1, 2, 1), mode=mode, **shifted, opset=11)


def test_common_layers_are_single_core_ops():
    x, twice = fed(1, 4, 6, 6), floats(1, 1, 2, 2)
    for left, kind, operands, settings in (
        ("nearest_interp", "Resize", (None, twice), {}),
        ("bilinear_interp", "Resize", (None, twice), {"mode": "linear"}),
        ("pool2d", "MaxPool", (), {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
        ("conv2d", "Conv", (noise(4, 4, 3, 3),), {"auto_pad": "SAME_UPPER"}),
        ("clip", "Clip", (np.float32(0), np.float32(6)), {}),
    ):
        model, _ = model_of_node(kind, [x, *operands], is_open=True, **settings)
        assert outline(pl.load(model)) == [left]


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(kind, gates):
    x, states = fed(5, 2, 3), [fed(2, 2, 4)] * (1 + (kind == "LSTM"))
    weights = noise(2, gates * 4, 3), noise(2, gates * 4, 4), noise(2, gates * 8)
    usual = {"hidden_size": 4, "direction": "bidirectional", "outputs": 1 + len(states)}
    check(kind, x, *weights, Fed(np.int32([5, 2])), *states, **usual)
    check(kind, x, *weights, Fed(np.int32([0, 3])), *states, **usual)
    check(kind, x, *weights[:2], clip=0.7, **usual)
    plain = usual | ({"linear_before_reset": 1} if kind == "GRU" else {})
    check(kind, x, *weights, Fed(np.int32([0, 3])), *states, **plain)
    check(kind, x, *(each[:1] for each in weights[:2]), **plain | {"direction": "forward"})
    for given, op in ((weights, "rnn"), ([Fed(each) for each in weights], "while")):
        run = pl.compile(pl.load(model_of_node(kind, [x, *given], **plain)[0]))
        assert op in outline(run.kernels)
    if kind == "GRU":
        names = ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"]
        numbers = {"activation_alpha": [0.3, 0.1, 2.0], "activation_beta": [0.4, 0.5]}
        check(kind, x, *weights, linear_before_reset=1, activations=names, **numbers, **usual)
    if kind == "LSTM":
        check(kind, x, *weights, None, *states, noise(2, 12), input_forget=1, **usual)


def test_quantised_ops():
    x, w = Fed(integers(2, 5, 6, dtype="uint8", most=256)), integers(6, 4, dtype="int8") - 60
    scale, zero, zeros = np.float32(0.05), np.uint8(131), np.int8([1, -2, 0, 3])
    check("MatMulInteger", x, w, zero, zeros)
    check("QLinearMatMul", x, scale, zero, w, floats(1, 2, 3, 4) / 64, zeros, scale * 9, zero)
    check("DynamicQuantizeLinear", fed(3, 9), outputs=3)
    check("DynamicQuantizeLinear", Fed(floats(0, 0)), outputs=3)
    check("QuantizeLinear", fed(2, 4), floats(1, 2, 3, 4) / 200, zeros)
    check("DequantizeLinear", Fed(w), floats(1, 2, 3, 4), zeros)
    image, filters = Fed(x.array[None]), integers(4, 2, 3, 3, dtype="uint8")
    check("ConvInteger", image, filters, zero, np.uint8(9), pads=[1] * 4)
    numbers = (
        floats(1, 2, 3, 4) / 512,
        np.uint8([9] * 4),
        scale * 9,
        zero,
        np.int32([5, -900, 0, 70]),
    )
    check("QLinearConv", image, scale, zero, filters, *numbers, pads=[1] * 4)


def test_signals_and_boxes():
    check("STFT", fed(2, 40, 1), np.array(4), noise(10), opset=17, tolerance=1e-4)
    check("DFT", fed(2, 6, 2), np.array(8), inverse=1, opset=17, tolerance=1e-4)
    boxes = np.abs(noise(3, 4)) + floats(0, 0, 3, 3)
    check("RoiAlign", fed(2, 3, 8, 8), Fed(boxes), Fed([1, 0, 1]), output_height=2)
    check("NonMaxSuppression", fed(2, 30, 4), fed(2, 3, 30), [9], floats(0.2), floats(-0.5))


def test_16_bit_floats_are_computed_in_float32():
    x, w = Fed(noise(1, 3, 6, 6, dtype="float16")), noise(4, 3, 3, 3, dtype="float16")
    model, feeds = model_of_node("Conv", [x, w])
    assert [x.dtype for x in pl.optimize(pl.load(model)).weights.values()] == ["float16"]
    assert assert_like_onnx_runtime(model, feeds, opt=2).stats.fallback_ops == []


def test_microsofts_small_ops():
    x, vectors = fed(2, 3, 8), [noise(8) for _ in range(3)]
    check("com.microsoft.BiasGelu", x, vectors[0])
    check("com.microsoft.FastGelu", x, vectors[0])
    check("com.microsoft.Gelu", x)
    check("com.microsoft.QuickGelu", x)
    check("com.microsoft.FusedMatMul", x, fed(2, 5, 8), alpha=0.5, transB=1)
    check(
        "com.microsoft.FusedMatMul",
        fed(8, 2, 3),
        fed(8, 2, 5),
        transA=1,
        transBatchA=1,
        transBatchB=1,
    )
    check(
        "com.microsoft.SkipLayerNormalization",
        x,
        fed(2, 3, 8),
        *vectors,
        outputs=["y", "", "", "z"],
    )
    check("com.microsoft.SkipSimplifiedLayerNormalization", x, fed(2, 3, 8), *vectors[:2])
    check("SimplifiedLayerNormalization", x, vectors[0], opset=14)
    check("LayerNormalization", x, *vectors[:2], opset=14)
    ids, mask = (Fed(np.int32(rows)) for rows in ([[1, 4, 0], [2, 2, 3]], [[1, 1, 0], [1, 0, 0]]))
    tables = noise(5, 8), noise(4, 8), noise(2, 8)
    check(
        "com.microsoft.EmbedLayerNormalization", ids, mask, *tables, *vectors[:2], mask, outputs=2
    )
    w = integers(8, 4, dtype="int8") - 60
    check("com.microsoft.DynamicQuantizeMatMul", x, w, floats(0.1), np.int8([2]), noise(4))


@pytest.mark.parametrize("bits", [4, 8])
def test_mat_mul_n_bits(bits):
    packed, scales = integers(5, 3, 2 * bits, dtype="uint8", most=256), noise(5, 3)
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    zeros = integers(5, (3 * bits + 7) // 8, dtype="uint8", most=256)
    check("com.microsoft.MatMulNBits", fed(2, 40), packed, scales, **sizes)
    check("com.microsoft.MatMulNBits", fed(2, 40), packed, scales, zeros, None, noise(5), **sizes)


MASKS = [
    None,
    Fed(np.int32([3, 2])),
    Fed(np.int32([3, 2, 1, 0])),
    Fed(np.int32([[1, 1, 0], [0, 1, 1]])),
    Fed(np.int32([np.tri(3), np.ones((3, 3))])),
]


def test_microsofts_attention():
    kind, x, w, bias = "com.microsoft.Attention", fed(2, 3, 8), noise(8, 24), noise(24)
    for mask in MASKS:
        check(kind, x, w, bias, mask, num_heads=2)
    check(kind, x, w, bias, None, None, fed(1, 2, 3, 3), num_heads=2, scale=0.1)
    check(kind, x, w, bias, MASKS[3], num_heads=2, unidirectional=1, mask_filter_value=-3.0)
    check(kind, x, w, bias, None, fed(2, 2, 2, 4, 4), outputs=2, num_heads=2, unidirectional=1)
    check(kind, x, w, bias, num_heads=2, qkv_hidden_sizes=[4, 4, 16])


def test_microsofts_multi_head_attention():
    kind, (q, k, v) = "com.microsoft.MultiHeadAttention", (fed(2, 3, 8) for _ in range(3))
    for mask in (MASKS[0], MASKS[1], MASKS[3]):
        check(kind, q, k, v, noise(24), mask, num_heads=2)
    check(kind, q, fed(2, 2, 5, 4), fed(2, 2, 5, 4), noise(24), num_heads=2)
    past = fed(2, 2, 4, 4), fed(2, 2, 4, 4)
    check(
        kind, q, k, v, None, None, fed(1, 2, 3, 7), *past, outputs=3, num_heads=2, unidirectional=1
    )
