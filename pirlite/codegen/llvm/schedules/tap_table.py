"""Defines a direct convolution's parameters, and the indirection table of its taps."""

import math

import attrs

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.filters import MOST_TAPS
from pirlite.codegen.llvm.schedules.gemm import MOST_BLOCK_TILES, RegisterTile
from pirlite.codegen.llvm.values import Int, Words

_TABLE_WORDS = 4096
"""The size limit of a block's table, which is on a stack that may be small."""


@attrs.frozen
class ConvolutionForm:
    """The compile-time parameters of a direct convolution."""

    tile: RegisterTile
    groups: int
    group_inputs: int
    group_outputs: int
    taps: tuple[int, int]
    strides: tuple[int, int]
    dilations: tuple[int, int]
    phases: tuple[int, int] = (1, 1)
    """How many output pixels each window gives, down and across, with a filter for each."""
    joined: int = 1
    """How many neighbouring pixels make up the input channels of one tap."""

    @property
    def most_block_tiles(self) -> int:
        fitting = _TABLE_WORDS // (self.tile.rows * (math.prod(self.taps) + 1))
        return max(1, min(fitting, MOST_BLOCK_TILES))


class TapTable:
    """Holds, for each pixel of a block, the input pointer of each tap and then the output offset.

    A tap that falls in the padding points at zeros, so the products need no branch.
    """

    def __init__(self, k: KernelBuilder, fixed: ConvolutionForm) -> None:
        self.k, self.fixed, self.taps = k, fixed, math.prod(fixed.taps)
        self.x, self.zeros = k.buffers("x", "zeros")
        self.height, self.width, self.top, self.left = k.sizes("height", "width", "top", "left")
        self.down, self.across = k.size_list("positions", 2)
        self.out_start, *self.out_strides = k.size_list("placement", 4)
        self.words = k.words_on_stack(fixed.most_block_tiles * fixed.tile.rows * (self.taps + 1))

    def entry(self, pixel: Int) -> Words:
        return self.words + pixel * (self.taps + 1)

    def offset_of(self, phase: Int) -> Int:
        """Returns the offset of a phase's output pixel from the first pixel of its window."""
        phases = self.fixed.phases
        steps = [x // count for x, count in zip(self.out_strides[1:], phases, strict=True)]
        return self.k.integer(dot(self.k.unravel(phase, phases[1:]), steps))

    def fill(self, first: Int, end: Int) -> None:
        k, across = self.k, self.across
        for line in k.range(first // across, (end - 1) // across + 1):
            (image, row), start = k.unravel(line, [self.down]), line * across
            columns = k.max(first - start, 0), k.min(end - start, across)
            self._fill_line(self.entry(start - first), image, row, *columns)

    def _fill_line(self, entries: Words, image: Int, row: Int, first: Int, end: Int) -> None:
        k, fixed = self.k, self.fixed
        channels, wide = fixed.groups * fixed.group_inputs // fixed.joined, fixed.taps[1]
        top, reach = row * fixed.strides[0] - self.top, max(wide - 1, 0) * fixed.dilations[1]
        line = self.x + (image * self.height + top) * self.width * channels
        line_step = self.width * (fixed.dilations[0] * channels)
        rows_fit = (top >= 0) & (top + (fixed.taps[0] - 1) * fixed.dilations[0] < self.height)
        room = k.select(rows_fit, k.max(self.width - reach, 0), k.integer(0))
        out_line = self.out_start + dot([image, row], self.out_strides[:2])
        for column in k.range(first, end):
            entry, left = entries + column * (self.taps + 1), column * fixed.strides[1] - self.left
            entry[self.taps] = out_line + column * self.out_strides[2]
            corner = line + left * channels
            for is_inside in k.either(left.is_within(room)):
                for tap_row in k.unrolled_if_short(fixed.taps[0]):
                    for tap in range(wide) if wide <= MOST_TAPS else k.range(0, wide):
                        shift = tap * fixed.dilations[1]
                        source = corner + tap_row * line_step + shift * channels
                        if not is_inside:
                            y, x = top + tap_row * fixed.dilations[0], left + shift
                            is_there = y.is_within(self.height) & x.is_within(self.width)
                            source = k.select(is_there, source, self.zeros)
                        entry[tap_row * wide + tap] = source
