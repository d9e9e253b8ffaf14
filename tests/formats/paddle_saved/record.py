"""Save programs with Paddle 3.3.1, and record what Paddle computes when it runs the saved files.

    python record.py [FOLDER [OPS_PER_PROGRAM [SEED]]]

Each program applies one family of ops, with seeded random attributes, to an input whose batch,
height and width are unknown. With no arguments this rewrites the fixtures beside it.

An older Paddle writes only `version_N`, which has the ops whose attributes have changed since.
Paddle 3.0.0, 3.1.1 and 3.2.2 write format versions 1, 2 and 3.
"""

import random
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

CHANNELS = 4
pick = random.choice


def pair(low, high):
    return [random.randint(low, high), random.randint(low, high)]


def weight(*shape):
    values = np.random.uniform(0.25, 1, shape) * np.random.choice([-1, 1], shape)
    return paddle.create_parameter(
        shape, "float32", default_initializer=nn.initializer.Assign(values)
    )


def padding(most):
    return pick(["SAME", "VALID", pair(0, most), pair(0, most), pair(0, most) + pair(0, most)])


def in_a_layout(x):
    return pick([(x, "NCHW"), (x, "NCHW"), (x.transpose([0, 2, 3, 1]), "NHWC")])


def convolution(x):
    (x, layout), groups = in_a_layout(x), pick([1, 1, 2, CHANNELS])
    options = dict(stride=pair(1, 3), dilation=pair(1, 2), padding=padding(2), groups=groups)
    filter = weight(groups * pick([1, 2]), CHANNELS // groups, *pair(1, 3))
    return functional.conv2d(x, filter, weight(filter.shape[0]), data_format=layout, **options)


def transposed_convolution(x):
    (x, layout), groups, stride = in_a_layout(x), pick([1, 1, 2, CHANNELS]), pair(1, 3)
    options = dict(stride=stride, dilation=pair(1, 2), padding=padding(2), groups=groups)
    options["output_padding"] = [random.randrange(step) for step in stride]
    filter = weight(CHANNELS, 1 if groups > 1 else 2, *pair(1, 4))
    return functional.conv2d_transpose(x, filter, data_format=layout, **options)


def pooling(x):
    x, layout = in_a_layout(x)
    options = dict(
        kernel_size=pair(3, 4), stride=pair(1, 3), padding=padding(1), data_format=layout
    )
    options["ceil_mode"] = options["padding"] != "VALID" and pick([False, True])
    match random.randrange(5):
        case 0:
            return functional.adaptive_avg_pool2d(x, pair(1, 9), data_format=layout)
        case 1 | 2:
            return functional.max_pool2d(x, **options)
    return functional.avg_pool2d(x, exclusive=pick([False, True]), **options)


def resize(x):
    x, layout = in_a_layout(x)
    factors = [pick([0.3, 0.5, 0.7, 1.0, 1.1, 1.5, 1.7, 2.0, 3.0]) for _ in range(2)]
    size = pick([{"size": pair(1, 23)}, {"scale_factor": factors}])
    return functional.interpolate(x, mode="nearest", data_format=layout, **size)


def others(x):
    statistics = weight(CHANNELS), paddle.exp(weight(CHANNELS)), weight(CHANNELS), weight(CHANNELS)
    return [
        *(f(x * 4) for f in (functional.relu, functional.relu6, functional.hardswish)),
        *(f(x * 4) for f in (functional.sigmoid, functional.silu, functional.swish)),
        functional.hardsigmoid(x * 4, slope=0.2),
        functional.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
        functional.batch_norm(x, *statistics, epsilon=0.01),
        functional.softmax(x, axis=1),
        paddle.scale(x, 3.0, 0.25, bias_after_scale=False),
        paddle.maximum(x, weight(CHANNELS, 1, 1)) / paddle.sqrt(paddle.exp(x)),
        paddle.minimum(x, weight(1)) - x,
        paddle.matmul(x, x, transpose_x=True).flatten(1, 2),
        paddle.concat([x, x * x], axis=-2).reshape([0, 2, -1]),
    ]


def changed_since(x):
    return [
        functional.avg_pool2d(x, 3, 2, 1),
        functional.max_pool3d(x[None], 2, 1, 1),
        paddle.expand_as(x[:, :1], x),
        paddle.repeat_interleave(x, 2, 1),
        functional.leaky_relu(x, 0.2),
        functional.softplus(x, 2.0, 1.5),
        paddle.logit(x, 0.1),
        functional.pad(x, [1, 2, 0, 1], value=0.3),
        functional.group_norm(x, 2, weight=weight(CHANNELS), bias=weight(CHANNELS)),
        functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
        functional.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
    ]


def record(folder, family, count, name=None):
    executor = paddle.static.Executor()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        x = paddle.static.data("x", [None, CHANNELS, None, None], "float32")
        results = (
            family(x) if family in (others, changed_since) else [family(x) for _ in range(count)]
        )
    executor.run(startup)
    prefix = str(folder / (name or family.__name__))
    paddle.static.save_inference_model(prefix, [x], results, executor, program=main)

    program, _, fetches = paddle.static.load_inference_model(prefix, executor)
    feed = np.random.standard_normal([1, CHANNELS, *pair(6, 10)]).astype("float32")
    outputs = executor.run(program, feed={"x": feed}, fetch_list=fetches)
    np.savez_compressed(prefix + ".npz", *outputs, x=feed)


def main(folder=Path(__file__).parent, count=12, seed=0):
    random.seed(int(seed))
    np.random.seed(int(seed))
    paddle.enable_static()
    if version := {"3.0.0": 1, "3.1.1": 2, "3.2.2": 3}.get(paddle.__version__):
        record(Path(folder), changed_since, 0, f"version_{version}")
        return
    for family in (convolution, transposed_convolution, pooling, resize, others):
        record(Path(folder), family, int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
