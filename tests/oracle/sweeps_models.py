"""Sweeps of the ops of detectors, of quantised models and of the rarer layers."""

import numpy as np

from tests.oracle.sweeps import BOTH, BOXES, EDGES, distinct, floats, ints, sweep, t


def boxes(*shape, spread=6.0, low=0.5):
    corners = t(*shape, 2, low=0, high=spread)
    return np.concatenate([corners, corners + t(*shape, 2, low=low, high=5)], -1)


def stars(*shape, corners):
    """Polygons that do not cross themselves, most of them not convex, and half of them mirrored."""
    turns = (np.arange(corners) + t(*shape, corners, low=0, high=0.9)) * (2 * np.pi / corners)
    turns = turns * np.sign(t(*shape, 1))
    rays = np.stack([np.cos(turns), np.sin(turns)], -1) * t(*shape, corners, 1, low=1, high=4)
    return (rays + t(*shape, 1, 2)).reshape(*shape, -1).astype("float32")


# Detection.

sweep(
    "paddle.vision.ops.yolo_box(x, n, [10, 13, 40, 30], 3, least, 16, clip, None, s, aware, 0.4)",
    x_aware=[(t(2, 16, 3, 4), False), (t(2, 18, 4, 2), True)],
    n=[ints([[90, 120], [64, 70]], "int32")],
    least=[0.0, 0.4],
    clip=BOTH,
    s=[1.0, 1.2],
)
sweep(
    "paddle.vision.ops.prior_box(x, y, low, high, ratios, [1, 2, 3, 4], flip, clip, step, 0.25, o)",
    x=[t(1, 2, 3, 4)],
    y=[t(1, 3, 20, 30)],
    low_high=[([4.0], None), ([4.0, 8.0], [9.0, 25.0])],
    ratios=[[1.0], [2.0, 0.5, 1.0, 3.0]],
    flip=BOTH,
    clip=BOTH,
    step=[[0.0, 0.0], [4.0, 6.0], [4.0, 0.0]],
    o=BOTH,
)
sweep(
    "paddle.vision.ops.box_coder(priors, var, x, f'{way}_center_size', unit, axis)",
    priors=[boxes(3)],
    var=[t(3, 4, low=0.1, high=0.5)],
    x_way_axis=[(boxes(5, low=-3), "encode", 0)],
    unit=BOTH,
)
sweep(
    "paddle._C_ops.box_coder(priors, var, x, 'decode_center_size', unit, axis, [])",
    priors=[boxes(3)],
    var=[t(3, 4, low=0.1, high=0.5), None],
    x_axis=[(t(2, 3, 4), 0), (t(3, 2, 4), 1)],
    unit=BOTH,
)
sweep(  # in float64, Paddle misreads the list
    "paddle.vision.ops.box_coder(p.cast('float32'), [0.1, 0.2, 0.3, 0.4], x.cast('float32'), way)",
    p=[boxes(3)],
    x_way=[(t(2, 3, 4), "decode_center_size"), (boxes(2), "encode_center_size")],
)
sweep(
    "paddle.vision.ops.matrix_nms(x, y, least, post, top, keep, bell, 1.5, skip, unit, True)",
    x_y=[(boxes(2, 90, low=-0.5), t(2, 3, 90)), (boxes(1, 4).repeat(3, 1), t(1, 2, 12))],
    least_post=[(0.0, 0.0), (-2.0, 0.7), (9.0, 0.0)],
    top=[-1, 9],
    keep=[-1, 2, 7],
    bell=BOTH,
    skip=[-1, 1],
    unit=BOTH,
)
sweep(
    "paddle.vision.ops.nms(x, overlap, y)",
    x_y=[(boxes(200, low=-1), None), (boxes(30).round(), t(30))],
    overlap=[0.0, 0.3, 1.0],
)
sweep(
    "paddle._C_ops.multiclass_nms3(x, y, None, 0.0, top, keep, overlap, False, eta, -1)",
    x_y=[
        (boxes(2, 400, spread=12, low=-0.5), t(2, 3, 400).round(1)),
        (stars(2, 90, corners=4), t(2, 2, 90)),
        (stars(1, 30, corners=8), t(1, 2, 30)),
        (stars(1, 20, corners=16), t(1, 2, 20)),
        (t(1, 60, 8), t(1, 2, 60)),
    ],
    top=[-1, 100],
    keep=[-1, 12],
    overlap_eta=[(0.1, 1.0), (0.3, 1.0), (0.9, 0.9)],
)
sweep(
    "paddle.vision.ops.generate_proposals(x, d, size, a, v, pre, post, overlap, s, eta, p, True)",
    x_d=[(distinct(2, 3, 5, 6), t(2, 12, 5, 6, low=-3, high=6))],
    size=[floats([[20, 24], [16, 12]])],
    a_v=[(boxes(5, 6, 3, spread=20), t(5, 6, 3, 4, low=0.1, high=1))],
    pre_overlap_eta=[(-1, 0.5, 1.0), (40, 0.3, 1.0), (900, 0.9, 0.9), (0, 0.0, 1.0)],
    post=[0, 6],
    s=[0.1, 3.0, 99.0],
    p=BOTH,
)
sweep(
    "paddle.vision.ops.distribute_fpn_proposals(x, 2, most, 4, scale, pixel, n)",
    x=[boxes(20, low=-0.5) * 4, boxes(20).round()],
    most=[3, 5],
    scale=[2, 12],
    pixel=BOTH,
    n=[ints([20], "int32"), ints([12, 3, 5], "int32")],
)
for name in ("roi_pool", "psroi_pool"):
    sweep(
        f"paddle.vision.ops.{name}(x, boxes, n, size, scale)",
        x=[t(2, 18, 7, 8)],
        boxes=[BOXES, t(5, 4, low=-4, high=14)],
        n=[ints([2, 3], "int32"), ints([0, 5], "int32")],
        size=[1, 3, (2, 3)],
        scale=[1.0, 0.6],
    )
sweep(
    "paddle.vision.ops.deform_conv2d(x, offset, w, None, s, p, d, parts, groups, mask)",
    x=[t(2, 4, 5, 6)],
    offset_mask_s_p_d_parts=[
        (t(2, 12, 4, 4), None, 1, 0, 1, 1),
        (t(2, 24, 3, 4, low=-9, high=9), t(2, 12, 3, 4), [2, 1], [1, 0], 1, 2),
        (t(2, 48, 5, 2).round(), t(2, 24, 5, 2), [1, 2], [1, 1], 2, 4),
    ],
    w_groups=[(t(3, 4, 2, 3), 1), (t(6, 2, 2, 3), 2), (t(4, 1, 2, 3), 4)],
)

# Quantising.

LEVELS = [t(3, 3, 4), np.arange(-18, 18, dtype="float32").reshape(3, 3, 4) / 2]
"""The second has ties, and with a scale of 7 and 4 bits they stay ties."""
ONE_SCALE = [floats([2.5]), floats([7]), floats([0])]
SCALES = [*((scale, -1) for scale in ONE_SCALE), *((floats([2, 7, 0]), axis) for axis in (0, 1))]
sweep(
    "paddle._C_ops.quantize_linear(x, s, s + 3, s, s, axis, 8, -99, most, way, True, only)[0]",
    x=LEVELS,
    s_axis=SCALES,
    most_only=[(127, False), (7, False), (127, True)],
    way=[0, 1],
)
for call in (
    "fake_quantize_range_abs_max_(x, s, None, 9, bits, True, way)[:2]",
    "fake_quantize_moving_average_abs_max_(x, s, None, None, 0.9, bits, True, way)[:2]",
    "fake_quantize_dequantize_moving_average_abs_max_(x, s, -s, -s, 0.9, bits, True, way)[:2]",
):
    sweep(f"paddle._C_ops.{call}", x=LEVELS, s=ONE_SCALE, bits=[8, 4], way=[0, 1])
for call in (
    "fake_quantize_abs_max(x, bits, way)",
    "fake_quantize_dequantize_abs_max(x, bits, way)",
    "fake_channel_wise_quantize_dequantize_abs_max(x, bits, way, axis)",
):
    sweep(
        f"paddle._C_ops.{call}",
        x=[LEVELS[0], LEVELS[1].clip(-7, 7), t(2, 3) * 0, t(5)],
        bits=[8, 4],
        way=[0, 1],
        axis=[0, 1] if "axis" in call else [None],
    )
sweep("paddle._C_ops.moving_average_abs_max_scale(x, s, s, 0.9, True)[0]", x=[t(3)], s=[t(1)])
sweep("paddle._C_ops.fake_dequantize_max_abs(x, s, 7.5)", x=LEVELS[:1], s=ONE_SCALE[:1])
sweep(
    "paddle._C_ops.fake_channel_wise_dequantize_max_abs(x, [s, one][:n], [8, 4], axis, columns)",
    x=[t(3, 3, 3)],
    s=[t(3)],
    one=ONE_SCALE[:1],
    n_axis_columns=[(1, 0, 1), (1, 1, 2), (2, 0, 1), (2, 0, 2)],
)

# Layers.

sweep(
    "F.affine_grid(x, shape, corners)",
    x_shape=[
        (t(2, 2, 3), [2, 1, 3, 4]),
        (t(2, 2, 3), ints([2, 3, 5, 2], "int32")),
        (t(2, 3, 4), [2, 1, 2, 3, 4]),
    ],
    corners=BOTH,
)
sweep(
    "F.interpolate(x, size, scale, mode, corners, data_format=layout, antialias=True)",
    x=[t(2, 3, 11, 9)],
    size_scale=[
        *((size, None) for size in ([4, 3], [1, 1], [13, 20], [2, 9], ints([5, 12], "int32"))),
        *((None, scale) for scale in (0.5, [0.7, 1.6], 1.02)),
    ],
    mode=["bilinear", "bicubic"],
    corners=BOTH,
    layout=["NCHW", "NHWC"],
)
sweep(
    "F.fold(F.unfold(x, k, s, p, d) + 1, [6, 7], k, s, p, d)",
    x=[t(2, 2, 6, 7)],
    k=[1, [2, 3]],
    s=[1, [2, 3]],
    p=[0, [1, 2], [3, 0, 1, 2]],
    d=[1, 2],
)
for rank, x in ((1, t(2, 2, 8)), (2, t(2, 2, 6, 7)), (3, t(2, 2, 4, 5, 6))):
    sweep(
        f"F.max_unpool{rank}d(*F.max_pool{rank}d(x, k, s, p, return_mask=True), k, s, p, "
        "output_size=size)",
        x=[x],
        k_s_p=[(2, 2, 0), (3, 1, 1)],
        size=[None, list(x.shape[2:])],
    )
sweep(
    "F.temporal_shift(x, frames, ratio, data_format=layout)",
    x=[t(6, 10, 2, 7)],
    frames=[1, 3, 6],
    ratio=[0.05, 0.1, 0.25, 0.35, 0.5],
    layout=["NCHW", "NHWC"],
)
sweep("F.maxout(x, groups, axis)", x=[t(2, 6, 2, 12)], groups=[2, 3, 6], axis=[1, 3, -1])
sweep(
    "F.lp_pool2d(x.cast('float32'), norm, k, s, p, ceil, layout)",
    x_norm=[
        (t(2, 5, 6, 7), 2),
        (t(2, 5, 6, 7), 1),
        (t(2, 5, 6, 7, low=0), 2.5),
        (t(2, 5, 6, 7), 3),
    ],
    k_s_p=[(2, None, 0), (3, 2, 1), ([2, 3], [3, 2], "SAME"), (2, 3, [0, 1, 1, 0])],
    ceil=BOTH,
    layout=["NCHW", "NHWC"],
)
sweep("F.lp_pool1d(x.cast('float32'), norm, 3, 2, 1)", x=[t(2, 3, 9)], norm=[2, -2, np.inf])
sweep("F.rrelu(x, 0.1, 0.35, training=False)", x=[t(2, 7), *EDGES])
sweep("paddle.stanh(x, 0.3, 2.5)", x=[t(2, 7), *EDGES])
sweep("F.swiglu(x, y)", x_y=[(t(2, 3, 8), None), (t(2, 3), t(2, 3)), (t(6), None)])
sweep("F.bilinear(x, y, w, c)", x=[t(2, 3)], y=[t(2, 4)], w=[t(5, 3, 4)], c=[None, t(1, 5)])
sweep(
    "paddle._C_ops.spectral_norm(w, u, v, dim, turns, 1e-3)",
    w_u_v_dim=[(t(3, 4), t(3), t(4), 0), (t(3, 4, 2, 2), t(4), t(12), 1)],
    turns=[0, 1, 5],
)
if np._core._multiarray_umath.__cpu_features__.get("AVX512F"):  # Paddle's kernels need it
    for name in ("layer", "rms"):
        sweep(
            f"paddle.utils.flatten(paddle.incubate.nn.functional.fused_{name}_norm("
            "x, w, c, 9e-4, begin_norm_axis=axis, bias=bias, residual=r, **more)"
            ")[: 1 + (r is not None and w is not None)]",
            x_r_axis=[(t(2, 3, 8), r, 2) for r in (None, t(2, 3, 8))]
            + [(t(3, 2, 4), t(3, 2, 4), 1)],
            w_c=[(t(8), t(8)), (t(8), None), (None, None)],
            bias=[None, t(8)],
            more=[{"residual_alpha": 0.5} if name == "layer" else {}],
        )
sweep(
    "F.gather_tree(ids, parents)",
    ids_parents=[
        (t(5, 2, 3, dtype=dtype, high=99), t(5, 2, 3, dtype=dtype, low=0))
        for dtype in ("int32", "int64")
    ],
)
sweep(
    "paddle.text.viterbi_decode(x, moves, n, ends)",
    x_moves=[(t(3, 6, 4), t(4, 4)), (t(3, 6, 5).round(), t(5, 5).round())],
    n=[ints([6, 1, 3]), ints([2, 4, 0]), ints([1, 1, 1])],
    ends=BOTH,
)
sweep("paddle.multinomial(x, n, n > 1)", x=[floats([0, 2, 0]), floats([[0, 1], [3, 0]])], n=[1, 4])
sweep(
    "paddle.crop(x, shape, offsets)",
    x=[t(3, 5, 4)],
    shape=[[2, 2, 1], [-1, 3, -1], ints([1, 4, 2], "int32")],
    offsets=[None, [0, 1, 2], ints([1, 0, 1], "int32")],
)
