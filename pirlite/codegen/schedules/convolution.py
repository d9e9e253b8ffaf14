"""Dense and grouped convolutions in NHWC, as products whose rows are output pixels."""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import dot
from pirlite.codegen.schedules.epilogue import declare_epilogue
from pirlite.codegen.schedules.filters import constant_filter, has_usable_filter
from pirlite.codegen.schedules.gemm import MOST_BLOCK_TILES, Blocks, Sums, Tile
from pirlite.codegen.schedules.matmul import Matrices, Multiplier
from pirlite.codegen.values import Int, Words
from pirlite.dialects.pd_op.convolution import Conv2d, Convolution
from pirlite.ir.dtypes import Array
from pirlite.ir.value import Value
from pirlite.kernels.anchored import Anchor, Epilogue
from pirlite.kernels.launch import Buffer, Call, Launch
from pirlite.kernels.sizes import ceil_div

_TABLE_WORDS = 4096
"""The table of a block is on the stack, which may be small."""


@attrs.frozen
class Filtering:
    """What the program fixes about a convolution."""

    tile: Tile
    groups: int
    group_inputs: int
    group_outputs: int
    taps: tuple[int, int]
    strides: tuple[int, int]
    dilations: tuple[int, int]

    @property
    def most_block_tiles(self) -> int:
        fitting = _TABLE_WORDS // (self.tile.rows * (math.prod(self.taps) + 1))
        return max(1, min(fitting, MOST_BLOCK_TILES))


class _Table:
    """For each pixel of a block: where each tap reads, and then where the pixel is written.

    A tap that falls in the padding points at zeros, so the products need no branch.
    """

    def __init__(self, k: KernelBuilder, fixed: Filtering) -> None:
        self.k, self.fixed, self.taps = k, fixed, math.prod(fixed.taps)
        self.x, self.zeros = k.buffers("x", "zeros")
        self.height, self.width, self.top, self.left = k.sizes("height", "width", "top", "left")
        self.down, self.across = k.size_list("positions", 2)
        self.out_start, *self.out_strides = k.size_list("placement", 4)
        self.words = k.words_on_stack(fixed.most_block_tiles * fixed.tile.rows * (self.taps + 1))

    def entry(self, pixel: Int) -> Words:
        return self.words + pixel * (self.taps + 1)

    def fill(self, first: Int, count: Int) -> None:
        k = self.k
        image, row, column = map(k.variable, k.unravel(first, [self.down, self.across]))
        for pixel in k.range(0, count):
            entry, position = self.entry(pixel), [image.value, row.value, column.value]
            self._list_taps(entry, *position)
            entry[self.taps] = self.out_start + dot(position, self.out_strides)
            column.value += 1
            with k.when(column.value.equals(self.across)):
                column.value, row.value = k.integer(0), row.value + 1
                with k.when(row.value.equals(self.down)):
                    row.value, image.value = k.integer(0), image.value + 1

    def _list_taps(self, entry: Words, image: Int, row: Int, column: Int) -> None:
        k, fixed = self.k, self.fixed
        channels = fixed.groups * fixed.group_inputs
        top, left = row * fixed.strides[0] - self.top, column * fixed.strides[1] - self.left
        shifts = [tap * fixed.dilations[1] for tap in range(fixed.taps[1])]
        bottom, right = (
            top + (fixed.taps[0] - 1) * fixed.dilations[0],
            left + max(shifts, default=0),
        )
        corner = self.x + ((image * self.height + top) * self.width + left) * channels
        line_step = self.width * (fixed.dilations[0] * channels)
        fits = (top >= 0) & (left >= 0) & (bottom < self.height) & (right < self.width)
        for is_inside in k.either(fits):
            for tap_row in k.unrolled_if_short(fixed.taps[0]):
                for tap, shift in enumerate(shifts):
                    source = corner + tap_row * line_step + shift * channels
                    if not is_inside:
                        y, x = top + tap_row * fixed.dilations[0], left + shift
                        source = k.select(
                            y.within(self.height) & x.within(self.width), source, self.zeros
                        )
                    entry[tap_row * len(shifts) + tap] = source


def _convolution(k: KernelBuilder, fixed: Filtering, epilogue: Epilogue) -> None:
    (packed,) = k.buffers("packed")
    store, blocks, table = declare_epilogue(k, epilogue), Blocks(k, fixed.tile), _Table(k, fixed)
    tile, depth = fixed.tile, fixed.group_inputs
    group_panels = ceil_div(fixed.group_outputs, tile.columns)

    for _, top, end, panels in blocks.tasks():
        table.fill(top, end - top)
        for panel in panels:
            group = panel // group_panels if fixed.groups > 1 else 0
            column = (panel - group * group_panels) * tile.columns
            for width in blocks.widths(column, fixed.group_outputs):
                for pixels in blocks.tiles(k.integer(0), end - top):
                    entries, sums = [table.entry(pixel) for pixel in pixels], Sums(k, tile, width)
                    for tap in k.range(0, table.taps):
                        rows = [entry.floats(tap) + group * depth for entry in entries]
                        sums.add(
                            rows, packed + (panel * table.taps + tap) * depth * tile.columns, depth
                        )
                    starts = [entry[table.taps] for entry in entries]
                    sums.finish(store, starts, group * fixed.group_outputs + column)


class Convolver:
    """Slides one filter, [group, height, width, inputs, outputs], over a batch."""

    def __init__(
        self,
        filter: Array,
        strides: tuple[int, int],
        dilations: tuple[int, int],
        epilogue: Epilogue,
        compile: Compiler,
    ) -> None:
        groups, taps_down, taps_across, inputs, outputs = filter.shape
        self.tile = Tile.choose(compile.target, outputs)
        self.depth = taps_down * taps_across * inputs
        self.packed = self.tile.pack(filter.reshape(groups, self.depth, outputs))
        self.panels = groups * ceil_div(outputs, self.tile.columns)
        self.zeros = np.zeros(groups * inputs, np.float32)
        taps = taps_down, taps_across
        fixed = Filtering(self.tile, groups, inputs, outputs, taps, strides, dilations)
        self.most_tiles = fixed.most_block_tiles
        self.kernel = compile(_convolution, fixed, epilogue)

    def launch(
        self,
        call: Call,
        extras: Sequence[Buffer],
        padding: Sequence[int],
        first: Sequence[int] = (0, 0),
        step: Sequence[int] = (1, 1),
    ) -> Launch:
        """Write every `step`th output pixel, from `first` on. Each pair is (down, across)."""
        x, out = call.inputs[0], call.output
        batch, out_height, out_width, channels = out.shape
        down, across = (
            ceil_div(out_height - first[0], step[0]),
            ceil_div(out_width - first[1], step[1]),
        )
        line = out_width * channels
        start = first[0] * line + first[1] * channels
        pixels = batch * down * across
        tasks, cycles, division = self.tile.divide(pixels, self.depth, self.panels, self.most_tiles)
        return self.kernel.launch(
            tasks,
            cycles,
            x=x,
            packed=self.packed,
            zeros=self.zeros,
            out=out,
            extras=extras,
            height=x.shape[1],
            width=x.shape[2],
            top=padding[0],
            left=padding[1],
            positions=[down, across],
            placement=[start, out_height * line, step[0] * line, step[1] * channels],
            **division,
        )


class DenseSchedule(Anchor):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        self.down, self.across = down, across = op.windows(filter.shape)
        grouped = filter.reshape(op.groups, -1, *filter.shape[1:]).transpose(0, 3, 4, 2, 1)
        strides, dilations = (down.stride, across.stride), (down.dilation, across.dilation)
        self.convolver = Convolver(grouped, strides, dilations, epilogue, compile)

    @staticmethod
    def accepts(op: Convolution, operands: Sequence[Value]) -> bool:
        return has_usable_filter(operands)

    def launches(self, call: Call, extras: Sequence[Buffer]) -> Iterator[Launch]:
        _, height, width, _ = call.inputs[0].shape
        padding = self.down.padding(height)[0], self.across.padding(width)[0]
        yield self.convolver.launch(call, extras, padding)


class PointwiseSchedule(Anchor):
    """A 1x1 convolution that visits every pixel is a plain matrix product."""

    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        matrix = constant_filter(operands)[:, :, 0, 0].T
        self.shape = matrix.shape
        is_pooled = operands[0].shape[1:3] == (1, 1)
        tile = Tile.choose(compile.target, matrix.shape[1], few_rows=is_pooled)
        self.packed = tile.pack(matrix)
        self.multiplier = Multiplier(Matrices(tile, *matrix.shape), epilogue, compile)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        if op.groups != 1 or operands[1].constant is None:
            return False
        windows = op.windows(operands[1].tensor_type.sizes)
        return all((w.taps, w.stride, *w.padding(1)) == (1, 1, 0, 0) for w in windows)

    def launches(self, call: Call, extras: Sequence[Buffer]) -> Iterator[Launch]:
        yield self.multiplier.launch(call.inputs[0], self.packed, self.shape, call.output, extras)
