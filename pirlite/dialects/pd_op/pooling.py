"""These ops pool the elements of each window of an image or a volume."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import attrs
import numpy as np

from pirlite.dialects.composed import Composed, Tensor
from pirlite.dialects.pd_op.image import (
    DataFormat,
    DataFormat3d,
    ImageOp,
    PaddingAlgorithm,
    Window,
    expect_pixels,
)
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Float32, Paddings, Paddings3d, Pair, Stored, Triple
from pirlite.ir.fields import Argument
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured, is_symbolic, select
from pirlite.ir.types import Type, expect_float, expect_rank
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, Size, TensorType


class Spans(NamedTuple):
    """For each output position along an axis: its input range, and the divisor of its average."""

    starts: Array
    ends: Array
    divisors: Array

    def pieces(self, x: Array, axis: int) -> list[Array]:
        bounds = zip(self.starts, self.ends, strict=True)
        return [x[(slice(None),) * axis + (slice(*span),)] for span in bounds]


@attrs.frozen
class Tiling:
    """How an op's attributes divide one axis into windows."""

    settings: dict[str, Any]
    kernel_size: Sequence[Size]
    axis: int

    @property
    def window(self) -> Window:
        taps, get = (
            [1 if size is None else size for size in self.kernel_size],
            self.settings.get,
        )
        algorithm = get("padding_algorithm", "EXPLICIT")
        return Window.each(taps, get("strides", ()), get("paddings", ()), algorithm)[self.axis]

    @property
    def is_adaptive(self) -> bool:
        """Whether the output size decides the windows. Global pooling is the case of one window."""
        return bool(self.settings["global_pooling"] or self.settings["adaptive"])

    def count(self, size: Size) -> Size:
        """Returns the number of windows, which is the output size."""
        expect_pixels(size)
        if self.settings["global_pooling"]:
            expect(not self.settings["adaptive"], "global_pooling or adaptive", "both")
            return 1
        if self.settings["adaptive"] or self.kernel_size[self.axis] is None:
            return self.kernel_size[self.axis]
        window = self.window
        overhang = window.stride - 1 if self.settings["ceil_mode"] else 0
        if size is not None:  # Paddle's division rounds toward zero
            overhang += select(window.slack(size) + overhang < 0, window.stride - 1, 0)
        return window.positions(size, overhang=overhang)

    def spans(self, size: int) -> Spans:
        count = self.count(size) or 0
        positions = np.arange(count, dtype=np.int64)
        if self.is_adaptive:
            starts, ends = positions * size // count, -(-(positions + 1) * size // count)
            return Spans(starts, ends, ends - starts)
        window = self.window
        before, _ = window.padding(size)
        starts = positions * window.stride - before
        # Paddle counts the leading padding on both sides, even when the two differ.
        ends = np.minimum(starts + window.taps, size + before)
        with_padding = ends - starts
        starts, ends = starts.clip(0, size), ends.clip(0, size)
        return Spans(
            starts, ends, ends - starts if self.settings.get("exclusive") else with_padding
        )


class Pool2d(ImageOp, name="pd_op.pool2d"):
    """The maximum or the mean of each window. If `adaptive`, `kernel_size` is the output's size."""

    kernel_size: Argument[Pair]
    strides: Annotated[Pair, Stored.I64] = (1, 1)
    paddings: Annotated[Paddings, Stored.I64] = (0, 0)
    ceil_mode: bool = False
    exclusive: bool = True
    data_format: DataFormat = "NCHW"
    pooling_type: Literal["max", "avg"] = "max"
    global_pooling: bool = False
    adaptive: bool = False
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"

    def tiling(self, axis: int) -> Tiling:
        return Tiling(self.settings, self.kernel_size, axis)

    def spans(self, axis: int, size: int) -> Spans:
        return self.tiling(axis).spans(size)

    def infer_nhwc(self, x: TensorType) -> Shape:
        batch, *sizes, channels = x.shape
        given = self.kernel_size
        expect(len(given) == len(sizes), f"{len(sizes)} sizes as kernel_size", len(given))
        for size in filter(is_symbolic, given):  # a constant size was checked on conversion
            ensured((size >= 1) & (size <= 2**20))
        counts = (self.tiling(axis).count(n) for axis, n in enumerate(sizes))
        return batch, *counts, channels

    def reference_nhwc(self, x: Array) -> Array:
        spans = [self.spans(axis, size) for axis, size in enumerate(x.shape[1:-1])]
        pooled = widened(x)
        for axis, along in reversed(list(enumerate(spans, 1))):
            pieces = along.pieces(pooled, axis)
            if self.pooling_type == "max":
                pooled = np.stack([_first_largest(piece, axis) for piece in pieces], axis)
            else:
                pooled = np.stack([piece.sum(axis, np.float64) for piece in pieces], axis)
        if self.pooling_type == "avg":
            pooled /= functools.reduce(np.multiply.outer, (x.divisors for x in spans))[..., None]
        return pooled

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(11), "kernel_size": 3, "strides": 2, "paddings": 1, "ceil_mode": True}
        yield {"x": image(3), "kernel_size": [2, 3], "padding_algorithm": "SAME"}
        average = {"x": image(43), "pooling_type": "avg"}
        yield average | {"kernel_size": 3, "strides": 2, "paddings": 1, "exclusive": False}
        yield average | {"kernel_size": [2, 4], "adaptive": True}
        yield average | {"kernel_size": 1, "global_pooling": True}
        yield {"x": image(3), "kernel_size": [2, 4], "adaptive": True}


class Pool3d(Pool2d, name="pd_op.pool3d"):
    """As `pool2d`, on volumes."""

    RANKS: ClassVar[tuple[int, ...]] = (5,)

    kernel_size: Annotated[Triple, Stored.I64]
    strides: Annotated[Triple, Stored.I64] = (1, 1, 1)
    paddings: Annotated[Paddings3d, Stored.I64] = (0, 0, 0)
    data_format: DataFormat3d = "NCDHW"  # type: ignore[assignment]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 2, 4, 5, 6), "kernel_size": 2, "strides": 2, "ceil_mode": True}
        yield {"x": fed(2, 2, 4, 5, 6), "kernel_size": 3, "paddings": 1, "pooling_type": "avg"}


class LpPool2d(Composed, name="pd_op.lp_pool2d"):
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window, or for inf the maximum."""

    x: Value
    kernel_size: Annotated[Pair, Stored.SHAPE]
    strides: Annotated[Pair, Stored.I64] = (1, 1)
    paddings: Annotated[Paddings, Stored.I64] = (0, 0)
    ceil_mode: bool = False
    exclusive: bool = True
    data_format: DataFormat = "NCHW"
    pooling_type: Literal["lp"] = "lp"
    global_pooling: bool = False
    adaptive: bool = False
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"
    norm_type: Float32 = 2.0

    def _mean(self) -> dict[str, Any]:
        """Returns the attributes of an average `pool2d` with the same windows."""
        shared = {name: x for name, x in self.settings.items() if name in Pool2d.FIELDS}
        return shared | {"pooling_type": "avg", "exclusive": True}

    def _tilings(self) -> dict[int, Tiling]:
        first = 2 if self.data_format == "NCHW" else 1
        return {first + axis: Tiling(self._mean(), self.kernel_size, axis) for axis in (0, 1)}

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        expect_rank("an image batch", x, 4)
        is_valid = self.norm_type > -math.inf and self.norm_type != 0
        expect(is_valid, "a norm_type above -inf, other than 0", self.norm_type)
        for axis, tiling in self._tilings().items():
            x = x.with_size(axis, tiling.count(x.shape[axis]))
        return x

    def composed(self, b: Any, x: Tensor) -> Tensor | None:
        if self.norm_type == math.inf:
            return b.pool2d(x, **self._mean() | {"pooling_type": "max"})
        tilings = self._tilings()
        if any(x.shape[axis] is None for axis in tilings):
            return None
        down, across = (each.spans(x.shape[axis]).divisors for axis, each in tilings.items())
        counts = np.outer(down, across).astype(x.dtype)
        counts = counts if self.data_format == "NCHW" else counts[..., None]
        sums = b.pool2d(b.pow(x, self.norm_type), **self._mean()) * counts
        return b.pow(b.where(counts > 0, sums, 0.0), 1 / self.norm_type)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 5, 6), "kernel_size": 3, "strides": 2, "paddings": 1}


class MaxPool2dWithIndex(Op, name="pd_op.max_pool2d_with_index"):
    """The maximum of each window in NCHW, and its position in the flattened image, as int32."""

    RANK: ClassVar[int] = 4

    x: Value
    kernel_size: Pair
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    global_pooling: bool = False
    adaptive: bool = False
    ceil_mode: bool = False

    def _tilings(self) -> list[Tiling]:
        return [Tiling(self.settings, self.kernel_size, axis) for axis in range(self.RANK - 2)]

    def infer(self, x: TensorType) -> list[Type]:
        expect_rank("an image batch", x, self.RANK)
        expect_float(x)
        values = x.with_shape((*x.shape[:2], *map(Tiling.count, self._tilings(), x.shape[2:])))
        return [values, values.with_dtype(INT32)]

    def reference(self, x: Array) -> list[Array]:
        values = widened(x)
        positions = np.arange(np.prod(x.shape[2:]), dtype=INT32).reshape(x.shape[2:])
        positions = np.broadcast_to(positions, x.shape)
        for axis, tiling in reversed(list(enumerate(self._tilings(), 2))):
            spans = tiling.spans(x.shape[axis])
            pairs = list(
                zip(spans.pieces(values, axis), spans.pieces(positions, axis), strict=True)
            )
            positions = np.stack([_at_largest(*pair, axis, -1) for pair in pairs], axis)
            values = np.stack([_first_largest(piece, axis) for piece, _ in pairs], axis)
        return [values.astype(x.dtype), positions]

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "kernel_size": 3, "strides": 2, "paddings": 1}
        yield {"x": image(3), "kernel_size": [2, 4], "adaptive": True}


class MaxPool3dWithIndex(MaxPool2dWithIndex, name="pd_op.max_pool3d_with_index"):
    """As `max_pool2d_with_index`, on volumes."""

    RANK: ClassVar[int] = 5

    kernel_size: Triple
    strides: Triple = (1, 1, 1)
    paddings: Paddings3d = (0, 0, 0)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 2, 4, 5, 6), "kernel_size": 2, "strides": 2}


def _first_largest(x: Array, axis: int) -> Array:
    """Returns the maximum along an axis. Unlike with `max`, the earlier of 0.0 and -0.0 wins."""
    return _at_largest(x, x, axis, -np.inf)


def _at_largest(x: Array, source: Array, axis: int, if_empty: float) -> Array:
    """Returns the elements of `source` at the argmax of x along `axis`."""
    if x.shape[axis] == 0:
        return np.full(x.shape[:axis] + x.shape[axis + 1 :], if_empty, source.dtype)
    return np.take_along_axis(source, x.argmax(axis, keepdims=True), axis).squeeze(axis)
