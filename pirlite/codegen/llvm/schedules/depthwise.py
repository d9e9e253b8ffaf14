"""Computes depthwise NHWC convolutions, with one channel in each vector lane."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.function import Variable
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import Store, declare_epilogue
from pirlite.codegen.llvm.schedules.filters import constant_filter, has_usable_filter
from pirlite.codegen.llvm.schedules.gemm import pack_panels
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import ceil_div, minimum, round_up, select
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.target import Target

_PIXELS = 8
_BAND_ROWS = 8
_CACHE_BYTES = 200_000
"""If a window's input rows take fewer bytes, they stay cached from one output row to the next."""


@attrs.frozen
class DepthwiseForm:
    """The compile-time parameters of a depthwise convolution.

    A register tile is `rows` by `pixels` outputs, which share their loads.
    """

    channels: int
    lanes: int
    down: Window
    across: Window
    rows: int
    pixels: int

    @staticmethod
    def of(op: Conv2d, target: Target) -> "DepthwiseForm":
        down, across = op.windows(op.filter.tensor_type.sizes)
        width = op.result.shape[2]
        pixels = ceil_div(width, ceil_div(width, _PIXELS)) if width else _PIXELS
        shares_rows = down.stride == down.dilation == 1 and down.taps > 1
        has_room = 2 * (pixels + across.taps) < target.registers
        rows = 2 if shares_rows and has_room and op.result.shape[1] not in (1, 3) else 1
        return DepthwiseForm(op.groups, target.lanes, down, across, rows, pixels)

    def constants(self, filter: Array) -> dict[str, Any]:
        packed = pack_panels(filter.reshape(self.channels, -1).T, self.lanes)
        return {"filter": packed, "zeros": np.zeros(self.lanes, np.float32)}

    def arguments(self, x: Buffer) -> dict[str, Any]:
        _, height, width, _ = x.shape
        top, left = self.down.padding(height)[0], self.across.padding(width)[0]
        return {"x": x, "height": height, "width": width, "top": top, "left": left}


def _readers(pixels: int, across: Window) -> dict[int, list[tuple[int, int]]]:
    """Maps each input column of a tile, in order, to the (pixel, tap) pairs that read it."""
    readers: dict[int, list[tuple[int, int]]] = {}
    for pixel, tap in np.ndindex(pixels, across.taps):
        readers.setdefault(pixel * across.stride + tap * across.dilation, []).append((pixel, tap))
    return dict(sorted(readers.items()))


class DepthwiseTiles:
    """Emits the register tiles of a depthwise convolution."""

    def __init__(self, k: KernelBuilder, fixed: DepthwiseForm) -> None:
        self.k, self.fixed, self.row_weights = k, fixed, fixed.across.taps * k.lanes
        self.x, self.filter, self.zeros = k.buffers("x", "filter", "zeros")
        self.height, self.width, self.top, self.left = k.sizes("height", "width", "top", "left")

    def patch(
        self,
        store: Store,
        image: Int,
        rows: Sequence[Int],
        columns: Sequence[Int],
        first: Int,
        line: Int,
    ) -> None:
        """Computes and stores the outputs of an image in the ranges `rows` and `columns`.

        They are stored from pixel `first` on, with `line` pixels to a row. Tiles are visited
        downwards first, while the input rows that they share are in the cache.
        """
        k, fixed = self.k, self.fixed
        for is_wide in k.either(columns[1] - columns[0] >= fixed.pixels):
            shape = (fixed.rows, fixed.pixels) if is_wide else (1, 1)
            for start in k.range(columns[0], columns[1], shape[1]):
                column = k.min(start, columns[1] - shape[1])  # the last tile overlaps
                for row in k.range(rows[0], rows[1], shape[0]):
                    corner = first + (row - rows[0]) * line + (column - columns[0])
                    # A row past the end is stored first, at the last row, which overwrites it.
                    starts = [corner + k.min(y, rows[1] - row - 1) * line for y in range(shape[0])]
                    for channel, count in k.vectors(fixed.channels):
                        sums = self.sums(shape, (image, row, column), channel, count)
                        for at, pixels in reversed(list(zip(starts, sums, strict=True))):
                            for x, sum in enumerate(pixels):
                                start_of_pixel = at * fixed.channels + x * fixed.channels
                                store(sum.value, start_of_pixel, channel, count)

    def sums(
        self, shape: tuple[int, int], place: Sequence[Int], channel: Index, count: Index
    ) -> list[list[Variable[Vector]]]:
        k, fixed, down = self.k, self.fixed, self.fixed.down
        (rows, pixels), (image, row, column) = shape, place
        top, left = row * down.stride - self.top, column * fixed.across.stride - self.left
        # Rows of padding add nothing, so they are skipped.
        least, most = (
            (k.max(edge - top, 0) + (down.dilation - 1)) // down.dilation
            for edge in (0, self.height)
        )
        sums = [[k.variable(k.constant(0.0)) for _ in range(pixels)] for _ in range(rows)]
        corner = self.x + (
            ((image * self.height + top) * self.width + left) * fixed.channels + channel
        )
        step = self.width * (down.dilation * fixed.channels)
        weights = self.filter + channel * (down.taps * fixed.across.taps)
        # The first input row serves only the upper outputs, and the last only the lower ones.
        ends = sorted({*range(rows), *range(down.taps, down.taps + rows)})
        for start, end in itertools.pairwise(ends):
            users = {y: sums[y] for y in range(rows) if 0 <= start - y < down.taps}
            first = k.max(least, start)
            lines = corner + first * step, step
            taps = weights + first * self.row_weights, self.row_weights
            for line, row_taps in k.walk(k.min(most, end) - first, lines, taps):
                self.add_row(users, line, row_taps, left, count)
        return sums

    def add_row(
        self,
        sums: dict[int, list[Variable[Vector]]],
        line: Floats,
        taps: Floats,
        left: Int,
        count: Index,
    ) -> None:
        k, fixed = self.k, self.fixed
        weights = {
            (y, tap): k.load(taps + (tap * k.lanes - y * self.row_weights))
            for y, tap in itertools.product(sums, range(fixed.across.taps))
        }
        across, readers = fixed.across, _readers(len(next(iter(sums.values()))), fixed.across)
        most_before, most_after = across.explicit_padding or (across.span // 2, across.span // 2)
        for offset, pairs in readers.items():
            source = line + offset * fixed.channels
            if offset < most_before or offset > max(readers) - most_after:  # may be padding
                source = k.select((left + offset).is_within(self.width), source, self.zeros)
            element = k.load(source, count)
            for y, (pixel, tap) in itertools.product(sums, pairs):
                sums[y][pixel].value = k.fma(element, weights[y, tap], sums[y][pixel].value)


def _depthwise(k: KernelBuilder, fixed: DepthwiseForm, epilogue: Epilogue) -> None:
    """Emits the kernel. A task is a band of output rows."""
    tiles, store = DepthwiseTiles(k, fixed), declare_epilogue(k, epilogue)
    height, width, bands = k.sizes("out_height", "out_width", "bands")
    tall = (height + (fixed.rows - 1)) // fixed.rows
    for task in k.tasks():
        image, band = k.unravel(task, [bands])
        rows = [k.min(tall * each // bands * fixed.rows, height) for each in (band, band + 1)]
        first = (image * height + rows[0]) * width
        tiles.patch(store, image, rows, (k.integer(0), width), first, width)


class DepthwiseSchedule(EpilogueSchedule):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        self.fixed = fixed = DepthwiseForm.of(op, compile.target)
        self.constants = fixed.constants(constant_filter(operands))
        taps = fixed.down.taps * fixed.across.taps
        self.pixel_cycles = ceil_div(op.groups, fixed.lanes) * (taps + 8) // 2
        self.kernel = compile(_depthwise, fixed, epilogue)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        return operands[1].shape[:2] == (op.groups, 1) and has_usable_filter(operands)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        fixed, x, (batch, height, width, _) = self.fixed, call.inputs[0], call.output.shape
        is_cached = fixed.down.taps * math.prod(x.shape[2:]) * 4 <= _CACHE_BYTES
        bands = ceil_div(height, select(is_cached, fixed.rows, _BAND_ROWS))
        bands = minimum(ceil_div(height, fixed.rows), round_up(bands, call.threads))
        yield self.kernel.launch(
            batch * bands,
            height // bands * width * self.pixel_cycles,
            bands=bands,
            out=call.output,
            extras=extras,
            out_height=height,
            out_width=width,
            **self.constants,
            **fixed.arguments(x),
        )
