"""Two-dimensional convolutions. The filter's layout does not depend on `data_format`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.dialects.pd_op.elementwise import widened
from pirlite.dialects.pd_op.image import DataFormat, ImageOp, PaddingAlgorithm, Window
from pirlite.dialects.samples import fed, image, weight
from pirlite.ir.attributes import Paddings, Pair
from pirlite.ir.errors import expect
from pirlite.ir.fields import Argument
from pirlite.ir.types import (
    Array,
    Shape,
    Size,
    TensorType,
    expect_one_dtype,
    expect_rank,
    may_equal,
)
from pirlite.ir.value import Value


class Convolution(ImageOp):
    filter: Value
    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"
    dilations: Pair = (1, 1)
    groups: int = 1
    data_format: DataFormat = "NCHW"

    def takes_epilogue(self) -> bool:
        return self.is_channels_last

    def windows(self, filter_shape: Sequence[int]) -> tuple[Window, Window]:
        return Window.pair(
            filter_shape[2:], self.strides, self.paddings, self.padding_algorithm, self.dilations
        )

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        """The filter that multiplies each output channel by its gain."""
        raise NotImplementedError

    def check_filter(self, x: TensorType, filter: TensorType) -> tuple[int, ...]:
        expect_one_dtype(x, filter)
        expect_rank("a filter", filter, 4)
        expect(all(filter.shape), "a filter of known shape, with no size of 0", filter)
        first = filter.sizes[0]
        expect(
            self.groups > 0 and first % self.groups == 0, f"groups to divide {first}", self.groups
        )
        return filter.sizes


class Conv2d(Convolution, name="pd_op.conv2d"):
    """The filter is [outputs, inputs of a group, height, width]."""

    def infer_nhwc(self, x: TensorType, filter: TensorType) -> Shape:
        outputs, group_inputs, _, _ = sizes = self.check_filter(x, filter)
        batch, height, width, channels = x.shape
        inputs = group_inputs * self.groups
        expect(
            may_equal(channels, inputs), f"{inputs} input channels for filter {filter}", channels
        )
        down, across = self.windows(sizes)
        return batch, down.positions(height), across.positions(width), outputs

    def reference_nhwc(self, x: Array, filter: Array) -> Array:
        shape = self.infer_nhwc(TensorType.of(x), TensorType.of(filter))
        result = np.zeros(TensorType(shape, x.dtype).sizes, widened(filter).dtype)
        down, across = self.windows(filter.shape)
        sides = [(0, 0), down.padding(x.shape[1]), across.padding(x.shape[2]), (0, 0)]
        padded = np.pad(widened(x), sides)
        grouped = widened(filter).reshape(self.groups, -1, *filter.shape[1:])
        for row, column in np.ndindex(filter.shape[2:]):
            rows, columns = _tap(down, row, result.shape[1]), _tap(across, column, result.shape[2])
            result += _mix(padded[:, rows, columns], grouped[..., row, column].swapaxes(1, 2))
        return result

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        return filter * gains.reshape(-1, 1, 1, 1)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": image(3), "filter": weight(20, 3, 3, 3), "strides": 2, "paddings": 1}
        yield {"x": image(7), "filter": weight(24, 7, 1, 1)}
        yield {"x": image(6), "filter": weight(9, 2, 2, 3), "groups": 3, "dilations": [2, 1]}
        yield {"x": image(4), "filter": weight(5, 4, 4, 2), "padding_algorithm": "SAME"}
        yield {"x": fed(1, 5, 6, 2), "filter": weight(3, 2, 3, 3), "data_format": "NHWC"}


class DepthwiseConv2d(Conv2d, name="pd_op.depthwise_conv2d"):
    """Paddle's name for a `conv2d` with a group for each input channel."""

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": image(19), "filter": weight(19, 1, 3, 3), "groups": 19, "paddings": 1}
        yield {"x": image(8), "filter": weight(8, 1, 5, 5), "groups": 8, "paddings": [2, 0, 1, 3]}
        yield {"x": image(3), "filter": weight(6, 1, 3, 3), "groups": 3, "strides": [2, 1]}


class Conv2dTranspose(Convolution, name="pd_op.conv2d_transpose"):
    """The filter is [inputs, outputs of a group, height, width]."""

    output_padding: Sequence[int] = ()
    output_size: Argument[Sequence[int]] = ()

    def infer_nhwc(self, x: TensorType, filter: TensorType) -> Shape:
        inputs, group_outputs, _, _ = sizes = self.check_filter(x, filter)
        batch, height, width, channels = x.shape
        expect(
            may_equal(channels, inputs), f"{inputs} input channels for filter {filter}", channels
        )
        for name in ("output_padding", "output_size"):
            given = list(self.settings[name])
            expect(
                len(given) in (0, 2) and min(given, default=0) >= 0, f"two sizes as {name}", given
            )
        down, across = self.windows(sizes)
        rows, columns = self._grown(0, down, height), self._grown(1, across, width)
        return batch, rows, columns, group_outputs * self.groups

    def _grown(self, axis: int, window: Window, size: Size) -> Size:
        wanted = self.output_size[axis] if self.output_size else None
        if size is None:
            return wanted
        expect(size > 0, "an image with rows and columns", "a size of 0")
        least = (size - 1) * window.stride + window.span - sum(window.padding(size))
        if wanted is None:
            wanted = least + (self.output_padding[axis] if self.output_padding else 0)
        else:
            most = least + window.stride - 1
            expect(least <= wanted <= most, f"an output_size from {least} to {most}", wanted)
        expect(wanted > 0, "padding that leaves some output", f"an output size of {wanted}")
        return wanted

    def reference_nhwc(self, x: Array, filter: Array) -> Array:
        shape = self.infer_nhwc(TensorType.of(x), TensorType.of(filter))
        batch, height, width, channels = TensorType(shape, x.dtype).sizes
        down, across = self.windows(filter.shape)
        (top, bottom), (left, right) = down.padding(x.shape[1]), across.padding(x.shape[2])
        grouped = widened(filter).reshape(self.groups, -1, *filter.shape[1:])
        padded_shape = batch, top + height + bottom, left + width + right, channels
        padded = np.zeros(padded_shape, grouped.dtype)
        for row, column in np.ndindex(filter.shape[2:]):
            rows, columns = _tap(down, row, x.shape[1]), _tap(across, column, x.shape[2])
            padded[:, rows, columns] += _mix(widened(x), grouped[..., row, column])
        return padded[:, top : top + height, left : left + width]

    def scaled_filter(self, filter: Array, gains: Array) -> Array:
        grouped = filter.reshape(self.groups, -1, *filter.shape[1:])
        return (grouped * gains.reshape(self.groups, 1, -1, 1, 1)).reshape(filter.shape)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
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
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": image(5), "filter": weight(5, 1, 4, 4), "strides": 2, "groups": 5}


def _tap(window: Window, tap: int, count: int) -> slice:
    """Where one tap falls in the padded image, as the window takes `count` places."""
    start = tap * window.dilation
    return slice(start, start + (count - 1) * window.stride + 1, window.stride)


def _mix(pixels: Array, matrices: Array) -> Array:
    """Multiply the channels of each group by that group's [inputs, outputs] matrix."""
    groups, inputs, outputs = matrices.shape
    rows = pixels.reshape(-1, groups, inputs)
    # With one input a group there is nothing to sum, and NumPy's matmul would be slow.
    mixed = (
        rows * matrices[:, 0] if inputs == 1 else (rows.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
    )
    result: Array = mixed.reshape(*pixels.shape[:3], groups * outputs)
    return result
