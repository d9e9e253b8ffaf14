"""Calls of Paddle's Python API, each with the values to try for each name in it.

An array is fed as an input. Where the numeric rules depart from Paddle, the values avoid the case,
and `tests/dialects/test_numbers.py` has it.
"""

import itertools

import numpy as np

from pirlite.runtime.dtypes import as_dtype

SWEEPS = {}
FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int32", "int64", "int16", "int8", "uint8"]
NUMBERS = FLOATS + INTEGERS
ALL = [*NUMBERS, "bool"]
BOTH = [False, True]

_random = np.random.default_rng(0)


def sweep(code, **options):
    """A name such as `x_y` takes a tuple: values that go together."""
    cases = SWEEPS.setdefault(code, [])
    for values in itertools.product(*options.values()):
        cases.append({})
        for key, value in zip(options, values, strict=True):
            names = key.split("_")
            cases[-1] |= dict(zip(names, value if names[1:] else [value], strict=True))


def t(*shape, dtype="float32", low=-3.0, high=3.0):
    if dtype in ("bool", "uint8"):
        low = max(low, 0)
    values = _random.uniform(low, high, shape)
    return np.asarray(values > (low + high) / 2 if dtype == "bool" else values, as_dtype(dtype))


def each(dtypes, *shape, **bounds):
    return [t(*shape, dtype=dtype, **bounds) for dtype in dtypes]


def pairs(dtypes, first, second, **bounds):
    return [(t(*first, dtype=x), t(*second, dtype=x, **bounds)) for x in dtypes]


def ints(values, dtype="int64"):
    return np.array(values, dtype)


def floats(values):
    return np.array(values, "float32")


def distinct(*shape, dtype="float32"):
    """Without ties, where Paddle leaves their order to chance."""
    count = int(np.prod(shape))
    return _random.permutation(count).reshape(shape).astype(as_dtype(dtype))


EDGES = [t(), t(0, 3), floats([0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, 6.0, 30.0, -30.0])]
SPECIAL = floats([np.nan, np.inf, -np.inf, 0.0, 1.0])

# Elementwise.

for name in [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "floor",
    "log",
    "log10",
    "log1p",
    "log2",
    "reciprocal",
    "round",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "trunc",
    "isfinite",
    "isinf",
    "isnan",
    "logical_not",
]:
    sweep(f"paddle.{name}(x)", x=[*each(NUMBERS, 2, 7), *EDGES, SPECIAL])
sweep("paddle.sign(x)", x=[*each(NUMBERS, 2, 7), *EDGES])
sweep("paddle.round(x * 99, decimals=n)", x=each(["float32", "float64", "int32"], 9), n=[-1, 1, 2])
sweep("paddle.logit(x, eps)", x=[t(9, low=-0.2, high=1.2)], eps=[None, 0.1])
sweep("paddle.bitwise_not(x)", x=each([*INTEGERS, "bool"], 2, 7))
for name in [
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "swish",
    "hardswish",
    "hardsigmoid",
    "log_sigmoid",
    "mish",
    "softsign",
    "tanhshrink",
    "elu",
    "celu",
    "selu",
    "gelu",
    "hardshrink",
    "softshrink",
    "hardtanh",
    "leaky_relu",
    "softplus",
    "thresholded_relu",
]:
    sweep(f"F.{name}(x)", x=[*each(FLOATS, 2, 7), *EDGES])
for call in (
    "elu(x, -0.5)",
    "celu(x, 0.3)",
    "selu(x, 1.5, 0.2)",
    "gelu(x, True)",
    "hardshrink(x, 1.5)",
    "softshrink(x, 1.5)",
    "hardtanh(x, -2.0, 0.5)",
    "hardsigmoid(x, 0.3, 0.1)",
    "leaky_relu(x, 1.7)",
    "softplus(x, 2.5, 1.5)",
    "thresholded_relu(x, 0.5, 7.0)",
):
    sweep(f"F.{call}", x=[*each(FLOATS[:2], 2, 7), *EDGES])
sweep(
    "F.prelu(x, w, layout)",
    x_w_layout=[
        (t(2, 3, 4, 5), t(1), "NCHW"),
        (t(2, 3, 4, 5), t(3), "NCHW"),
        (t(2, 3, 4, 5), t(5), "NHWC"),
        (t(2, 3, 4), t(4), "NLC"),
        (t(2, 3), t(3), "NC"),
        (t(), t(1), "NCHW"),
    ],
)
sweep(
    "F.dropout(x, p, training=False, mode=m)",
    x=[t(2, 5)],
    p=[0.3, 1.0],
    m=["upscale_in_train", "downscale_in_infer"],
)

SHAPES = [(t(), t(2, 3, low=1)), (t(0, 3), t(3, low=1)), (t(2, 1, 3), t(4, 1, low=1))]
for name in [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
    "atan2",
    "equal",
    "not_equal",
    "less_than",
    "less_equal",
    "greater_than",
    "greater_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]:
    sweep(f"paddle.{name}(x, y)", x_y=[*pairs(ALL, (2, 7), (2, 7), low=1), *SHAPES])
for name in ("fmax", "fmin", "equal", "not_equal", "less_equal", "isclose", "atan2"):
    sweep(f"paddle.{name}(x, y)", x=[np.repeat(SPECIAL, 5)], y=[np.tile(SPECIAL, 5)])
for name in ("floor_divide", "remainder"):
    signs = [*pairs(NUMBERS, (2, 7), (7,), low=1), *pairs(NUMBERS[:-1], (9,), (9,), high=-1)]
    sweep(f"paddle.{name}(x, y)", x_y=signs + SHAPES)
for name in ("and", "or", "xor"):
    sweep(f"paddle.bitwise_{name}(x, y)", x_y=pairs([*INTEGERS, "bool"], (2, 7), (7,)))
sweep("paddle.pow(x, y)", x_y=[*pairs(NUMBERS, (2, 7), (7,), low=0), *SHAPES])
sweep("paddle.pow(x, y)", x=each(NUMBERS, 9, low=1), y=[2, 3, 0, 0.5])
sweep("paddle.pow(x, y)", x=each(FLOATS, 9), y=[-2, -1.5])
sweep("paddle.isclose(x, y, 0.5, 0.3, nan)", x=[t(20)], y=[t(20)], nan=BOTH)
sweep("(x + 2, 3 - x, x * 2.5, x / 4, 2 / (x + 9), -x, x % 2, x // 2, x > 1)", x=each(NUMBERS, 9))
sweep("x + y", x=each(FLOATS, 3), y=each(FLOATS, 3))
sweep("paddle.lerp(x, y, w)", x_y=pairs(FLOATS, (2, 7), (7,)), w=[0.3, 0.9])
sweep("paddle.lerp(x, y, w)", x=[t(2, 7), t()], y=[t(7), t()], w=[t(2, 1)])
sweep(
    "paddle.scale(x, s, b, after)",
    x=each(NUMBERS, 9),
    s=[2.5, -3, floats([2])],
    b=[0.0, 1.5],
    after=BOTH,
)
sweep("paddle.increment(x, 2)", x=each(NUMBERS, 1))
sweep(
    "paddle.clip(x, low, high)", x=[*each(NUMBERS, 9), *EDGES], low=[None, -1, 0.5], high=[None, 2]
)
sweep("paddle.clip(x, low, high)", x=[t(9)], low=[floats([-1]), floats(0)], high=[floats([2]), 1])
sweep("paddle.cast(x, to)", x=each(ALL, 9, low=0, high=99), to=ALL)
sweep("paddle.add_n([x, y, x])", x_y=pairs(NUMBERS, (2, 3), (2, 3)))
sweep(
    "paddle.where(c, x, y)",
    c=[t(2, 3, dtype="bool"), t(3, dtype="bool")],
    x_y=pairs(ALL, (2, 3), (2, 3)),
)
sweep("paddle.where(x > 0, x, 2.0)", x=[t(2, 3), t()])
sweep(
    "paddle.masked_fill(x, m, v)",
    x=each(ALL, 2, 3),
    m=[t(2, 3, dtype="bool"), t(3, dtype="bool")],
    v=[1],
)
sweep(
    "paddle.masked_fill(x, m, v)",
    x=[t(2, 3), t(3)],
    m=[t(2, 3, dtype="bool")],
    v=[floats(2), -np.inf],
)

# Reductions and sorting.

AXES = [None, 0, -1, [0, 2], []]
for name in ("sum", "mean", "max", "min", "amax", "amin", "prod", "logsumexp", "all", "any"):
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=[t(2, 3, 4)], axis=AXES, keep=BOTH)
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=each(ALL, 3, 4), axis=[1], keep=[False])
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=[t()], axis=[None, 0, -1], keep=BOTH)
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=[t(0, 3)], axis=[1], keep=BOTH)
for name in ("sum", "mean", "max", "min", "prod"):
    computed = [ints([1]), ints([0, -1])]
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=[t(2, 3, 4)], axis=computed, keep=BOTH)
for name in ("sum", "prod", "all", "any", "mean", "logsumexp"):
    sweep(f"paddle.{name}(x, axis, keepdim=keep)", x=[t(0, 3)], axis=[0, None], keep=[False])
sweep(
    "paddle.sum(x, 1, dtype)",
    x=each(["float32", "int32", "bool"], 2, 5),
    dtype=["float64", "int32", "int64", "float32", "bool"],
)
sweep(
    "paddle.linalg.vector_norm(x, p, axis, keep)",
    x=[t(2, 3, 4)],
    p=[0, 1, 2, 3, 0.5, -1, np.inf, -np.inf],
    axis=[None, 1, -1],
    keep=BOTH,
)
sweep("(F.normalize(x, axis=-1), paddle.var(x, 1), paddle.std(x))", x=[t(3, 4)])
sweep("paddle.cumsum(x, axis)", x=[*each(NUMBERS, 2, 3), t(), t(0, 3)], axis=[None, 0, -1])
sweep(
    "paddle._C_ops.cumsum(x, axis, False, a, b)",
    x=[t(3, 4)],
    axis=[0, 1, ints([1])],
    a=BOTH,
    b=BOTH,
)
sweep("paddle.cumprod(x, dim)", x=[*each(NUMBERS, 2, 3), t()], dim=[0, -1])
for name in ("argmax", "argmin"):
    sweep(
        f"paddle.{name}(x, axis, keep, dtype)",
        x=[t(2, 3, 4), t()],
        axis=[None, 0, -1, ints([1])],
        keep=BOTH,
        dtype=["int32", "int64"],
    )
    sweep(
        f"paddle.{name}(x, axis, keep, dtype)",
        x=each(NUMBERS, 3, 9),
        axis=[1],
        keep=[False],
        dtype=["int64"],
    )
sweep(
    "(paddle.argsort(x, axis, down, True), paddle.sort(x, axis, down, True))",
    x=[*each(NUMBERS, 4, 9), t(), t(0, 3)],
    axis=[0, -1],
    down=BOTH,
)
sweep(
    "paddle.topk(x, k, axis, largest)",
    x=[*(distinct(4, 5, dtype=x) for x in NUMBERS), t()],
    k=[1, 3, ints([2], "int32")],
    axis=[None, 0],
    largest=BOTH,
)
sweep(
    "paddle.unique(x, a, b, c, axis, dtype)",
    x=[t(4, 2, 2, dtype="int32", low=0, high=2), t(3, 5).round()],
    a=BOTH,
    b=BOTH,
    c=BOTH,
    axis=[None, 0, -1],
    dtype=["int32", "int64"],
)

# Creation.

sweep(
    "paddle.full(shape, v, dtype)", shape=[[], [2, 0], [2, 3], ints([2, 3])], v=[1.5, 3], dtype=ALL
)
sweep(
    "paddle.full([n, 2], v, dtype)",
    n=[ints(3), ints([1], "int32")],
    v=[floats([2.5]), 1],
    dtype=["float32", "int64"],
)
sweep(
    "paddle.full_like(x, v, dtype)",
    x=[t(2, 3), t(), t(0, 2, dtype="int32")],
    v=[2.5, True],
    dtype=[None, *ALL],
)
sweep(
    "paddle.arange(a, b, c, dtype)",
    a_b_c=[
        (0, 5, 1),
        (5, -4, -2),
        (3, 3, 1),
        (0, 1, 0.3),
        (-1.5, 2, 0.5),
        (ints(1), ints(9), 2),
        (floats([1]), 3, floats([0.25])),
    ],
    dtype=[None, "float32", "float64", "int32", "int64"],
)
sweep(
    "paddle.linspace(a, b, n, dtype)",
    a_b=[(0, 1), (7, -6), (floats([1.5]), floats([9]))],
    n=[1, 2, 7, ints([4], "int32")],
    dtype=["float32", "float64", "int32", "int64"],
)
sweep("paddle.eye(n, m, dtype)", n=[3, 0, ints([2])], m=[None, 4], dtype=["float32", "int64"])
sweep(
    "paddle.assign(np.array(v, dtype))",
    v=[1, [[1, 0], [3, 4]]],
    dtype=["float32", "float64", "int32", "int64", "bool"],
)
sweep("(paddle.shape(x), paddle.numel(x))", x=[t(2, 3), t(), t(0, 3)])

# Shapes.

CUBES = [*each(ALL, 2, 3, 4), t(0, 3, 4)]
sweep("paddle.reshape(x, [a, b])", x=[t(2, 3, 4)], a=[0, -1, ints(2), ints([2], "int32")], b=[12])
sweep("paddle.reshape(x, shape)", x=[t(2, 3, 4)], shape=[ints([4, -1]), ints([0, 2, 6], "int32")])
sweep("paddle.flatten(x, a, b)", x=[t(2, 3, 4), t()], a=[0, 1, -2], b=[-1, 1, 0])
sweep("paddle.transpose(x, perm)", x=CUBES, perm=[[2, 0, 1], [-1, 1, 0]])
sweep("paddle.squeeze(x, axis)", x=[t(1, 3, 1, 1)], axis=[0, 1, [-1, 2], [2, 2], ints([2])])
sweep("paddle.squeeze(x, axis)", x=[t(2, 1, 3, 1), t()], axis=[None, -1])
sweep(
    "paddle.unsqueeze(x, axis)",
    x=[t(2, 3), t()],
    axis=[0, -1, [0, 2], [2, 0], [-1, -1], [-3, 1], ints([1])],
)
sweep(
    "paddle.expand(x, shape)",
    x=[*each(ALL, 3, 1), t()],
    shape=[[3, 4], [2, -1, 4], [0, 3, 2], ints([3, 2])],
)
sweep("paddle.expand_as(x, y)", x=[t(3, 1), t(), t(4)], y=[t(2, 3, 4), t(3, 4)])
sweep("paddle.broadcast_tensors([x, y])", x=[t(3, 1), t()], y=[t(2, 1, 4)])
sweep(
    "paddle.tile(x, times)",
    x=[*each(ALL, 2, 3), t(), t(0, 2)],
    times=[[2], [2, 1, 3], [], ints([2, 2])],
)
sweep(
    "paddle.repeat_interleave(x, n, axis)",
    x=each(NUMBERS, 3, 3),
    n=[2, ints([2, 0, 1])],
    axis=[None, 0, -1],
)
sweep("paddle.flip(x, axis)", x=CUBES, axis=[0, [-1, 1], []])
sweep(
    "paddle.roll(x, n, axis)",
    x=CUBES,
    n_axis=[(2, None), (-7, 1), ([1, 2], [0, -1]), ([1, 1], [2, 2]), (ints([1]), 1)],
)
sweep("(paddle.tril(x, n), paddle.triu(x, n))", x=CUBES, n=[0, 1, -2, 9])
sweep(
    "paddle.concat([x, y, x], axis)",
    x_y=[*pairs(ALL, (2, 3), (2, 3)), (t(2, 3), t(2, 0))],
    axis=[0, -1, ints([1])],
)
sweep(
    "paddle.stack([x, y, x], axis)", x_y=[*pairs(ALL, (2, 3), (2, 3)), (t(), t())], axis=[0, -1, 1]
)
sweep(
    "paddle.split(x, parts, axis)",
    x=[*each(ALL, 2, 6), t(0, 6)],
    parts=[3, [1, -1, 2], [6, 0]],
    axis=[1, -1, ints([1])],
)
sweep("paddle.split(x, [n, -1], 1)", x=[t(2, 6)], n=[ints([2], "int32")])
sweep("(paddle.unbind(x, axis), paddle.unstack(x, axis))", x=CUBES, axis=[1, -1])
sweep("paddle.meshgrid(x, y, x)", x_y=[*pairs(NUMBERS, (2,), (3,)), (t(), t(3))])
sweep("F.pad(x, pad, value=2.0)", x=each(NUMBERS, 2, 3), pad=[[1, 0, 2, 3], [0, 0, 0, 0], [1, 2]])
sweep(
    "F.pad(x, pad, mode, 1.5, layout)",
    x_pad_layout=[
        (t(2, 3, 4), [1, 2], "NCL"),
        (t(2, 3, 4), [2, 0], "NLC"),
        (t(2, 3, 4, 5), [1, 2, 3, 0], "NCHW"),
        (t(2, 3, 4, 5), ints([1, 2, 1, 0], "int32"), "NHWC"),
        (t(2, 3, 4, 5), [-1, 2, 1, -1], "NCHW"),
        (t(2, 3, 4, 5, dtype="int64"), [6, 7, 1, 0], "NCHW"),
        (t(1, 2, 3, 4, 5), [1, 2, 3, 0, 2, 1], "NCDHW"),
        (t(1, 2, 3, 4, 5), [1, 2, 2, 0, 0, 1], "NDHWC"),
    ],
    mode=["constant", "reflect", "replicate", "circular"],
)
for name in ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"):
    sweep(f"F.{name}(x, n, layout)", x=[t(2, 36, 6, 36)], n=[1, 2, 3], layout=["NCHW", "NHWC"])
sweep(
    "F.unfold(x, k, s, p, d)",
    x=[t(2, 3, 7, 8)],
    k=[2, [3, 2]],
    s=[1, [2, 3]],
    p=[0, [1, 2], [1, 0, 2, 3]],
    d=[1, [2, 1]],
)

# Indexing.

KEYS = (
    "1; -1; 1:3; ::2; ::-1; 3:0:-2; -1:-9:-1; 2:-1:-1; -9::-1; 9:; 3:1; :, 2; ..., -2:; None, 1; "
    "1, None, ::2; 0, 1, 2; :, None, 1:, -1; -1, ::-2; :, 9:0:-1, -9:2; ...; i; i:; :, i:j; "
    "j, ::-1; i - 2; :, j:i:-1; [0, 2]; rows; :, rows; rows, rows; x > 0; x[:, 0, 0] > 0"
)
for key in KEYS.split("; "):
    given = {"i": [ints(1)], "j": [ints(3)], "rows": [ints([3, 0, -2])]}
    sweep(f"x[{key}]", x=[t(4, 5, 3), t(4, 5, 3, dtype="int64")], **given)
    if key != "i - 2":  # Paddle loses a write to a computed index of -1
        code = f"setitem(x + 0, np.s_[{key}], x[{key}] * 2 if v is None else v)"
        sweep(code, x=[t(4, 5, 3)], v=[7.0, floats(2), None], **given)
sweep("setitem(paddle.assign(x), np.s_[1:, None, 0], v)", x=each(ALL, 3, 2, 2), v=[1])
sweep("setitem(x + 0, np.s_[:, None, 1:], v)", x=[t(2, 3)], v=[t(2, 1, 2), t(2), t(1, 2, 1, 1)])
sweep(
    "paddle.slice(x, [0, -1], a, b)",
    x=each(ALL, 4, 5),
    a=[[1, -3], ints([0, 9])],
    b=[[3, 99], [-1, -9]],
)
sweep(
    "paddle.strided_slice(x, [1], [a], [b], [c])",
    x=[t(2, 6)],
    a=[0, 4, -1, 9, -9],
    b=[0, 3, -1, 9, -9],
    c=[1, 2, -1, -3],
)
INDEX = [ints([2, 0, -1]), ints([1], "int32"), ints([])]
sweep(
    "paddle.gather(x, i, axis)",
    x=[t(3, 4)],
    i=[*INDEX[:2], ints(1), ints([[1], [0]])],
    axis=[None, 1, -1, ints([1])],
)
sweep("paddle.gather(x, i, axis)", x=each(ALL, 3, 4), i=INDEX[::2], axis=[0])
sweep("paddle.index_select(x, i, axis)", x=each(ALL, 3, 4), i=INDEX, axis=[0, -1])
sweep(
    "paddle.gather_nd(x, i)",
    x=each(ALL, 2, 3, 4),
    i=[ints([1, 2]), ints([[[1, -1, 0]], [[0, 0, 3]]], "int32"), ints([[], []]), ints([[1]])[:0]],
)
sweep("paddle.index_sample(x, i)", x=each(NUMBERS, 2, 4), i=[ints([[3, 0, 0], [1, 2, 3]])])
sweep(
    "paddle.take_along_axis(x, i, axis, spread)",
    x=[t(3, 4), t(3, 4, dtype="int32")],
    i=[ints([[2, 0]]), ints([[1], [-1], [0]], "int32")],
    axis=[0, -1],
    spread=BOTH,
)
sweep(
    "F.embedding(i, w, pad)",
    i=[ints([[1, 4], [0, 3]]), ints(3, "int32"), ints([])],
    w=each(FLOATS, 5, 3),
    pad=[None, 3, -1],
)
sweep(
    "F.one_hot(i, n)", i=[ints([[1, 3], [0, 3]]), ints(3, "int32"), ints([])], n=[4, -1, ints([5])]
)
sweep(
    "paddle.masked_select(x, m)",
    x=[*each(ALL, 2, 3), t()],
    m=[t(2, 3, dtype="bool"), t(3, dtype="bool"), np.zeros((2, 3), bool)],
)
sweep("paddle.nonzero(x)", x=[*each(ALL, 3, 4), t(), t(0, 2), SPECIAL])
sweep(
    "paddle.scatter(x, i, u, over)",
    x_u=pairs(NUMBERS, (4, 2), (3, 2)),
    i=[ints([2, 0, 2]), ints([[1], [-1], [0]], "int32"), ints([1])],
    over=BOTH,
)
sweep("paddle.scatter(x, i, u, over)", x_u=[(t(4, 2), t(2)), (t(4), t())], i=[ints(2)], over=BOTH)
sweep(
    "paddle.scatter_nd_add(x, i, u)",
    x_u=pairs(NUMBERS, (3, 4, 2), (3, 2)),
    i=[ints([[1, 1], [0, -1], [1, 1]])],
)
sweep(
    "paddle.scatter_nd_add(x, i, u)",
    x=[t(3, 2)],
    i_u=[(ints([[], []]), t(2, 3, 2)), (ints([1, 1]), t())],
)
sweep("paddle.index_add(x, i, 1, u)", x_u=pairs(NUMBERS, (2, 4), (2, 3)), i=[ints([3, 1, 3])])
sweep(
    "paddle.index_put(x, (i, j), u, add)",
    x=[t(3, 4, 2)],
    i=[ints([0, 2, 0]), ints([[0], [1], [2]])],
    j=[ints([1, -1, 2])],
    u=[t(3, 2), t(1)],
    add=BOTH,
)
sweep(
    "paddle.put_along_axis(x, i, u, axis, how, own, spread)",
    x_u=pairs(["float32", "int64"], (3, 4), (3, 2)),
    i=[ints([[2, 2], [0, 1], [2, 1]])],
    axis=[0, -1],
    how=["assign", "add", "mul", "multiply", "mean", "amax", "amin"],
    own=BOTH,
    spread=BOTH,
)

# Products and layers.

sweep(
    "paddle.matmul(x, y, a, b)",
    x=[t(3), t(3, 3), t(2, 1, 3, 3)],
    y=[t(3), t(3, 3), t(4, 3, 3)],
    a=BOTH,
    b=BOTH,
)
sweep(
    "paddle.matmul(x, y, a, b)",
    x_y=[*pairs(NUMBERS, (2, 3), (3, 4)), (t(2, 0), t(0, 3))],
    a=[False],
    b=[False],
)
sweep("paddle.bmm(x, y)", x_y=pairs(FLOATS, (2, 3, 4), (2, 4, 5)))
sweep(
    "paddle.addmm(c, x, y, b, a)",
    c=[t(3, 5), t(5), t(3, 1)],
    x=[t(3, 4)],
    y=[t(4, 5)],
    b=[1.0, 0.0, -0.5],
    a=[1.0, 2.0],
)
sweep("paddle.dot(x, y)", x_y=[*pairs(NUMBERS, (4,), (4,)), (t(2, 3), t(2, 3))])
sweep(
    "paddle.einsum(e, x)",
    x=[t(3, 3, 2)],
    e=["iij->ij", "ijk->kj", "...k->...", "kji", "iij", "i...->...i"],
)
sweep(
    "paddle.einsum(e, x, y)",
    x=[t(2, 3, 3), t(1, 3, 3)],
    y=[t(2, 3, 3)],
    e=["bij,bjk->bik", "...ij,...jk", "bij,bij->", "aij,bkl->ablj", "bIj,bjk"],
)
sweep("paddle.einsum('ij,jk,kl->il', x, x, x)", x=[t(3, 3)])
for name in ("softmax", "log_softmax"):
    sweep(f"F.{name}(x, axis)", x=[*each(FLOATS, 2, 3, 4), t(), t(0, 3)], axis=[0, -1, 1])
sweep(
    "F.layer_norm(x, x.shape[-n:], *(w if on else None for w, on in zip((w, b), given)), 1e-3)",
    x_n_w_b=[
        *((t(2, 3, 4, dtype=d), 1, *pairs([d], (4,), (4,))[0]) for d in FLOATS),
        (t(2, 3, 4), 2, t(12), t(12)),
        (t(0, 4), 1, t(4), t(4)),
    ],
    given=list(itertools.product(BOTH, BOTH)),
)
sweep(
    "F.group_norm(x, n, 0.1, w, b, layout)",
    x_layout=[
        (t(2, 6, 3, 4), "NCHW"),
        (t(2, 3, 4, 6), "NHWC"),
        (t(2, 6, 5), "NCL"),
        (t(2, 2, 3, 2, 6), "NDHWC"),
        (t(3, 6), "NCHW"),
    ],
    n=[1, 3],
    w=[None, t(6)],
    b=[None, t(6)],
)
sweep(
    "F.instance_norm(x, weight=w, bias=b, eps=0.1)",
    x=[t(2, 3, 4, 5), t(2, 3, 4), t(2, 3, 2, 2, 3), t(2, 3)],
    w=[None, t(3)],
    b=[None, t(3)],
)
sweep(
    "F.batch_norm(x, m, v, w, b, epsilon=0.1, data_format=layout)",
    x_layout=[
        (t(2, 3, 4, 5), "NCHW"),
        (t(2, 4, 5, 3), "NHWC"),
        (t(2, 3), "NC"),
        (t(2, 2, 2, 2, 3), "NDHWC"),
    ],
    m=[t(3)],
    v=[t(3, low=0)],
    w_b=[(t(3), t(3)), (None, None)],
)

PADDINGS = [0, [1, 2], [1, 0, 2, 1], "SAME", "VALID"]
IMAGES = [(t(2, 4, 7, 8), "NCHW"), (t(2, 7, 8, 4), "NHWC")]
VOLUMES = [(t(2, 4, 5, 6, 7), "NCDHW"), (t(2, 5, 6, 7, 4), "NDHWC")]
sweep(
    "F.conv1d(x, w, None, s, p, d)",
    x=[t(2, 4, 9)],
    w=[t(3, 4, 3)],
    s=[1, 2],
    p=[0, [1, 2], "SAME"],
    d=[1, 2],
)
sweep(
    "F.conv2d(x, w, None, s, p, d, g, layout)",
    x_layout=IMAGES,
    w_g=[(t(6, 4, 3, 2), 1), (t(6, 2, 1, 3), 2), (t(8, 1, 3, 3), 4)],
    s=[1, [2, 3]],
    p=PADDINGS,
    d=[1, [2, 1]],
)
sweep(
    "F.conv2d(x, w, None, s, p, d, g, layout)",
    x_w=[*pairs(FLOATS[:3], (1, 2, 5, 5), (3, 2, 2, 2)), (t(0, 2, 5, 5), t(3, 2, 2, 2))],
    s=[1],
    p=[0],
    d=[1],
    g=[1],
    layout=["NCHW"],
)
sweep(
    "F.conv3d(x, w, None, s, p, d, g, layout)",
    x_layout=VOLUMES,
    w_g=[(t(3, 4, 2, 3, 2), 1), (t(4, 2, 1, 1, 3), 2)],
    s=[1, [2, 1, 3]],
    p=[0, [1, 0, 2], [1, 0, 2, 1, 0, 1], "SAME"],
    d=[1, [2, 1, 2]],
)
sweep(
    "F.conv2d_transpose(x, w, None, s, p, more, d, g, None, layout)",
    x_layout=IMAGES,
    w_g=[(t(4, 3, 3, 2), 1), (t(4, 2, 1, 3), 2), (t(4, 1, 3, 3), 4)],
    s_more=[(1, 0), ([2, 3], [1, 2])],
    p=PADDINGS,
    d=[1, [2, 1]],
)
sweep(
    "F.conv2d_transpose(x, w, stride=2, output_size=size)",
    x=[t(1, 2, 3, 4)],
    w=[t(2, 3, 3, 3)],
    size=[[8, 9], ints([7, 10], "int32")],
)
sweep(
    "F.conv3d_transpose(x, w, None, s, p, more, g, d, None, layout)",
    x_layout=VOLUMES,
    w_g=[(t(4, 2, 2, 3, 2), 2)],
    s_more=[(1, 0), ([2, 1, 2], [1, 0, 0])],
    p=[0, [1, 0, 2], "SAME"],
    d=[1, [2, 1, 1]],
)
WINDOWS = {"k": [3, [2, 4]], "s": [None, 1, [2, 3]], "p": [0, 1, [1, 0, 0, 1], "SAME", "VALID"]}
sweep("F.max_pool2d(x, k, s, p, False, up, layout)", x_layout=IMAGES, **WINDOWS, up=[False])
sweep(
    "F.max_pool2d(x, k, s, p, False, up, layout)",
    x_layout=IMAGES,
    k=[3],
    s=[2],
    p=[0, 1],
    up=[True],
)
sweep(
    "F.max_pool2d(x, k, s, p, True, up)",
    x=[t(2, 3, 7, 8), t(1, 1, 7, 8).round()],
    k=[3, [3, 4]],
    s=[1, 2],
    p=[0, 1],
    up=BOTH,
)
sweep("F.avg_pool2d(x, k, s, p, False, only, None, layout)", x_layout=IMAGES, **WINDOWS, only=BOTH)
sweep(
    "F.avg_pool2d(x, 3, 2, p, True, only, n)", x=[t(2, 3, 7, 8)], p=[0, 1], only=BOTH, n=[None, 2]
)
sweep(
    "(F.max_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 2, 1), F.adaptive_avg_pool1d(x, 4))", x=[t(2, 3, 9)]
)
sweep("F.adaptive_avg_pool2d(x, size, layout)", x_layout=IMAGES, size=[1, [3, 5], [None, 9]])
sweep("F.adaptive_avg_pool2d(x, [n, 3])", x=[t(2, 3, 7, 8)], n=[ints([2], "int32")])
sweep(
    "F.adaptive_max_pool2d(x, size, mask)",
    x=[t(2, 3, 7, 8)],
    size=[1, [3, 5], [None, 9]],
    mask=BOTH,
)
CELLS = {"k": [3, [3, 2, 3]], "s": [1, 2], "p": [0, [1, 0, 1], "SAME"], "up": BOTH}
sweep("F.max_pool3d(x, k, s, p, False, up, layout)", x_layout=VOLUMES, **CELLS)
sweep("F.avg_pool3d(x, k, s, p, up, only, None, layout)", x_layout=VOLUMES, **CELLS, only=BOTH)
sweep(
    "(F.adaptive_avg_pool3d(x, [2, 4, 3]), F.adaptive_max_pool3d(x, 3, True), "
    "F.max_pool3d(x, 2, return_mask=True))",
    x=[t(2, 2, 5, 6, 7)],
)

RESIZE = "F.interpolate(x, size, scale, mode, corners, align, layout)"
for mode in ("nearest", "bilinear", "bicubic"):
    sizes = [[11, 5], [1, 1], [7, 8], [7, 3], ints([4, 13], "int32")]
    scales = [2, [1.5, 0.6], 1.05, [0.15, 1.0], floats([1.7, 2.2]), floats([0.5])]
    sweep(
        RESIZE,
        x_layout=IMAGES,
        mode=[mode],
        size_scale=[*((x, None) for x in sizes), *((None, x) for x in scales)],
        corners=BOTH,
        align=[0, 1],
    )
    sweep(
        f"F.interpolate(x, [n, 5], mode={mode!r})",
        x=each([*FLOATS, "uint8", "int32"], 1, 2, 3, 4),
        n=[7, ints(2)],
    )
sweep(
    RESIZE,
    x_layout=VOLUMES,
    mode=["nearest", "trilinear"],
    size_scale=[([3, 9, 4], None), (None, [2, 1.5, 0.6])],
    corners=BOTH,
    align=[0, 1],
)
sweep(
    RESIZE,
    x=[t(2, 5, 6)],
    layout=["NCW", "NWC"],
    mode=["linear"],
    size_scale=[([9], None), (None, 0.6)],
    corners=BOTH,
    align=[0, 1],
)
sweep(
    "F.grid_sample(x, grid, mode, outside, corners)",
    x_grid=[
        (t(2, 3, 5, 6), t(2, 4, 7, 2, low=-4, high=4)),
        (t(2, 3, 1, 6), t(2, 4, 7, 2, low=-1.5, high=1.5)),
        (t(1, 1, 5, 4), np.mgrid[-8:9, -8:9].T[None].astype("float32", order="C") / 4),
        (t(1, 2, 3, 4, 5), t(1, 3, 4, 5, 3, low=-2, high=2)),
    ],
    mode=["bilinear", "nearest"],
    outside=["zeros", "border", "reflection"],
    corners=BOTH,
)
BOXES = floats([[0.5, 1, 7, 6.5], [-4, 3, 14, 4], [2, 2, 2.5, 2.25], [3, 3, 3, 3], [1, 5, 6, 6]])
sweep(
    "paddle.vision.ops.roi_align(x, boxes, n, size, scale, ratio, aligned)",
    x=[t(2, 3, 7, 8)],
    boxes=[BOXES],
    n=[ints([2, 3], "int32"), ints([0, 5], "int32")],
    size=[1, (2, 3)],
    scale=[1.0, 0.6],
    ratio=[-1, 2],
    aligned=BOTH,
)
_corners = t(2, 30, 2, low=0, high=6)
NMS = "paddle._C_ops.multiclass_nms3(boxes, scores, n, least, top, keep, overlap, unit, eta, skip)"
sweep(
    NMS,
    boxes_scores_n=[
        (
            np.concatenate([_corners, _corners + t(2, 30, 2, low=-0.5, high=5)], -1),
            t(2, 3, 30),
            None,
        ),
        (
            np.concatenate([_corners, _corners + 4], -1).reshape(20, 3, 4),
            t(20, 3),
            ints([12, 0, 8], "int32"),
        ),
    ],
    least=[0.0, 2.9, 9.0],
    top=[-1, 9],
    keep=[-1, 7],
    overlap_eta=[(0.3, 1.0), (0.9, 0.7)],
    unit=BOTH,
    skip=[-1, 1],
)
sweep(
    "eval(cell)(4, 3, layers, way, major)(x, sequence_length=n)",
    cell=["nn.LSTM", "nn.GRU", "nn.SimpleRNN", "lambda *a: nn.SimpleRNN(*a, activation='relu')"],
    x=[t(3, 3, 4)],
    layers=[1, 2],
    way=["forward", "bidirect"],
    major=BOTH,
    n=[None, ints([3, 1, 2], "int32")],
)
sweep(
    "F.sequence_mask(x, n, dtype)",
    x=[ints([[3, 0], [1, 2]]), ints([2], "int32")],
    n=[None, 4],
    dtype=["int64", "float32", "bool"],
)
sweep("nn.RNN(nn.GRUCell(4, 3))(x, sequence_length=n)", x=[t(3, 3, 4)], n=[ints([3, 1, 2])])
