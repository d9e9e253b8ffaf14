"""A matrix product of narrow integers, whose tasks round their own rows of floats to them.

The rounded rows stay in the cache, so the product reads and writes no more than one of floats.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import attrs

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.dot_products import Dot
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.ir.sizes import ceil_div, round_up
from pirlite.runtime.dtypes import FLOAT32, Array

_BLOCK_TILES = 16


class Rounding(Protocol):
    """How a kernel goes from floats to integers, and from their sums back."""

    def round_rows(self, x: Floats, count: Int, target: Floats, factors: Floats) -> None:
        """It may write a vector of factors past the last row's."""

    def result(self, sums: Vector, factor: Floats, column: Index, count: Index) -> Vector: ...


@attrs.frozen
class IntegerForm:
    """What the program fixes."""

    tile: RegisterTile
    dot: Dot
    depth: int
    columns: int

    @property
    def words(self) -> int:
        return ceil_div(self.depth, self.dot.in_a_word)

    @property
    def block_rows(self) -> int:
        return _BLOCK_TILES * self.tile.rows

    @property
    def workspace(self) -> int:
        return round_up(self.block_rows * self.words, 16)


def write_product(
    k: KernelBuilder, fixed: IntegerForm, epilogue: Epilogue, rounding: Rounding
) -> None:
    x, packed, workspace = k.buffers("x", "packed", "workspace")
    store, blocks, tile = declare_epilogue(k, epilogue), Blocks(k, fixed.tile), fixed.tile
    levels = workspace + k.thread * fixed.workspace
    factors = k.floats_on_stack(fixed.block_rows + k.lanes)
    for _, top, end, panels in blocks.tasks():
        rounding.round_rows(x + top * fixed.depth, end - top, levels, factors)
        for panel in k.range(*panels):
            column, right = panel * tile.columns, packed + panel * (fixed.words * tile.columns)
            for width in blocks.widths(column, fixed.columns):
                for rows in blocks.tiles(k.integer(0), end - top):
                    ahead = blocks.prefetcher(right, fixed.words, end - top, rows[0])
                    sums = Accumulators(k, tile, width, ahead)
                    sums.add([levels + row * fixed.words for row in rows], right, fixed.words)
                    for row, vector, at, count in sums.results(rows, column):
                        result = rounding.result(vector, factors + row, at, count)
                        store(result, (top + row) * fixed.columns, at, count)


class IntegerMultiplier:
    """Multiplies rows of floats by one matrix of integers. `write` calls `write_product`."""

    def __init__(
        self,
        weights: Array,
        dot: Dot,
        compile: Compiler,
        write: Callable[..., None],
        *settings: Any,
    ) -> None:
        words = dot.words(weights)
        tile = RegisterTile.choose(compile.target, words.shape[1], dot=dot).for_weights(words.size)
        self.fixed, self.packed = IntegerForm(tile, dot, *weights.shape), tile.pack(words)
        self.kernel = compile(write, self.fixed, *settings)

    def launch(self, call: KernelCall, extras: Sequence[Buffer], **more: Any) -> Launch:
        fixed, tile = self.fixed, self.fixed.tile
        rows, panels = call.output.size // fixed.columns, ceil_div(fixed.columns, tile.columns)
        tasks, division = tile.divide_evenly(rows, fixed.block_rows, panels, call.threads)
        return self.kernel.launch(
            tasks,
            call.output.size * (fixed.words + 8) // (tile.lanes * tasks),
            x=call.inputs[0],
            packed=self.packed,
            workspace=call.scratch((call.threads, fixed.workspace), FLOAT32),
            out=call.output,
            extras=extras,
            **division,
            **more,
        )
