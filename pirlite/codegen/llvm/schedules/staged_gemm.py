"""Emits a staged product: a GEMM whose tasks first build their input rows in a cached workspace.

A `Source` computes the rows, and an `IntegerConversion` may quantise them. So neither step costs a
pass over memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import attrs

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.dot_products import DotInstruction
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.schedules.row_sources import InPlace, RowBlock, Source
from pirlite.codegen.llvm.schedules.subnormals import flush
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.ir.sizes import ceil_div, clipped, round_up
from pirlite.runtime.dtypes import FLOAT32, Array

_BLOCK_FLOATS = 48 * 1024
_BLOCK_ROWS = 48, 256
"""The least and most rows in a block. With fewer, reading the weights dominates the time."""


class IntegerConversion(Protocol):
    """Quantises a kernel's float rows to integers, and converts the integer sums back."""

    def round_rows(self, x: Floats, count: Int, target: Floats, factors: Floats) -> None:
        """Quantises `count` rows of `x` into `target`, and may store each row's factor.

        Up to a vector of `factors` past the last row's may be overwritten.
        """

    def result(self, sums: Vector, factor: Floats, column: Index, count: Index) -> Vector: ...


@attrs.frozen
class StagedForm:
    """The compile-time parameters of a staged product."""

    tile: RegisterTile
    source: Source
    depth: int
    columns: int
    flushes: bool
    """Whether the kernel reads subnormal inputs as zeros."""

    @property
    def words(self) -> int:
        return ceil_div(self.depth, self.tile.dot.in_a_word if self.tile.dot else 1)

    @property
    def block_rows(self) -> int:
        width = self.depth if self.stages_floats else self.words
        return round_up(clipped(_BLOCK_FLOATS // width, *_BLOCK_ROWS), self.tile.rows)

    @property
    def stages_floats(self) -> bool:
        return self.flushes or not isinstance(self.source, InPlace)

    @property
    def room(self) -> tuple[int, int]:
        """The sizes, in 32-bit words, of a thread's workspace for floats and for integers."""
        floats, words = self.depth * self.stages_floats, self.words * bool(self.tile.dot)
        return round_up(self.block_rows * floats, 16), round_up(self.block_rows * words, 16)


def write_product(
    k: KernelBuilder,
    fixed: StagedForm,
    epilogue: Epilogue,
    rounding: IntegerConversion | None = None,
) -> None:
    """Emits a staged product, in integers if `rounding` is given."""
    packed, workspace = k.buffers("packed", "workspace")
    store, blocks, tile = declare_epilogue(k, epilogue), Blocks(k, fixed.tile), fixed.tile
    staged = workspace + k.thread * sum(fixed.room)
    places, factors = (
        k.words_on_stack(fixed.block_rows),
        k.floats_on_stack(fixed.block_rows + k.lanes),
    )
    fill = fixed.source.declare(k, fixed.depth)
    for number, top, end, panels in blocks.tasks():
        left, count = fill(RowBlock(number, top, end, staged, places))
        if fixed.flushes:
            flush(k, staged, left, count * fixed.depth)
            left = staged
        if rounding:
            rounding.round_rows(left, count, left := staged + fixed.room[0], factors)
        for panel in k.range(*panels):
            column, right = panel * tile.columns, packed + panel * (fixed.words * tile.columns)
            for width in blocks.widths(column, fixed.columns):
                for rows in blocks.tiles(k.integer(0), count):
                    ahead = blocks.prefetcher(right, fixed.words, count, rows[0])
                    sums = Accumulators(k, tile, width, ahead)
                    sums.add([left + row * fixed.words for row in rows], right, fixed.words)
                    for row, vector, at, lanes in sums.results(rows, column):
                        result = (
                            rounding.result(vector, factors + row, at, lanes)
                            if rounding
                            else vector
                        )
                        store(result, places[row] * fixed.columns, at, lanes)


class StagedMultiplier:
    """Launches a staged product by one matrix: of floats, or of integers with their `dot`.

    `writer` holds a kernel-writing function that calls `write_product`, then its extra arguments.
    """

    def __init__(
        self,
        weights: Array,
        compile: Compiler,
        writer: tuple[Callable[..., None], *tuple[Any, ...]],
        dot: DotInstruction | None = None,
        source: Source | None = None,
        *,
        flushes: bool = False,
    ) -> None:
        words = dot.words(weights) if dot else weights
        tile = RegisterTile.choose(compile.target, words.shape[1], dot=dot).for_weights(words.size)
        depth, columns = weights.shape
        self.fixed = StagedForm(tile, source or InPlace(), depth, columns, flushes)
        self.kernel, self.packed = compile(writer[0], self.fixed, *writer[1:]), tile.pack(words)

    def launch(self, call: KernelCall, extras: Sequence[Buffer], **more: Any) -> Launch:
        fixed, tile = self.fixed, self.fixed.tile
        panels = ceil_div(fixed.columns, tile.columns)
        tasks, arguments = fixed.source.divide(call, tile, fixed.block_rows, panels)
        return self.kernel.launch(
            tasks,
            call.output.size * (fixed.words + 16) // (2 * tile.lanes * tasks),
            packed=self.packed,
            workspace=call.scratch((call.threads, sum(fixed.room)), FLOAT32),
            out=call.output,
            extras=extras,
            **arguments,
            **more,
        )
