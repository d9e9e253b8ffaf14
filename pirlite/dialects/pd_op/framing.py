"""These ops cut a signal into overlapping frames, and add frames up into a signal.

With an axis of -1 the frames are [..., frame length, count], and with 0 [count, frame length, ...].
"""

from typing import Any

import numpy as np

from pirlite.dialects.decomposing import size_of
from pirlite.dialects.pd_op.reductions import accumulator
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.op import Op
from pirlite.ir.sizes import ceil_div, ensured
from pirlite.ir.types import expect_number
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, converted, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def _check(hop_length: int, axis: int) -> None:
    expect(0 < hop_length < 2**31, "a positive hop_length that fits int32", hop_length)
    expect(axis in (0, -1), "axis 0 or -1", axis)


class Frame(Op, name="pd_op.frame"):
    """The windows of `frame_length` that start every `hop_length` elements."""

    x: Value
    frame_length: int
    hop_length: int
    axis: int = -1

    def infer(self, x: TensorType) -> TensorType:
        _check(self.hop_length, self.axis)
        expect(x.rank, "a signal of rank 1 or more", x)
        size, length = x.shape[self.axis], self.frame_length
        fits = length > 0 and (size is None or ensured(length <= size))
        expect(fits, f"a frame_length from 1 to the length of {x}", length)
        count = None if size is None else (size - length) // self.hop_length + 1
        shape = [*x.shape[:-1], length, count] if self.axis else [count, length, *x.shape[1:]]
        return x.with_shape(shape)

    def reference(self, x: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(x, self.frame_length, self.axis)
        if self.axis:
            return windows[..., :: self.hop_length, :].mT.copy()
        return np.moveaxis(windows[:: self.hop_length], -1, 1).copy()

    def decomposition(self, b: Any, x: Value) -> Any:
        end = size_of(b, x, self.axis) - self.frame_length + 1
        # There is always a first frame, so that too short a signal is an error.
        starts = b.arange(0, b.maximum(end, 1) if isinstance(end, Value) else end, self.hop_length)
        within = b.arange(0, self.frame_length)
        if not self.axis:
            return b.gather_nd(x, (starts[:, None] + within)[..., None])
        frames = b.gather(x, b.flatten(within[:, None] + starts), len(x.shape) - 1)
        batch = [0] * (len(x.shape) - 1)
        return b.reshape(frames, [*batch, self.frame_length, size_of(b, starts, 0)])

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 11, unknown=(0, 1)), "frame_length": 4, "hop_length": 3}


class OverlapAdd(Op, name="pd_op.overlap_add"):
    """The sum of frames that start every `hop_length` elements."""

    x: Value
    hop_length: int
    axis: int = -1

    def infer(self, x: TensorType) -> TensorType:
        _check(self.hop_length, self.axis)
        expect_number(x)
        expect(x.rank >= 2, "frames of rank 2 or more", x)
        *batch, length, count = x.shape if self.axis else x.shape[::-1]
        fits = length is None or ensured(self.hop_length <= length)
        expect(fits, f"a hop_length of at most the frame length of {x}", self.hop_length)
        size = None if length is None or count is None else (count - 1) * self.hop_length + length
        return x.with_shape([*batch, size] if self.axis else [size, *batch[::-1]])

    def reference(self, x: Array) -> Array:
        frames, hop = widened(x if self.axis else x.T).mT, self.hop_length
        *batch, count, length = frames.shape
        # The signal is laid out in rows of one hop. Each frame adds a piece to several rows.
        pieces = ceil_div(length, hop)
        rows = np.zeros((*batch, count + pieces - 1, hop), accumulator(x.dtype))
        for row in range(pieces if x.size else 0):
            piece = frames[..., row * hop : (row + 1) * hop]
            rows[..., row : row + count, : piece.shape[-1]] += piece
        signal = rows.reshape(*batch, rows.shape[-2] * hop)[..., : (count - 1) * hop + length]
        return converted(signal if self.axis else signal.T, x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 5, 3), "hop_length": 2}
