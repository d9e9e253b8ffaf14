"""Computes dense convolutions with fewer multiplications, by Winograd's method.

A task takes a block of tiles through all three steps, in a workspace that stays in the cache:
transform the inputs, multiply by a matrix for each point, and transform the sums back.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.schedules.winograd_transforms import Transform
from pirlite.codegen.llvm.values import Floats, Index, Int
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.nested import flatten
from pirlite.ir.sizes import ceil_div, clipped, possible, round_up
from pirlite.runtime.dtypes import FLOAT32, Array

_BLOCK_TILES = 24
_LINE = 16
_LEAST_TILES = 12
"""With fewer tiles, time goes into reading the weights, which are several times the filter."""
_TRANSFORM_COST = 6
"""The cost of transforming one input or output number, in multiplications."""
_LARGEST_WEIGHT = 1e30


@attrs.frozen
class WinogradForm:
    """The compile-time parameters of a Winograd convolution."""

    down: Transform
    across: Transform
    inputs: int
    outputs: int
    tile: RegisterTile

    @property
    def points(self) -> int:
        return self.down.points * self.across.points

    @property
    def pieces(self) -> int:
        return len(self.down.firsts) * len(self.across.firsts)

    @property
    def panels(self) -> int:
        return ceil_div(self.outputs, self.tile.columns)

    @property
    def block(self) -> int:
        return round_up(_BLOCK_TILES, self.tile.rows)

    def plane(self, width: int) -> int:
        """Returns the floats that a block takes at one transform point.

        The count of cache lines is odd, which spreads the planes over the cache's sets.
        """
        return (ceil_div(self.block * width, _LINE) | 1) * _LINE

    @property
    def sum_width(self) -> int:
        return self.panels * self.tile.columns

    @property
    def workspace(self) -> int:
        return self.points * (self.plane(self.inputs) + self.plane(self.sum_width))

    @property
    def tile_cost(self) -> int:
        each_piece = self.inputs * (self.sum_width + 2 * _TRANSFORM_COST)
        return self.points * (self.pieces * each_piece + 2 * _TRANSFORM_COST * self.outputs)


class _WinogradWriter:
    def __init__(self, k: KernelBuilder, fixed: WinogradForm, epilogue: Epilogue) -> None:
        self.k, self.fixed, self.store = k, fixed, declare_epilogue(k, epilogue)
        self.x, self.packed, self.zeros, workspace = k.buffers("x", "packed", "zeros", "workspace")
        self.height, self.width = k.sizes("height", "width")
        self.out_height, self.out_width = k.sizes("out_height", "out_width")
        self.counts, self.covered = k.size_list("counts", 2), k.size_list("covered", 2)
        self.corners = k.word_list("corners", 2 * fixed.pieces)
        self.transformed = workspace + k.thread * fixed.workspace
        self.sums = self.transformed + fixed.points * fixed.plane(fixed.inputs)
        self.sources = k.words_on_stack(fixed.points)
        self.halfway = k.floats_on_stack(fixed.points * k.lanes)

    def origin(self, tile: Int) -> list[Int]:
        """Returns the image, row and column of a tile's first output."""
        image, *numbers = self.k.unravel(tile, self.counts)
        return [image] + [
            number // axis.dilation * (axis.dilation * axis.outputs) + number % axis.dilation
            for number, axis in zip(numbers, (self.fixed.down, self.fixed.across), strict=True)
        ]

    def half(self, row: Index, column: Index) -> Floats:
        return self.halfway + (row * self.fixed.across.points + column) * self.k.lanes

    def list_sources(self, tile: Int, piece: Int) -> None:
        k, down, across = self.k, self.fixed.down, self.fixed.across
        image, row, column = self.origin(tile)
        top = row * down.stride + self.corners[2 * piece]
        left = column * across.stride + self.corners[2 * piece + 1]
        for i in k.range(0, down.points):
            y = top + i * (down.stride * down.dilation)
            line = self.x + (image * self.height + y) * self.width * self.fixed.inputs
            for j in range(across.points):
                x = left + j * across.stride * across.dilation
                is_inside = y.is_within(self.covered[0]) & x.is_within(self.covered[1])
                source = k.select(is_inside, line + x * self.fixed.inputs, self.zeros)
                self.sources[i * across.points + j] = source

    def transform(self, slot: Int) -> None:
        k, fixed, down, across = self.k, self.fixed, self.fixed.down, self.fixed.across
        plane = fixed.plane(fixed.inputs)
        for channel, count in k.vectors(fixed.inputs):
            for i in k.range(0, down.points):
                line = [self.sources.floats(i * across.points + j) for j in range(across.points)]
                values = across.of_inputs(k, [k.load(source + channel, count) for source in line])
                for j, value in enumerate(values):
                    k.store(self.half(i, j), value)
            for column in k.range(0, across.points):
                target = self.transformed + (column * plane + slot * fixed.inputs + channel)
                values = down.of_inputs(
                    k, [k.load(self.half(i, column)) for i in range(down.points)]
                )
                for row, value in enumerate(values):
                    k.store(target + row * across.points * plane, value, count)

    def multiply(self, blocks: Blocks, count: Int, piece: Int, panels: tuple[Int, Int]) -> None:
        k, fixed, tile = self.k, self.fixed, self.fixed.tile
        for point in k.range(0, fixed.points):
            left = self.transformed + point * fixed.plane(fixed.inputs)
            for panel in k.range(*panels):
                number = (piece * fixed.points + point) * fixed.panels + panel
                right = self.packed + number * (fixed.inputs * tile.columns)
                target = self.sums + (point * fixed.plane(fixed.sum_width) + panel * tile.columns)
                for rows in blocks.tiles(k.integer(0), count):
                    sums = Accumulators(
                        k,
                        tile,
                        tile.columns,
                        blocks.prefetcher(right, fixed.inputs, count, rows[0]),
                    )
                    sums.add([left + row * fixed.inputs for row in rows], right, fixed.inputs)
                    for is_first in k.either(piece.equals(0)) if fixed.pieces > 1 else [True]:
                        sums.put(
                            target + rows[0] * fixed.sum_width, fixed.sum_width, adds=not is_first
                        )

    def channels(self, panels: tuple[Int, Int]) -> Iterator[tuple[Index, Index]]:
        k, outputs = self.k, self.fixed.outputs
        (start, end), rest = (x * self.fixed.tile.columns for x in panels), outputs % k.lanes
        for channel in k.range(start, k.min(end, outputs - rest), k.lanes):
            yield channel, k.lanes
        if rest:
            with k.when(end >= outputs):
                yield outputs - rest, rest

    def transform_back(self, tile: Int, slot: Int, panels: tuple[Int, Int]) -> None:
        k, fixed, down, across = self.k, self.fixed, self.fixed.down, self.fixed.across
        (image, top, left), plane = self.origin(tile), fixed.plane(fixed.sum_width)
        rows = k.min((self.out_height - top + (down.dilation - 1)) // down.dilation, down.outputs)
        for channel, count in self.channels(panels):
            for column in k.range(0, across.points):
                source = self.sums + (column * plane + slot * fixed.sum_width + channel)
                sums = [k.load(source + i * across.points * plane) for i in range(down.points)]
                for i, value in enumerate(down.to_outputs(k, sums)):
                    k.store(self.half(i, column), value)
            for row in k.range(0, rows):
                line = (image * self.out_height + top + row * down.dilation) * self.out_width
                sums = [k.load(self.half(row, j)) for j in range(across.points)]
                for j, value in enumerate(across.to_outputs(k, sums)):
                    with k.when((x := left + j * across.dilation) < self.out_width):
                        self.store(value, (line + x) * fixed.outputs, channel, count)


def _winograd(k: KernelBuilder, fixed: WinogradForm, epilogue: Epilogue) -> None:
    steps, blocks = _WinogradWriter(k, fixed, epilogue), Blocks(k, fixed.tile)
    for _, first, end, panels in blocks.tasks():
        for piece in k.range(0, fixed.pieces):
            for tile in k.range(first, end):
                steps.list_sources(tile, piece)
                steps.transform(tile - first)
            steps.multiply(blocks, end - first, piece, panels)
        for tile in k.range(first, end):
            steps.transform_back(tile, tile - first, panels)


class Winograd:
    """Launches a Winograd convolution by one filter, [outputs, inputs, height, width]."""

    def __init__(self, filter: Array, windows: Sequence[Window], compile: Compiler) -> None:
        self.filter, (outputs, inputs, *_) = filter, filter.shape
        down, across = map(Transform.cheapest, windows)
        self.fixed = WinogradForm(
            down,
            across,
            inputs,
            outputs,
            RegisterTile.choose(compile.target, outputs).for_weights(4 * filter.size),
        )
        self.zeros = np.zeros(inputs, np.float32)
        self.windows, self.compile = windows, compile

    def pays_off(self, height: int, width: int) -> bool:
        """Whether to use Winograd's method for an output of this size.

        The batch size is ignored, so that it cannot change a result.
        """
        fixed = self.fixed
        tiles = fixed.down.tile_count(height) * fixed.across.tile_count(width)
        is_cheaper = 10 * self.filter.size * height * width > 13 * tiles * fixed.tile_cost
        is_worth_it = (tiles >= _LEAST_TILES) & is_cheaper
        return is_worth_it & (possible(is_worth_it) and self._suits_the_filter)

    @functools.cached_property
    def _suits_the_filter(self) -> bool:
        """Whether the filter tolerates the rounding of the transforms.

        Masks, blurs and counts need exact zeros, signs or whole numbers, which a tile loses.
        """
        rows = self.filter.reshape(len(self.filter), -1)
        lowest, highest = rows.min(1), rows.max(1)
        if not np.maximum(highest, -lowest).max() < _LARGEST_WEIGHT:
            return False
        has_one_sign = (lowest < 0) != (highest > 0)
        maybe_whole = rows[(highest > 0) & (highest % 1 == 0)]
        return not (has_one_sign.any() or (maybe_whole % 1 == 0).all(1).any())

    def prepare(self, epilogue: Epilogue) -> None:
        self.kernel = self.compile(_winograd, self.fixed, epilogue)

    @functools.cached_property
    def packed(self) -> Array:
        """The transformed filter, as [piece, point, panel, inputs, columns].

        Packing comes last, so that every target gets the same bits and a library can share them.
        """
        fixed, (outputs, inputs, tall, wide) = self.fixed, self.filter.shape
        taps = self.filter.reshape(outputs, inputs, -1).T.reshape(tall * wide, -1)
        transformed = np.empty((fixed.pieces, fixed.points, inputs * outputs), FLOAT32)
        pieces = itertools.product(fixed.down.firsts, fixed.across.firsts)
        for target, (top, left) in zip(transformed, pieces, strict=True):
            matrix = np.kron(fixed.down.of_filter(top, tall), fixed.across.of_filter(left, wide))
            used = matrix.any(0)
            np.matmul(matrix[:, used].astype(FLOAT32), taps[used], out=target)
        return fixed.tile.pack(transformed.reshape(fixed.pieces, fixed.points, inputs, outputs))

    def launch(self, call: KernelCall, extras: Sequence[Buffer], padding: Sequence[int]) -> Launch:
        fixed, x, (batch, height, width, _) = self.fixed, call.inputs[0], call.output.shape
        counts = fixed.down.tile_count(height), fixed.across.tile_count(width)
        tiles = batch * math.prod(counts)
        tasks, division = fixed.tile.divide_evenly(tiles, fixed.block, fixed.panels, call.threads)
        corners = [
            (top * fixed.down.dilation - padding[0], left * fixed.across.dilation - padding[1])
            for top, left in itertools.product(fixed.down.firsts, fixed.across.firsts)
        ]
        # A NaN that no window reads must not reach a tile.
        axes = zip(self.windows, x.shape[1:], (height, width), padding, strict=False)
        covered = [clipped((out - 1) * w.stride + w.span - pad, 0, n) for w, n, out, pad in axes]
        return self.kernel.launch(
            tasks,
            tiles * fixed.tile_cost // (2 * fixed.tile.lanes * tasks),
            x=x,
            packed=self.packed,
            zeros=self.zeros,
            workspace=call.scratch((call.threads, fixed.workspace), FLOAT32),
            out=call.output,
            extras=extras,
            height=x.shape[1],
            width=x.shape[2],
            out_height=height,
            out_width=width,
            counts=counts,
            covered=covered,
            corners=flatten(corners),
            **division,
        )
