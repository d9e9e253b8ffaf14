"""These ops move data between an image's channels and its pixels, or reorder the channels."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.pd_op.image import DataFormat, ImageOp, Window
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Paddings, Pair
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_rank, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, Size, TensorType

_Ints = tuple[int, ...]


def divided(size: Size, parts: int, what: str) -> Size:
    """Returns `size // parts`, or None for a dynamic size. A remainder is an error."""
    divides = parts > 0 and (size is None or ensured(size % parts == 0))
    expect(divides, f"{what} to divide {size}", parts)
    return None if size is None else size // parts


class Shuffle(ImageOp):
    """Base of ops that are a reshape, a transpose and another reshape."""

    TAKES_INTEGERS: ClassVar[bool] = True

    def as_transpose(self, shape: _Ints) -> tuple[_Ints, _Ints]:
        """Returns the shape to split an NHWC shape into, and the permutation of the split axes."""
        raise NotImplementedError

    def reference_nhwc(self, x: Array) -> Array:
        split, order = self.as_transpose(x.shape)
        result = TensorType(self.infer_nhwc(TensorType.of(x)), x.dtype)
        return x.reshape(split).transpose(order).reshape(result.sizes)


class PixelShuffle(Shuffle, name="pd_op.pixel_shuffle"):
    """Moves each run of `upscale_factor` squared channels into a square of pixels."""

    upscale_factor: int
    data_format: DataFormat = "NCHW"

    def infer_nhwc(self, x: TensorType) -> Shape:
        (batch, height, width, channels), n = x.shape, self.upscale_factor
        fewer = divided(channels, n * abs(n), "the square of upscale_factor")
        return batch, product([height, n]), product([width, n]), fewer

    def as_transpose(self, shape: _Ints) -> tuple[_Ints, _Ints]:
        n = self.upscale_factor
        return (*shape[:3], shape[3] // n**2, n, n), (0, 1, 4, 2, 5, 3)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(8, 2, 3), "upscale_factor": 2}


class PixelUnshuffle(Shuffle, name="pd_op.pixel_unshuffle"):
    """The inverse of `pixel_shuffle`."""

    downscale_factor: int
    data_format: DataFormat = "NCHW"

    def infer_nhwc(self, x: TensorType) -> Shape:
        (batch, *sizes, channels), n = x.shape, self.downscale_factor
        smaller = (divided(size, n, "downscale_factor") for size in sizes)
        return batch, *smaller, product([channels, n, n])

    def as_transpose(self, shape: _Ints) -> tuple[_Ints, _Ints]:
        (batch, height, width, channels), n = shape, self.downscale_factor
        return (batch, height // n, n, width // n, n, channels), (0, 1, 3, 5, 2, 4)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3, 4, 6), "downscale_factor": 2}


class ChannelShuffle(Shuffle, name="pd_op.channel_shuffle"):
    """Interleaves groups of channels."""

    groups: int
    data_format: DataFormat = "NCHW"

    def infer_nhwc(self, x: TensorType) -> Shape:
        divided(x.shape[3], self.groups, "groups")
        return x.shape

    def as_transpose(self, shape: _Ints) -> tuple[_Ints, _Ints]:
        return (*shape[:3], self.groups, shape[3] // self.groups), (0, 1, 2, 4, 3)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(6, 2, 3), "groups": 2}


class Unfold(Op, name="pd_op.unfold"):
    """Copies each sliding window of an NCHW image into a column (im2col).

    Four `paddings` are [top, left, bottom, right].
    """

    x: Value
    kernel_sizes: Pair
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0, 0, 0)
    dilations: Pair = (1, 1)

    def windows(self) -> list[Window]:
        sides = [*self.paddings[::2], *self.paddings[1::2]]
        return Window.each(self.kernel_sizes, self.strides, sides, dilations=self.dilations)

    def infer(self, x: TensorType) -> TensorType:
        expect_rank("an image batch", x, 4)
        places = product(map(Window.positions, self.windows(), x.shape[2:]))
        return x.with_shape((x.shape[0], product([x.shape[1], *self.kernel_sizes]), places))

    def reference(self, x: Array) -> Array:
        windows, sizes = self.windows(), x.shape[2:]
        counts = [count or 0 for count in map(Window.positions, windows, sizes)]
        padded = np.pad(x, [(0, 0), (0, 0), *map(Window.padding, windows, sizes)])
        taps = np.ndindex(*self.kernel_sizes)
        columns = np.stack(
            [padded[:, :, *map(Window.tap, windows, tap, counts)] for tap in taps], 2
        )
        return columns.reshape(self.infer(TensorType.of(x)).sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "kernel_sizes": [2, 3], "strides": 2, "paddings": [1, 0, 2, 1]}
        yield {"x": fed(1, 2, 5, 5), "kernel_sizes": 2, "dilations": 2, "paddings": 1}
