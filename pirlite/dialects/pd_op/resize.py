"""Resizing images."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from pirlite.dialects.pd_op.image import DataFormat, ImageOp
from pirlite.dialects.samples import image
from pirlite.ir.errors import expect
from pirlite.ir.fields import Argument
from pirlite.ir.types import Array, Shape, Size, TensorType


class NearestInterp(ImageOp, name="pd_op.nearest_interp"):
    """Nearest-neighbour resize.

    The first that is given sets the size: `size_tensor`, `out_size`, `scale_tensor`, `scale`,
    or `out_h` and `out_w`.
    """

    out_size: Argument[Sequence[int]] = ()
    size_tensor: Argument[Sequence[int]] = ()
    scale_tensor: Argument[Sequence[float]] = ()
    data_format: DataFormat = "NCHW"
    out_d: int = -1
    out_h: int = -1
    out_w: int = -1
    scale: Sequence[float] = ()
    interp_method: Literal["nearest"] = "nearest"
    align_corners: bool = False
    align_mode: int = 1

    def takes_epilogue(self) -> bool:
        return self.is_channels_last

    def _factor(self, axis: int) -> float | None:
        factors = self.scale_tensor or self.scale
        if self.size_tensor or self.out_size or not factors:
            return None
        is_valid = len(factors) <= 2 and all(0 < factor < 2**31 for factor in factors)
        expect(is_valid, "one or two positive scales", list(factors))
        return factors[axis % len(factors)]

    def _resized(self, axis: int, size: Size) -> Size:
        expect(size != 0, "an image with rows and columns", "a size of 0")
        if (factor := self._factor(axis)) is not None:
            resized = None if size is None else int(size * factor)
            expect(resized != 0, "a scale that leaves some output", f"{factor} for size {size}")
            return resized
        sizes = self.size_tensor or self.out_size or (self.out_h, self.out_w)
        expect(len(sizes) == 2 and min(sizes) > 0, "a scale or a height and a width", list(sizes))
        return sizes[axis]

    def sources(self, height: int, width: int) -> tuple[Array, Array]:
        """The input row that each output row copies, and the same for columns."""
        if (self._resized(0, height), self._resized(1, width)) == (height, width):
            # Paddle then copies the image, whatever the scale.
            return np.arange(height, dtype=np.int64), np.arange(width, dtype=np.int64)
        return self._sources_along(0, height), self._sources_along(1, width)

    def _sources_along(self, axis: int, size: int) -> Array:
        """In float32, as Paddle does it: the rounding decides which pixel is picked."""
        count = self._resized(axis, size) or 0
        positions = np.arange(count, dtype=np.float32)
        picked: Array
        if self.align_corners:
            step = np.float32(size - 1) / np.float32(max(count - 1, 1))
            picked = (positions * step).astype(np.float64) + 0.5
        elif (factor := self._factor(axis)) is not None:
            picked = positions * np.float32(1 / factor)
        else:
            picked = positions * (np.float32(size) / np.float32(count))
        return np.minimum(picked.astype(np.int64), size - 1)

    def infer_nhwc(self, x: TensorType) -> Shape:
        batch, height, width, channels = x.shape
        return batch, self._resized(0, height), self._resized(1, width), channels

    def reference_nhwc(self, x: Array) -> Array:
        rows, columns = self.sources(x.shape[1], x.shape[2])
        return x.take(rows, 1).take(columns, 2)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": image(11), "scale": [2.0, 1.5]}
        yield {"x": image(3), "out_h": 4, "out_w": 17}
        yield {"x": image(8), "out_size": [13, 1], "align_corners": True}
