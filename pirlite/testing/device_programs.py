"""These conformance checks run whole programs: at least one for each kernel schedule."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import Size

_NHWC: dict[str, Any] = {"data_format": "NHWC"}
_IMAGE, _IMAGE_SIZES = [None, None, None, 6], [(1, 3, 4, 6), (2, 19, 23, 6)]


class Trial(NamedTuple):
    """A program of one input, which is run on a device and compared with the reference."""

    build: Callable[[Any, Any], Sequence[Value]]
    """Takes a builder and the input, and returns the outputs."""
    shape: Sequence[Size]
    sizes: Sequence[Sequence[int]]
    """The actual input shapes to run, which fit the declared `shape`."""
    dtypes: Sequence[str] = ("float32",)
    """The input's dtype, followed by any others that the program needs."""
    special_share: float = 0.0
    tolerance: float | None = None


def _weights(*shape: int) -> Array:
    return np.random.default_rng(shape).normal(0, 0.25, shape).astype("float32")


def _numeric_rules(b: Any, x: Value) -> list[Value]:
    """Builds ops whose results must be exact. A fused multiply-add would make the first nonzero."""
    third = x / 3
    return [
        third * third - third * third,
        b.relu(x) * -0.0,
        b.cast(third * 1e10, "int32"),
        1 / (x * 0),
    ]


def _convolutions(b: Any, x: Value) -> list[Value]:
    y = b.relu(b.conv2d(x, _weights(70, 6, 3, 2), [2, 1], [1, 2, 0, 1], **_NHWC) + _weights(70))
    grouped = b.conv2d(y, _weights(10, 35, 1, 3), paddings=2, dilations=2, groups=2, **_NHWC)
    return [grouped, b.conv2d_transpose(x, _weights(6, 5, 3, 3), 2, 1, **_NHWC)]


def _pooling(b: Any, x: Value) -> list[Value]:
    average = b.pool2d(x, 1, pooling_type="avg", adaptive=True, **_NHWC)
    return [average, b.pool2d(x, 3, 2, 1, **_NHWC)]


_ROWS = [None, None], [(1, 1), (5, 3), (37, 300), (2, 5000)]

TRIALS = {
    "a fusion group": Trial(lambda b, x: [x * b.sigmoid(x) + b.tanh(x * _weights(1))], *_ROWS),
    "the numeric rules": Trial(_numeric_rules, *_ROWS, ("float32", "int32"), 0.3, 0),
    "integers": Trial(lambda b, x: [(x * x + 1) // (x - 1), -x % 7], *_ROWS, ("int64",), 0.3),
    "16-bit floats": Trial(lambda b, x: [x * x + x], *_ROWS, ("float16", "float32"), 0.3, 0),
    "float64": Trial(lambda b, x: [b.exp(x) * b.erf(x)], *_ROWS, ("float64",)),
    "row reductions": Trial(
        lambda b, x: [b.softmax(x - b.max(x, [-1], keepdim=True))], *_ROWS, ("float32", "float64")
    ),
    "matmul": Trial(
        lambda b, x: [b.matmul(y := b.relu(x @ _weights(21, 67)), y, transpose_y=True)],
        [None, None, 21],
        [(1, 1, 21), (3, 70, 21)],
    ),
    "convolutions": Trial(_convolutions, _IMAGE, _IMAGE_SIZES),
    "depthwise convolution": Trial(
        lambda b, x: [b.conv2d(x, _weights(12, 1, 3, 3), paddings=1, groups=6, **_NHWC) * 2],
        _IMAGE,
        _IMAGE_SIZES,
    ),
    "pooling": Trial(_pooling, _IMAGE, _IMAGE_SIZES),
    "resize": Trial(
        lambda b, x: [
            f(x, scale=[2.0, 1.5], **_NHWC) for f in (b.nearest_interp, b.bilinear_interp)
        ],
        _IMAGE,
        _IMAGE_SIZES,
    ),
    "concat and transpose": Trial(
        lambda b, x: [b.transpose(b.concat([x, x], 2), [3, 1, 0, 2])], _IMAGE, _IMAGE_SIZES
    ),
}
