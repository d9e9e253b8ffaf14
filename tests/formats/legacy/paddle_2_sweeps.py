"""Ops of Paddle 2 that the oracle's calls do not reach. `op` adds one, with those output slots."""

import numpy as np

from tests.oracle.sweeps import BOTH, floats, ints, sweep, t

X, SCALE, ZERO = [t(2, 3, 4)], [floats([2.5])], [floats([0])]
LINEAR = "X=x, Scale=s, ZeroPoint=z, quant_axis=a, bit_length=n, round_type=r"
for name in ["quantize_linear", "dequantize_linear"]:
    scales = [(floats([2.5]), -1), (floats([1, 2, 3]), 1)]
    sweep(f"op('{name}', 'Y', {LINEAR})", x=X, s_a=scales, z=ZERO, n=[8, 4], r=[0, 1])
for name in ["fake_quantize_abs_max", "fake_quantize_dequantize_abs_max"]:
    sweep(f"op('{name}', 'Out OutScale', X=x, bit_length=n)", x=X, n=[8, 4])
BY_CHANNEL = "fake_channel_wise_quantize_dequantize_abs_max"
sweep(f"op('{BY_CHANNEL}', 'Out OutScale', X=x, quant_axis=a)", x=X, a=[0, 1])
for name in ["range", "moving_average", "dequantize_moving_average"]:
    call = f"op('fake_quantize_{name}_abs_max', 'Out OutScale', X=x, InScale=s, is_test=True)[0]"
    sweep(call, x=X, s=SCALE)
sweep("op('moving_average_abs_max_scale', 'Out OutScale', X=x, is_test=True)[0]", x=X)
sweep("op('fake_dequantize_max_abs', 'Out', X=x, Scale=s, max_range=127.0)", x=X, s=SCALE)
sweep("op('fake_channel_wise_dequantize_max_abs', 'Out', X=x, Scales=[s])", x=X, s=[floats([1, 2])])

BOXES = [np.sort(t(2, 9, 2, 2, low=0), 2).reshape(2, 9, 4)]
LIMITS = "BBoxes=b, Scores=s, score_threshold=least, nms_top_k=5, keep_top_k=4"
for call in [
    "op('multiclass_nms2', 'Out Index', {})",
    "op('multiclass_nms3', 'Out Index NmsRoisNum', {})",
]:
    sweep(call.format(LIMITS), b=BOXES, s=[t(2, 3, 9)], least=[0.0])
sweep(
    "op('psroi_pool', 'Out', X=x, ROIs=b, RoisNum=n, output_channels=2, pooled_height=2)",
    x=[t(1, 4, 6, 6)],
    b=[floats([[0, 1, 4, 5]])],
    n=[ints([1], "int32")],
)
sweep("op('grid_sampler', 'Output', X=x, Grid=g / 2)", x=[t(2, 3, 4, 5)], g=[t(2, 3, 3, 2)])
sweep("op('linear_interp_v2', 'Out', X=x, out_w=7, interp_method='linear')", x=X)
sweep("op('bicubic_interp', 'Out', X=x, scale=1.5, interp_method='bicubic')", x=[t(1, 2, 3, 5)])
sweep("F.interpolate(x, None, 1.5, 'trilinear', data_format='NCDHW')", x=[t(1, 2, 3, 3, 4)])
sweep("op('spectral_norm', 'Out', Weight=w, U=u, V=v)", w=[t(3, 4)], u=[t(3)], v=[t(4)])
sweep("paddle.linalg.norm(x, 'fro', [0, 1], keep)", x=X, keep=BOTH)
sweep("paddle.histogram(x, 5, -2, 2)", x=X)
sweep("paddle.repeat_interleave(x, n, 1)", x=X, n=[2, ints([1, 0, 3])])
sweep("paddle.take_along_axis(x, i, 1)", x=[t(2, 3)], i=[ints([[2], [0]])])
sweep("x.detach() + paddle.empty([4]).shape[0]", x=X)
sweep("op('transpose', 'Out', X=op('reshape', 'Out', X=x, shape=[0, -1]), axis=[1, 0])", x=X)
sweep(
    "[paddle.shape(y) for y in (paddle.rand(s), paddle.randn(s), paddle.randint(0, 3, s))]",
    s=[ints([2, 3])],
)
sweep("paddle.bernoulli(x * 0 + 1), paddle.sort(paddle.randperm(4))", x=X)
