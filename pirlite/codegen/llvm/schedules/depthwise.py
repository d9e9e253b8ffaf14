"""Depthwise convolutions in NHWC: each lane is a channel."""

from collections.abc import Iterator, Sequence

import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.function import Variable
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.filters import constant_filter, has_usable_filter
from pirlite.codegen.llvm.schedules.gemm import pack_panels
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import ceil_div, minimum, round_up, select
from pirlite.ir.value import Value

_PIXELS = 7
_BAND_ROWS = 8
_CACHE_BYTES = 200_000
"""If a window's rows take less, they stay in the cache from one output row to the next."""


def _depthwise(
    k: KernelBuilder, channels: int, down: Window, across: Window, epilogue: Epilogue
) -> None:
    """A tile is a few neighbouring pixels, which share their loads.

    A task is a band of rows. It goes down the band before it goes across, while the rows that the
    tiles share are in the cache.
    """
    x, filter, zeros = k.buffers("x", "filter", "zeros")
    store = declare_epilogue(k, epilogue)
    height, width, top_padding, left_padding = k.sizes("height", "width", "top", "left")
    out_height, out_width, bands = k.sizes("out_height", "out_width", "bands")
    most_before, most_after = across.explicit_padding or (across.span // 2, across.span // 2)
    row_weights = across.taps * k.lanes

    def add_row(
        sums: list[Variable[Vector]], line: Floats, taps: Floats, left: Int, count: Index
    ) -> None:
        weights = [k.load(taps + tap * k.lanes) for tap in range(across.taps)]
        readers = _readers(len(sums), across)
        for offset, pairs in readers.items():
            source = line + offset * channels
            if offset < most_before or offset > max(readers) - most_after:  # may be padding
                source = k.select((left + offset).is_within(width), source, zeros)
            element = k.load(source, count)
            for pixel, tap in pairs:
                sums[pixel].value = k.fma(element, weights[tap], sums[pixel].value)

    def tile(image: Int, row: Int, column: Int, pixels: int) -> None:
        top, left = row * down.stride - top_padding, column * across.stride - left_padding
        # Rows of padding add nothing, so their taps are skipped.
        first_tap = (k.max(0 - top, 0) + (down.dilation - 1)) // down.dilation
        end_tap = k.min((k.max(height - top, 0) + (down.dilation - 1)) // down.dilation, down.taps)
        corner = x + ((image * height + top + first_tap * down.dilation) * width + left) * channels
        target = ((image * out_height + row) * out_width + column) * channels
        for channel, count in k.vectors(channels):
            sums = [k.variable(k.constant(0.0)) for _ in range(pixels)]
            lines = corner + channel, width * (down.dilation * channels)
            weights = filter + channel * down.taps * across.taps + first_tap * row_weights
            for line, taps in k.walk(end_tap - first_tap, lines, (weights, row_weights)):
                add_row(sums, line, taps, left, count)
            for pixel, sum in enumerate(sums):
                store(sum.value, target + pixel * channels, channel, count)

    for task in k.tasks():
        image, band = k.unravel(task, [bands])
        for is_wide in k.either(out_width >= _PIXELS):
            pixels = _PIXELS if is_wide else 1
            for start in k.range(0, out_width, pixels):
                for row in k.range(out_height * band // bands, out_height * (band + 1) // bands):
                    # The last tile overlaps the one before.
                    tile(image, row, k.min(start, out_width - pixels), pixels)


def _readers(pixels: int, across: Window) -> dict[int, list[tuple[int, int]]]:
    """For each input column of a tile, in order: the (pixel, tap) pairs that read it."""
    readers: dict[int, list[tuple[int, int]]] = {}
    for pixel, tap in np.ndindex(pixels, across.taps):
        readers.setdefault(pixel * across.stride + tap * across.dilation, []).append((pixel, tap))
    return dict(sorted(readers.items()))


class DepthwiseSchedule(EpilogueSchedule):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        self.down, self.across = op.windows(filter.shape)
        self.filter = pack_panels(filter.reshape(op.groups, -1).T, compile.target.lanes)
        self.zeros = np.zeros(compile.target.lanes, np.float32)
        vectors = ceil_div(op.groups, compile.target.lanes)
        self.pixel_cycles = vectors * (self.down.taps * self.across.taps + 8) // 2
        self.kernel = compile(_depthwise, op.groups, self.down, self.across, epilogue)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        return operands[1].shape[:2] == (op.groups, 1) and has_usable_filter(operands)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, out = call.inputs[0], call.output
        batch, height, width, _ = x.shape
        _, out_height, out_width, _ = out.shape
        is_cached = self.down.taps * width * x.shape[3] * 4 <= _CACHE_BYTES
        band_rows = select(is_cached, 1, _BAND_ROWS)
        bands = minimum(out_height, round_up(ceil_div(out_height, band_rows), call.threads))
        yield self.kernel.launch(
            batch * bands,
            out_height // bands * out_width * self.pixel_cycles,
            bands=bands,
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
