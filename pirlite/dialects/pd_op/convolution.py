"""These ops are convolutions. The filter's layout does not depend on `data_format`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.pd_op.image import (
    DataFormat,
    DataFormat3d,
    ImageOp,
    PaddingAlgorithm,
    Window,
    expect_pixels,
)
from pirlite.dialects.samples import Samples, fed, image, weight
from pirlite.ir.attributes import Paddings, Paddings3d, Pair, Triple
from pirlite.ir.fields import IntList
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_one_dtype, expect_rank, may_equal, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, is_half, widened
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Shape, Size, TensorType


class Convolution(ImageOp):
    """Base of ordinary and transposed convolutions."""

    filter: Value
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"
    dilations: Pair = (1, 1)
    groups: int = 1
    data_format: DataFormat = "NCHW"

    def takes_epilogue(self) -> bool:
        return self.is_channels_last and self.RANKS == (4,)

    def decomposition(self, b: Any, x: Value, filter: Value) -> Value | None:
        """Computes a convolution of 16-bit floats in float32. Any other is a core op."""
        if not is_half(x.dtype):
            return None
        wide = b.op(type(self), b.cast(x, "float32"), b.cast(filter, "float32"), **self.settings)
        result: Value = b.cast(wide, x.dtype)
        return result

    def windows(self, filter_shape: Sequence[int]) -> list[Window]:
        return Window.each(
            filter_shape[2:], self.strides, self.paddings, self.padding_algorithm, self.dilations
        )

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        """Returns the filter with the weights of each output channel multiplied by its gain."""
        raise NotImplementedError

    def check_filter(self, x: TensorType, filter: TensorType) -> list[Window] | None:
        """Checks the filter. Returns each axis's window, or None if a kernel size is dynamic."""
        expect_one_dtype(x, filter)
        expect_rank("a filter", filter, x.rank)
        expect(0 not in filter.shape, "a filter with no size of 0", filter)
        first = filter.shape[0] or 0
        expect(
            self.groups > 0 and first % self.groups == 0, f"groups to divide {first}", self.groups
        )
        return None if None in filter.shape[2:] else self.windows([n or 0 for n in filter.shape])


class Conv2d(Convolution, name="pd_op.conv2d"):
    """A 2-D convolution.

    The filter is [output channels, input channels / groups, height, width].
    """

    def infer_nhwc(self, x: TensorType, filter: TensorType) -> Shape:
        windows, (outputs, group_inputs, *_) = self.check_filter(x, filter), filter.shape
        batch, *spatial, channels = x.shape
        inputs = product([group_inputs, self.groups])
        if not may_equal(channels, inputs):
            raise mismatch(f"{inputs} input channels for filter {filter}", channels)
        places = map(Window.positions, windows, spatial) if windows else [None] * len(spatial)
        return batch, *places, outputs

    def reference_nhwc(self, x: Array, filter: Array) -> Array:
        shape = self.infer_nhwc(TensorType.of(x), TensorType.of(filter))
        result = np.zeros(TensorType(shape, x.dtype).sizes, widened(filter).dtype)
        windows = self.windows(filter.shape)
        padded = np.pad(widened(x), [(0, 0), *map(Window.padding, windows, x.shape[1:]), (0, 0)])
        grouped = widened(filter).reshape(self.groups, -1, *filter.shape[1:])
        for tap in np.ndindex(filter.shape[2:]):
            pixels = padded[:, *map(Window.tap, windows, tap, result.shape[1:])]
            result += _mix(pixels, grouped[..., *tap].swapaxes(1, 2))
        return result

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        return filter * gains.reshape(-1, 1, 1, 1)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "filter": weight(20, 3, 3, 3), "strides": 2, "paddings": 1}
        yield {"x": image(7), "filter": weight(24, 7, 1, 1)}
        yield {"x": image(6), "filter": weight(9, 2, 2, 3), "groups": 3, "dilations": [2, 1]}
        yield {"x": image(4), "filter": weight(5, 4, 4, 2), "padding_algorithm": "SAME"}
        yield {"x": fed(1, 5, 6, 2), "filter": weight(3, 2, 3, 3), "data_format": "NHWC"}


class DepthwiseConv2d(Conv2d, name="pd_op.depthwise_conv2d"):
    """Paddle's name for a `conv2d` with a group for each input channel."""

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(19), "filter": weight(19, 1, 3, 3), "groups": 19, "paddings": 1}
        yield {"x": image(8), "filter": weight(8, 1, 5, 5), "groups": 8, "paddings": [2, 0, 1, 3]}
        yield {"x": image(3), "filter": weight(6, 1, 3, 3), "groups": 3, "strides": [2, 1]}


class Conv3d(Conv2d, name="pd_op.conv3d"):
    """A 3-D convolution, otherwise as `conv2d`."""

    RANKS: ClassVar[tuple[int, ...]] = (5,)

    strides: Triple = (1, 1, 1)
    paddings: Paddings3d = (0, 0, 0)
    dilations: Triple = (1, 1, 1)
    data_format: DataFormat3d = "NCDHW"  # type: ignore[assignment]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 4, 4, 5, 6), "filter": weight(6, 2, 2, 3, 3), "groups": 2, "paddings": 1}


class Conv2dTranspose(Convolution, name="pd_op.conv2d_transpose"):
    """A transposed 2-D convolution.

    The filter is [input channels, output channels / groups, height, width].
    """

    output_padding: Sequence[int] = ()
    output_size: IntList = ()

    def infer_nhwc(self, x: TensorType, filter: TensorType) -> Shape:
        windows, (inputs, group_outputs, *_) = self.check_filter(x, filter), filter.shape
        batch, *spatial, channels = x.shape
        if not may_equal(channels, inputs):
            raise mismatch(f"{inputs} input channels for filter {filter}", channels)
        for name in ("output_padding", "output_size"):
            given = list(getattr(self, name))
            is_valid = len(given) in (0, len(spatial)) and all(
                n is None or ensured(n >= 0) for n in given
            )
            expect(is_valid, f"{len(spatial)} sizes as {name}", given)
        axes = range(len(spatial))
        grown = map(self._grown, axes, windows, spatial) if windows else [None] * len(spatial)
        return batch, *grown, product([group_outputs, self.groups])

    def _grown(self, axis: int, window: Window, size: Size) -> Size:
        """Returns the output size along one spatial axis."""
        wanted = self.output_size[axis] if self.output_size else None
        if size is None or (self.output_size and wanted is None):
            return wanted
        expect_pixels(size)
        least = (size - 1) * window.stride + window.span - sum(window.padding(size))
        if wanted is None:
            wanted = least + (self.output_padding[axis] if self.output_padding else 0)
        else:
            most = least + window.stride - 1
            expect(
                ensured((least <= wanted) & (wanted <= most)),
                f"an output_size from {least} to {most}",
                wanted,
            )
        expect(
            ensured(wanted > 0), "padding that leaves some output", f"an output size of {wanted}"
        )
        return wanted

    def reference_nhwc(self, x: Array, filter: Array) -> Array:
        shape = self.infer_nhwc(TensorType.of(x), TensorType.of(filter))
        batch, *sizes, channels = TensorType(shape, x.dtype).sizes
        windows = self.windows(filter.shape)
        sides = list(zip(map(Window.padding, windows, x.shape[1:]), sizes, strict=True))
        grouped = widened(filter).reshape(self.groups, -1, *filter.shape[1:])
        padded_sizes = (before + size + after for (before, after), size in sides)
        padded = np.zeros((batch, *padded_sizes, channels), grouped.dtype)
        for tap in np.ndindex(filter.shape[2:]):
            mixed = _mix(widened(x), grouped[..., *tap])
            padded[:, *map(Window.tap, windows, tap, x.shape[1:])] += mixed
        return padded[:, *(slice(before, before + size) for (before, _), size in sides)]

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        grouped = filter.reshape(self.groups, -1, *filter.shape[1:])
        return (grouped * gains.reshape(self.groups, 1, -1, 1, 1)).reshape(filter.shape)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(6), "filter": weight(6, 10, 2, 2), "strides": 2}
        yield {"x": image(4), "filter": weight(4, 3, 3, 3), "strides": 2, "output_padding": [1, 0]}
        yield {
            "x": image(4),
            "filter": weight(4, 3, 3, 1),
            "strides": 3,
            "paddings": 1,
            "groups": 2,
        }
        yield {"x": image(2), "filter": weight(2, 1, 3, 2), "strides": 2, "dilations": [2, 3]}


class DepthwiseConv2dTranspose(Conv2dTranspose, name="pd_op.depthwise_conv2d_transpose"):
    """Paddle's name for a `conv2d_transpose` with a group for each input channel."""

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(5), "filter": weight(5, 1, 4, 4), "strides": 2, "groups": 5}


class Conv3dTranspose(Conv2dTranspose, name="pd_op.conv3d_transpose"):
    """As `conv2d_transpose`, in 3-D. Paddle still calls the layouts NCHW and NHWC."""

    RANKS: ClassVar[tuple[int, ...]] = (5,)

    strides: Triple = (1, 1, 1)
    paddings: Paddings3d = (0, 0, 0)
    dilations: Triple = (1, 1, 1)
    output_size: Sequence[int] = ()

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 4, 2, 3, 4), "filter": weight(4, 3, 2, 3, 3), "strides": 2}


def _mix(pixels: Array, matrices: Array) -> Array:
    """Multiplies the channels of each group by that group's [inputs, outputs] matrix."""
    groups, inputs, outputs = matrices.shape
    rows = pixels.reshape(-1, groups, inputs)
    # With one input channel per group there is nothing to sum, and NumPy's matmul would be slow.
    mixed = (
        rows * matrices[:, 0] if inputs == 1 else (rows.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
    )
    result: Array = mixed.reshape(*pixels.shape[:-1], groups * outputs)
    return result
