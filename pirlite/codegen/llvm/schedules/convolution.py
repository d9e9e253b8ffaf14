"""Computes dense and grouped NHWC convolutions as matrix products with a row per output pixel."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.dot_products import DotInstruction
from pirlite.codegen.llvm.schedules.epilogue import Store, declare_epilogue
from pirlite.codegen.llvm.schedules.filters import MOST_TAPS, constant_filter, has_finite_filter
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.schedules.matmul import Matrices, Multiplier
from pirlite.codegen.llvm.schedules.tap_table import ConvolutionForm, TapTable
from pirlite.codegen.llvm.schedules.winograd import Winograd
from pirlite.dialects.pd_op.convolution import Conv2d, Convolution
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import ceil_div, maximum, negated, possible, proven
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array

_LARGE = 720
"""The height or width assumed for a dynamic size, to judge whether Winograd may pay off."""


def _convolution(k: KernelBuilder, fixed: ConvolutionForm, epilogue: Epilogue) -> None:
    write_convolution(k, fixed, declare_epilogue(k, epilogue))


def write_convolution(k: KernelBuilder, fixed: ConvolutionForm, store: Store) -> None:
    """Emits a direct convolution that reads through a `TapTable` and passes its sums to `store`."""
    (packed,) = k.buffers("packed")
    blocks, table = Blocks(k, fixed.tile), TapTable(k, fixed)
    tile, depth = fixed.tile, fixed.group_inputs
    group_panels = ceil_div(fixed.group_outputs, tile.columns)

    for _, top, end, panels in blocks.tasks():
        table.fill(top, end)
        for panel in k.range(*panels):
            phase, group, number = k.unravel(panel, [fixed.groups, group_panels])
            column, offset = number * tile.columns, table.offset_of(phase)
            for width in blocks.widths(column, fixed.group_outputs):
                for pixels in blocks.tiles(k.integer(0), end - top):
                    entries, sums = (
                        [table.entry(pixel) for pixel in pixels],
                        Accumulators(k, tile, width),
                    )
                    right = packed + panel * table.taps * depth * tile.columns
                    prefetcher = blocks.prefetcher(right, table.taps * depth, end - top, pixels[0])
                    for tap in k.range(0, table.taps):
                        rows = [entry.floats(tap) + group * depth for entry in entries]
                        sums.prefetcher = prefetcher and prefetcher.after(tap * depth)
                        sums.add(rows, right + tap * depth * tile.columns, depth)
                    starts = [entry[table.taps] + offset for entry in entries]
                    sums.finish(store, starts, group * fixed.group_outputs + column)


def _thin_convolution(k: KernelBuilder, fixed: ConvolutionForm, epilogue: Epilogue) -> None:
    """Emits a convolution with one or two output channels.

    Each lane is an input channel, and the lanes are summed at the end.
    """
    packed, out = k.buffers("packed", "out")
    blocks, table, depth = Blocks(k, fixed.tile), TapTable(k, fixed), fixed.group_inputs
    k.buffer_list("extras", 0)
    totals = k.floats_on_stack(k.lanes)
    for _, top, end, channels in blocks.tasks():
        table.fill(top, end)
        for channel in k.range(*channels):
            phase, place = k.unravel(channel, [fixed.group_outputs])
            target = out + (table.offset_of(phase) + place)
            for pixels in blocks.tiles(k.integer(0), end - top):
                entries = [table.entry(pixel) for pixel in pixels]
                sums = [k.variable(k.constant(0.0)) for _ in entries]
                for tap in k.range(0, table.taps):
                    rows = [entry.floats(tap) for entry in entries]
                    for at, count in k.vectors(depth):
                        weights = k.load(
                            packed + ((channel * table.taps + tap) * depth + at), count
                        )
                        for row, sum in zip(rows, sums, strict=True):
                            sum.value = k.fma(k.load(row + at, count), weights, sum.value)
                k.store(totals, k.totals([sum.value for sum in sums]))
                for lane, entry in enumerate(entries):
                    k.copy_one(target + entry[table.taps], totals + lane)


class Convolver:
    """Launches a direct convolution by a [group, height, width, input, output] filter.

    An integer filter also needs its `dot` instruction and a `writer`: the function that emits the
    kernel, followed by its extra arguments. With `phases`, the filter holds the groups of each
    phase in turn. `ConvolutionForm` explains `phases` and `joined`.
    """

    def __init__(
        self,
        filter: Array,
        strides: tuple[int, int],
        dilations: tuple[int, int],
        epilogue: Epilogue,
        compile: Compiler,
        dot: DotInstruction | None = None,
        writer: tuple[Any, ...] = (_convolution,),
        phases: tuple[int, int] = (1, 1),
        joined: int = 1,
    ) -> None:
        filters, taps_down, taps_across, inputs, outputs = filter.shape
        groups = filters // math.prod(phases)
        lanes, is_bare = compile.target.lanes, not (epilogue.description or dot)
        is_thin = is_bare and groups == 1 and outputs <= 2 and inputs >= lanes
        self.tile = (
            RegisterTile(lanes, 1, 1)
            if is_thin
            else RegisterTile.choose(compile.target, outputs, dot=dot).for_weights(filter.size)
        )
        self.depth = taps_down * taps_across * inputs
        self.filter = filter
        self.panels = filters * ceil_div(outputs, self.tile.columns)
        self.zeros = np.zeros(groups * inputs, np.float32)
        taps = taps_down, taps_across
        fixed = ConvolutionForm(
            self.tile, groups, inputs, outputs, taps, strides, dilations, phases, joined
        )
        self.most_tiles = fixed.most_block_tiles
        write, *settings = (_thin_convolution,) if is_thin else writer
        self.kernel = compile(write, fixed, epilogue, *settings)

    @functools.cached_property
    def packed(self) -> Array:
        return self.tile.pack(
            self.filter.reshape(len(self.filter), self.depth, self.filter.shape[-1])
        )

    def launch(
        self,
        call: KernelCall,
        extras: Sequence[Buffer],
        padding: Sequence[int],
        first: Sequence[int] = (0, 0),
        step: Sequence[int] = (1, 1),
        **more: Any,
    ) -> Launch:
        """Returns a launch that writes every `step`th output pixel, from `first` on.

        `padding`, `first` and `step` are (vertical, horizontal) pairs.
        """
        x, out = call.inputs[0], call.output
        batch, out_height, out_width, channels = out.shape
        down, across = (
            maximum(ceil_div(out_height - first[0], step[0]), 0),
            maximum(ceil_div(out_width - first[1], step[1]), 0),
        )
        line = out_width * channels
        start = first[0] * line + first[1] * channels
        pixels = batch * down * across
        tasks, cycles, division = self.tile.divide(
            pixels, self.depth, self.panels, call.threads, self.most_tiles
        )
        return self.kernel.launch(
            tasks,
            cycles,
            x=x,
            packed=self.packed,
            out=out,
            extras=extras,
            height=x.shape[1],
            width=x.shape[2],
            top=padding[0],
            left=padding[1],
            positions=[down, across],
            placement=[start, out_height * line, step[0] * line, step[1] * channels],
            **division,
            **{"zeros": self.zeros} | more,
        ).only_if(pixels > 0)


def _joined_taps(op: Convolution, across: Window) -> int:
    """Returns how many horizontal taps are read as one wide tap, or 1 for none.

    A long row of taps, as in a Fourier transform, is joined if its inputs are contiguous.
    """
    is_unbroken = (op.groups, across.dilation, across.explicit_padding) == (1, 1, (0, 0))
    return across.taps if is_unbroken and across.taps > MOST_TAPS else 1


class DenseSchedule(EpilogueSchedule):
    """Runs a convolution directly or by Winograd's method. Dynamic sizes may prepare both."""

    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        self.down, self.across = down, across = op.windows(filter.shape)
        self.winograd: Winograd | None = None
        height, width = op.result.shape[1:3]
        is_short = op.groups == 1 and max(down.taps, across.taps) <= MOST_TAPS
        winograd = Winograd(filter, (down, across), compile) if is_short else None
        if winograd and winograd.pays_off(height or _LARGE, width or _LARGE):
            winograd.prepare(epilogue)
            self.winograd = winograd
            if height and width:
                return
        grouped = filter.reshape(op.groups, -1, *filter.shape[1:]).transpose(0, 3, 4, 2, 1)
        strides, dilations = (down.stride, across.stride), (down.dilation, across.dilation)
        if (joined := _joined_taps(op, across)) > 1:
            grouped = grouped.reshape(1, down.taps, 1, joined * filter.shape[1], len(filter))
        self.convolver = Convolver(grouped, strides, dilations, epilogue, compile, joined=joined)

    @staticmethod
    def accepts(op: Convolution, operands: Sequence[Value]) -> bool:
        if not has_finite_filter(operands):
            return False
        down, across = op.windows(operands[1].tensor_type.sizes)
        return down.taps * across.taps // _joined_taps(op, across) <= MOST_TAPS**2

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        _, height, width, _ = call.inputs[0].shape
        padding = self.down.padding(height)[0], self.across.padding(width)[0]
        pays_off = self.winograd is not None and self.winograd.pays_off(*call.output.shape[1:3])
        if self.winograd and possible(pays_off):
            yield self.winograd.launch(call, extras, padding).only_if(pays_off)
        if not proven(pays_off):
            yield self.convolver.launch(call, extras, padding).only_if(negated(pays_off))


class PointwiseSchedule(EpilogueSchedule):
    """Runs a 1x1 convolution that visits every pixel as a plain matrix product."""

    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        matrix = constant_filter(operands)[:, :, 0, 0].T
        self.shape = matrix.shape
        is_pooled = operands[0].shape[1:3] == (1, 1)
        tile = RegisterTile.choose(compile.target, matrix.shape[1], few_rows=is_pooled)
        tile = tile if is_pooled else tile.for_weights(matrix.size)
        self.packed, fixed = tile.pack(matrix), Matrices(tile, *matrix.shape)
        self.multiplier = Multiplier(fixed, operands[0].shape[:-1], epilogue, compile)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        if op.groups != 1 or operands[1].constant is None:
            return False
        windows = op.windows(operands[1].tensor_type.sizes)
        return all(window.is_pointwise for window in windows)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        return self.multiplier.launches(call.inputs[0], self.packed, self.shape, call, extras)
