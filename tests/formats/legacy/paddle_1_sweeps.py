"""Calls of Paddle 1's layers, `L`, each with its inputs and the values to try for other names."""

import itertools

import numpy as np

SWEEPS = {}
BOTH = [False, True]

_random = np.random.RandomState(0)


def sweep(code, feeds, **options):
    cases = SWEEPS.setdefault(code, [])
    for values in itertools.product(*options.values()):
        cases.append({**feeds, **dict(zip(options, values))})  # noqa: B905 (Python 3.7)


def t(*shape):
    """In eighths, so that ties occur and the archive stays small."""
    return (_random.randint(-24, 24, shape) / 8).astype("float32")


def ints(low, high, *shape):
    return _random.randint(low, high, shape).astype("int64")


IMAGE = dict(x=t(2, 4, 5, 7))
WITH_DEFAULTS = """abs ceil floor exp tanh sigmoid relu relu6 swish hard_swish hard_sigmoid
    leaky_relu elu brelu softplus softsign softshrink hard_shrink thresholded_relu tanh_shrink
    logsigmoid gelu selu stanh sign square erf cumsum mean softmax shape size sum flatten
    zeros_like ones_like argmax argsort lrn mish"""
for name in WITH_DEFAULTS.split():
    sweep(f"L.{name}(x)", IMAGE)
sweep(
    "L.pool2d(x, k, ty, s, p, g, ceil_mode=c, exclusive=e)",
    IMAGE,
    k=[2, 3, [2, 3]],
    ty=["avg"],
    s=[2, 3],
    p=[0, 1, [0, 1, 1, 0]],
    g=[False],
    c=BOTH,
    e=[False],
)
sweep(
    "L.pool2d(x, k, ty, s, p, g, ceil_mode=c, exclusive=e, data_format=f)",
    IMAGE,
    k=[2, 3],
    ty=["avg", "max"],
    s=[1, 2],
    p=[0, 1, "VALID"],
    g=BOTH,
    c=BOTH,
    e=BOTH,
    f=["NCHW", "NHWC"],
)
sweep("L.adaptive_pool2d(x, k, ty)", IMAGE, k=[1, [3, 4]], ty=["avg", "max"])
sweep(
    "L.conv2d(x, 6, k, s, p, d, g, act='relu')",
    IMAGE,
    k=[1, 3],
    s=[1, 2],
    p=[0, 1, "SAME"],
    d=[1, 2],
    g=[1, 2],
)
sweep(
    "L.conv2d_transpose(x, 6, filter_size=k, stride=s, padding=p, groups=g)",
    IMAGE,
    k=[2, 3],
    s=[1, 2],
    p=[0, 1],
    g=[1, 2],
)
sweep("L.fc(x, 5, k, act=a)", IMAGE, k=[1, 2, 3], a=[None, "softmax"])
sweep("L.mul(x, y, a, b)", dict(x=t(2, 3, 4), y=t(3, 4, 2, 5)), a=[1], b=[2])
sweep("L.matmul(x, y, a, b, 0.5)", dict(x=t(2, 4, 4), y=t(4)), a=BOTH, b=BOTH)
sweep("L.matmul(x, x)", dict(x=t(4)))
sweep(
    "L.image_resize(x, o, s, resample=r, align_corners=c, align_mode=m)",
    IMAGE,
    o=[None, [5, 13]],
    s=[2.0, 1.5, 0.7, 3.0],
    r=["BILINEAR", "NEAREST"],
    c=BOTH,
    m=[0, 1],
)
sweep(
    "L.image_resize(x, None, s, resample=r, align_corners=c, align_mode=m, data_format='NHWC')",
    IMAGE,
    s=[2.0, 1.5, 1.0],
    r=["BILINEAR", "NEAREST"],
    c=BOTH,
    m=[0, 1],
)
sweep("L.resize_bilinear(x, L.shape(x)[2:]*2, align_corners=c)", IMAGE, c=BOTH)
sweep(
    "L.resize_nearest(x, scale=L.fill_constant([1], 'float32', 1.6), align_corners=c)",
    IMAGE,
    c=BOTH,
)
sweep(
    "L.pad2d(x, [1, 0, 2, 3], m, .5, f)",
    IMAGE,
    m=["constant", "reflect", "edge"],
    f=["NCHW", "NHWC"],
)
sweep("L.flatten(x, a)", IMAGE, a=[0, 1, 2, 3, 4])
for name in ["sum", "mean", "max", "min", "prod"]:
    sweep(f"L.reduce_{name}(x, d, k)", dict(x=t(2, 3, 2)), d=[None, 1, [0, -1]], k=BOTH)
sweep("L.reduce_sum(L.cast(x, 'int32'), 1)", IMAGE)
for name in ["add", "sub", "mul", "div", "max", "min", "mod", "floordiv"]:
    sweep(
        f"L.elementwise_{name}(x, y, a)",
        dict(x=ints(-9, 9, 2, 3, 3), y=ints(1, 4, 3) * np.array([1, -1, 1])),
        a=[-1, 1, 2],
    )
sweep("L.elementwise_sub(y, x, a)", dict(x=t(3, 3, 3), y=t(3, 1)), a=[-1, 0, 1])
sweep("L.elementwise_sub(x, y, a)", dict(x=t(3, 3, 3), y=t(3, 1)), a=[-1, 0, 1, 2])
sweep("L.prelu(x, m)", IMAGE, m=["all", "channel", "element"])
sweep("L.batch_norm(x, is_test=True, data_layout=f)", IMAGE, f=["NCHW", "NHWC"])
sweep("L.layer_norm(x, a, b, c)", IMAGE, a=BOTH, b=BOTH, c=[1, 3])
sweep("L.group_norm(x, 2)", IMAGE)
sweep("L.instance_norm(x)", IMAGE)
sweep(
    "L.dropout(x, .3, dropout_implementation=m)",
    IMAGE,
    m=["downgrade_in_infer", "upscale_in_train"],
)
sweep("L.l2_normalize(x, a)", IMAGE, a=[1, -1])
sweep("L.lrn(x, n, 1.5, .1, .6, data_format=f)", IMAGE, n=[1, 3, 5], f=["NCHW", "NHWC"])
sweep("L.squeeze(x, a)", dict(x=t(1, 3, 1, 2)), a=[[], [0], [2], [0, -2]])
sweep("L.unsqueeze(x, a)", IMAGE, a=[0, [1, -1]])
sweep("L.split(x, s, d)", IMAGE, s=[2, [1, -1]], d=[1])
sweep("L.unstack(x, 1)", IMAGE)
sweep("L.stack([x, x], a)", IMAGE, a=[0, -1])
sweep("L.expand(x, [1, 2, 1, 2])", IMAGE)
sweep("L.expand_as(x, y)", dict(x=t(2, 1), y=t(4, 3)))
sweep("L.reverse(x, [1, 2])", IMAGE)
sweep("eval(e)", dict(x=t(3, 4, 5)), e=["x[0]", "x[-1]", "x[::-1]", "x[0,1,2]", "x[:,3:0:-1]"])
sweep("L.topk(x, 3)", dict(x=_random.permutation(12).reshape(2, 6).astype("float32")))
sweep("L.gather(x, i)", dict(x=t(5, 2), i=ints(0, 5, 3)))
sweep("L.gather(x, i)", dict(x=t(5, 2), i=ints(0, 5, 3, 1)))
sweep("L.one_hot(i, 3, a)", dict(i=ints(0, 3, 4, 1)), a=BOTH)
sweep("L.one_hot(i, 3, True)", dict(i=ints(0, 5, 6, 1)))
sweep("fluid.one_hot(i, 3)", dict(i=ints(0, 3, 4, 1)))
sweep("L.embedding(i, [5, 3], padding_idx=p)", dict(i=ints(0, 5, 2, 4, 1)), p=[None, 1])
sweep("fluid.embedding(i, [5, 3])", dict(i=ints(0, 5, 2, 4)))
sweep("L.pixel_shuffle(x, 2)", IMAGE)
sweep("L.shuffle_channel(x, 2)", IMAGE)
sweep("L.maxout(x, 2)", IMAGE)
sweep("L.temporal_shift(x, 2)", IMAGE)
sweep("L.unfold(x, 3)", IMAGE)
sweep("L.affine_grid(x, [2, 3, 4, 5])", dict(x=t(2, 2, 3)))
sweep("L.crop_tensor(x, [1, 2, 3, 4], [1, 1, 1, 1])", IMAGE)
sweep("L.clip(x, -1., 2.)", IMAGE)
sweep("L.pow(x, 2.)", IMAGE)
sweep("L.scale(x, 2., 1., a)", IMAGE, a=BOTH)
sweep("L.where(x>0.)", IMAGE)
sweep("L.cast(x, 'int32')", IMAGE)
sweep("L.range(0, L.shape(x)[2], 2, 'int32')", IMAGE)
sweep("L.linspace(0., 1., 5, 'float32')+L.mean(x)", IMAGE)
sweep("L.eye(3)+L.mean(x)", IMAGE)
sweep("L.sequence_mask(i, 6)", dict(i=ints(0, 5, 3)))
sweep(
    "L.prior_box(x, y, [4.], [8.], [2.], flip=f, clip=c, min_max_aspect_ratios_order=o)",
    dict(x=t(1, 2, 3, 4), y=t(1, 3, 24, 32)),
    f=BOTH,
    c=BOTH,
    o=BOTH,
)
BOXES = np.sort(abs(t(2, 9, 2, 2)), 2).reshape(2, 9, 4)
sweep(
    "L.multiclass_nms(b, s, th, 5, k, normalized=n, background_label=g)",
    dict(b=BOXES, s=t(2, 3, 9)),
    th=[0.0, 9.0],
    k=[-1, 4],
    n=BOTH,
    g=[0, -1],
)
sweep(
    "L.yolo_box(x, s, [3, 4, 5, 6], 2, .3, 8, c)",
    dict(x=t(2, 14, 3, 3), s=ints(20, 50, 2, 2).astype("int32")),
    c=BOTH,
)
sweep("L.cond(L.mean(x)>v, lambda:x*2, lambda:x-1)", IMAGE, v=[-9.0, 9.0])
sweep(
    "L.case([(L.mean(x)>v, lambda:x*2), (L.mean(x)>-5., lambda:x*3)], lambda:x-1)",
    IMAGE,
    v=[-9.0, 9.0],
)
sweep(
    "L.switch_case(L.cast(i, 'int32'), [lambda:x*2, lambda:x*3], lambda:x-1)",
    dict(x=t(3), i=ints(1, 2, 1)),
)
sweep("L.affine_channel(x, s, b, f)", dict(x=t(2, 3, 3, 3), s=t(3), b=t(3)), f=["NCHW", "NHWC"])
sweep("L.fill_constant_batch_size_like(x, [2, -1], 'int64', 7, 2, 1)", IMAGE)
sweep("L.resize_trilinear(x, scale=1.5, align_corners=c)", dict(x=t(1, 2, 3, 3, 4)), c=BOTH)
