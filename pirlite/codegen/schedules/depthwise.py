"""Depthwise convolutions in NHWC: each lane is a channel."""

from collections.abc import Iterator, Sequence

import numpy as np

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.anchored import Anchor, Epilogue
from pirlite.codegen.schedules.base import ceil_div
from pirlite.codegen.schedules.convolution import constant_filter, has_usable_filter
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.value import Value
from pirlite.kernels.launch import Buffer, Call, Launch
from pirlite.kernels.memory import aligned_copy

_PIXELS = 8


def _depthwise(
    k: KernelBuilder, channels: int, down: Window, across: Window, epilogue: Epilogue
) -> None:
    """A task is an output row. A tile is a few neighbouring pixels, which share their loads."""
    x, filter, zeros = k.buffers("x", "filter", "zeros")
    store = epilogue.declare(k)
    height, width, top_padding, left_padding = k.sizes("height", "width", "top", "left")
    out_height, out_width = k.sizes("out_height", "out_width")
    # For each input column of a tile: the (pixel, tap) pairs that read it.
    readers: dict[int, list[tuple[int, int]]] = {}
    for pixel, tap in np.ndindex(_PIXELS, across.taps):
        readers.setdefault(pixel * across.stride + tap * across.dilation, []).append((pixel, tap))

    for task in k.tasks():
        image, row = k.unravel(task, [0, out_height])
        top = row * down.stride - top_padding
        # Rows of padding add nothing, so their taps are skipped.
        first_tap = (k.max(0 - top, 0) + (down.dilation - 1)) // down.dilation
        end_tap = k.min((k.max(height - top, 0) + (down.dilation - 1)) // down.dilation, down.taps)
        for column in k.range(0, out_width, _PIXELS):
            left = column * across.stride - left_padding
            fits = (left >= 0) & (left + max(readers) < width) & (column + _PIXELS <= out_width)
            for is_inside in k.either(fits):
                for channel, count in k.vectors(channels):
                    sums = [k.variable(k.constant(0.0)) for _ in range(_PIXELS)]
                    for tap_row in k.range(first_tap, end_tap):
                        y = image * height + top + tap_row * down.dilation
                        line = x + (y * width + left) * channels + channel
                        taps = filter + tap_row * across.taps * channels + channel
                        weights = [k.load(taps + t * channels, count) for t in range(across.taps)]
                        for offset, pairs in sorted(readers.items()):
                            source = line + offset * channels
                            if not is_inside:
                                source = k.select((left + offset).within(width), source, zeros)
                            element = k.load(source, count)
                            for pixel, tap in pairs:
                                sums[pixel].value = k.fma(element, weights[tap], sums[pixel].value)
                    start = (task * out_width + column) * channels
                    for pixel, sum in enumerate(sums):
                        if is_inside or pixel == 0:
                            store(sum.value, start + pixel * channels, channel, count)
                            continue
                        with k.when(column + pixel < out_width):
                            store(sum.value, start + pixel * channels, channel, count)


class Depthwise(Anchor):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        self.down, self.across = op.windows(filter.shape)
        self.filter = aligned_copy(filter[:, 0].transpose(1, 2, 0))
        self.zeros = np.zeros(compile.target.lanes, np.float32)
        vectors = ceil_div(op.groups, compile.target.lanes)
        self.pixel_cycles = vectors * (self.down.taps * self.across.taps + 8) // 2
        self.kernel = compile(_depthwise, op.groups, self.down, self.across, epilogue)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        return operands[1].shape[:2] == (op.groups, 1) and has_usable_filter(operands)

    def launches(self, call: Call, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, out = call.inputs[0], call.output
        batch, height, width, _ = x.shape
        _, out_height, out_width, _ = out.shape
        yield self.kernel.launch(
            batch * out_height,
            out_width * self.pixel_cycles,
            x=x,
            filter=self.filter,
            zeros=self.zeros,
            out=out,
            extras=extras,
            height=height,
            width=width,
            top=self.down.padding(height)[0],
            left=self.across.padding(width)[0],
            out_height=out_height,
            out_width=out_width,
        )
