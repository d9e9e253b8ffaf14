"""Pooling."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from pirlite.dialects.pd_op.image import DataFormat, ImageOp, PaddingAlgorithm, Window
from pirlite.dialects.samples import image
from pirlite.ir.attributes import Paddings, Pair
from pirlite.ir.errors import expect
from pirlite.ir.fields import Argument
from pirlite.ir.types import Array, Shape, Size, TensorType


class Spans(NamedTuple):
    """For each output position along an axis: its range of the input, and what it divides by."""

    starts: Array
    ends: Array
    divisors: Array


class Pool2d(ImageOp, name="pd_op.pool2d"):
    """The maximum or the mean of each window. If `adaptive`, `kernel_size` is the output's size."""

    kernel_size: Argument[Pair]
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    ceil_mode: bool = False
    exclusive: bool = True
    data_format: DataFormat = "NCHW"
    pooling_type: Literal["max", "avg"] = "max"
    global_pooling: bool = False
    adaptive: bool = False
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"

    def _window(self, axis: int) -> Window:
        return Window.pair(self.kernel_size, self.strides, self.paddings, self.padding_algorithm)[
            axis
        ]

    def _positions(self, axis: int, size: Size) -> Size:
        expect(size != 0, "an image with rows and columns", "a size of 0")
        if self.global_pooling:
            expect(not self.adaptive, "global_pooling or adaptive", "both")
            return 1
        if self.adaptive:
            return self.kernel_size[axis]
        window = self._window(axis)
        overhang = window.stride - 1 if self.ceil_mode else 0
        if size is not None and window.slack(size) + overhang < 0:
            overhang += window.stride - 1  # Paddle's division rounds toward zero
        return window.positions(size, overhang=overhang)

    def spans(self, axis: int, size: int) -> Spans:
        count = self._positions(axis, size) or 0
        positions = np.arange(count, dtype=np.int64)
        if self.global_pooling or self.adaptive:
            starts, ends = positions * size // count, -(-(positions + 1) * size // count)
            return Spans(starts, ends, ends - starts)
        window = self._window(axis)
        before, _ = window.padding(size)
        starts = positions * window.stride - before
        # Paddle counts the leading padding on both sides, even when the two differ.
        ends = np.minimum(starts + window.taps, size + before)
        with_padding = ends - starts
        starts, ends = starts.clip(0, size), ends.clip(0, size)
        return Spans(starts, ends, ends - starts if self.exclusive else with_padding)

    def infer_nhwc(self, x: TensorType) -> Shape:
        batch, height, width, channels = x.shape
        return batch, self._positions(0, height), self._positions(1, width), channels

    def reference_nhwc(self, x: Array) -> Array:
        down, across = self.spans(0, x.shape[1]), self.spans(1, x.shape[2])
        pooled = self._reduce(self._reduce(x, 2, across), 1, down)
        if self.pooling_type == "avg":
            pooled /= np.outer(down.divisors, across.divisors)[:, :, None]
        return pooled

    def _reduce(self, x: Array, axis: int, spans: Spans) -> Array:
        pieces = (
            x[(slice(None),) * axis + (slice(*span),)] for span in zip(*spans[:2], strict=True)
        )
        if self.pooling_type == "max":
            return np.stack([_first_largest(piece, axis) for piece in pieces], axis)
        return np.stack([piece.sum(axis, np.float64) for piece in pieces], axis)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": image(11), "kernel_size": 3, "strides": 2, "paddings": 1, "ceil_mode": True}
        yield {"x": image(3), "kernel_size": [2, 3], "padding_algorithm": "SAME"}
        average = {"x": image(43), "pooling_type": "avg"}
        yield average | {"kernel_size": 3, "strides": 2, "paddings": 1, "exclusive": False}
        yield average | {"kernel_size": [2, 4], "adaptive": True}
        yield average | {"kernel_size": 1, "global_pooling": True}


def _first_largest(x: Array, axis: int) -> Array:
    """Unlike `max`, this decides between 0.0 and -0.0: the earlier one wins."""
    if x.shape[axis] == 0:
        return np.asarray(x.max(axis, initial=-np.inf))
    return np.take_along_axis(x, x.argmax(axis, keepdims=True), axis).squeeze(axis)
