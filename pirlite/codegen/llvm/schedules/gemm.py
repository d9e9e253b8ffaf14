"""Emits the register-tiled GEMM micro-kernel that matmuls and convolutions share.

The right-hand matrix is packed in panels: [panel, depth, a few vectors of columns]. A tile keeps
the sums of a few rows and one panel in registers. Each step loads the panel's vectors once, and
multiplies them by one broadcast element of each row.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import attrs

from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.dot_products import DotInstruction, add_products
from pirlite.codegen.llvm.schedules.epilogue import Store
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.ir.sizes import ceil_div, gcd, minimum, round_up, select
from pirlite.runtime.dtypes import FLOAT32, Array
from pirlite.runtime.host_memory import aligned_empty
from pirlite.runtime.target import Target
from pirlite.runtime.tensor_type import Size

MOST_BLOCK_TILES = 16
_BLOCK_TILES = 8
_TASK_CYCLES = 20_000
_RUN = 2048
_CACHED_WEIGHTS = 2**17
"""With more weights than this, tiles prefetch them. With fewer, prefetching only costs time."""


def pack_panels(matrices: Array, width: int) -> Array:
    """Packs [..., depth, columns] into [..., panel, depth, width], padded with zeros."""
    *batch, depth, columns = matrices.shape
    panels = ceil_div(columns, width)
    packed, whole = aligned_empty((*batch, panels, depth, width), FLOAT32), columns // width
    cut = matrices[..., : whole * width].reshape(*batch, depth, whole, width)
    packed[..., :whole, :, :] = cut.swapaxes(-2, -3)
    if whole < panels:
        packed[..., whole, :, :] = 0
        packed[..., whole, :, : columns % width] = matrices[..., whole * width :]
    return packed


@attrs.frozen
class RegisterTile:
    """The shape of the micro-kernel's accumulators: `rows` by `vectors` vector registers."""

    rows: int
    vectors: int
    lanes: int
    prefetches: bool = False
    dot: DotInstruction | None = None
    """The instruction for integer operands, which come in 32-bit words. None for floats."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def step_cycles(self) -> int:
        """The cost of one step. A tile of few rows waits for its weights, not its arithmetic."""
        return max(self.rows * self.vectors // 2, 2 * self.vectors, 4)

    @staticmethod
    def choose(
        target: Target, columns: Size, *, few_rows: bool = False, dot: DotInstruction | None = None
    ) -> "RegisterTile":
        """Returns a tile with as many sums as fit in registers, shaped to suit `columns`."""
        needed = ceil_div(columns or 2 * target.lanes, target.lanes)
        if few_rows:
            return RegisterTile(2, min(needed, 4), target.lanes)
        free = target.registers - 1 - (dot.spare_registers(target) if dot else 0)
        if free < 15:
            vectors = min(needed, 2)
            return RegisterTile(min(8, free // vectors - 1), vectors, target.lanes, dot=dot)
        # With 32 registers, both widths give 24 sums. On an Ice Lake, 16 sums are a tenth slower.
        widths = (2, 3) if target.registers == 16 else (3, 4)
        exact = [vectors for vectors in widths if needed % vectors == 0]
        vectors = needed if needed <= widths[-1] else exact[0] if exact else 3
        return RegisterTile(min(8, free // vectors - 1), vectors, target.lanes, dot=dot)

    def for_weights(self, count: int) -> "RegisterTile":
        """Returns this tile, with prefetching on if `count` weights are too many for the cache."""
        return attrs.evolve(self, prefetches=count > _CACHED_WEIGHTS)

    def pack(self, matrices: Array) -> Array:
        return pack_panels(matrices, self.columns)

    def divide(
        self, rows: int, depth: int, panels: int, threads: int, most_tiles: int = MOST_BLOCK_TILES
    ) -> tuple[int, int, dict[str, int]]:
        """Splits the work into tasks. Returns their count, one's cost and `Blocks`' arguments."""
        tiles = ceil_div(rows, self.rows)
        blocks = select(tiles <= most_tiles, 1, ceil_div(tiles, min(most_tiles, _BLOCK_TILES)))
        cycles = ceil_div(tiles, blocks) * (depth + 8) * self.step_cycles
        parts = ceil_div(panels, ceil_div(_TASK_CYCLES, cycles))
        parts = select(blocks < threads, minimum(panels, round_up(parts, threads)), parts)
        arguments = {"rows": rows, "blocks": blocks, "panels": panels, "parts": parts}
        return blocks * parts, cycles * panels // parts, arguments

    def divide_evenly(
        self, rows: int, most_rows: int, panels: int, threads: int
    ) -> tuple[int, dict[str, int]]:
        """Splits the work into tasks, and returns their count and the arguments of `Blocks`.

        This split suits kernels that first prepare a block's rows. Each task of a block repeats
        that work, so a block's panels are divided only when there are few blocks.
        """
        blocks = ceil_div(rows, most_rows)
        is_plenty = blocks >= 2 * threads
        parts = select(is_plenty, 1, minimum(panels, threads // gcd(blocks, threads)))
        blocks = select(is_plenty, round_up(blocks, threads), blocks)
        blocks = minimum(blocks, ceil_div(rows, self.rows))
        return blocks * parts, {"rows": rows, "blocks": blocks, "panels": panels, "parts": parts}


class Blocks:
    """Emits the loops over tasks and tiles. A task is a block of rows and a range of panels.

    The loop over the block's tiles is the inner one, so that a panel is read from the cache.
    """

    def __init__(self, k: KernelBuilder, tile: RegisterTile) -> None:
        self.k, self.tile = k, tile
        self.rows, self._blocks = k.sizes("rows", "blocks")
        self.panels, self._parts = k.sizes("panels", "parts")

    def tasks(self) -> Iterator[tuple[Int, Int, Int, tuple[Int, Int]]]:
        """Yields each task's (batch index, first row, end row, (first panel, end panel))."""
        k, tall = self.k, self.tile.rows
        tiles = (self.rows + (tall - 1)) // tall
        for task in k.tasks():
            batch, block, part = k.unravel(task, [self._blocks, self._parts])
            top, end = (tiles * each // self._blocks * tall for each in (block, block + 1))
            first, last = (self.panels * each // self._parts for each in (part, part + 1))
            yield batch, top, k.min(end, self.rows), (first, last)

    def tiles(self, top: Int, end: Int) -> Iterator[list[Int]]:
        """Yields each tile's rows. Past the end the last row repeats, which avoids a branch."""
        for first in self.k.range(top, end, self.tile.rows):
            yield [first, *(self.k.min(first + row, end - 1) for row in range(1, self.tile.rows))]

    def prefetcher(self, panel: Floats, depth: Index, rows: Int, row: Int) -> "Prefetcher | None":
        """Returns the part of the next panel that the tile at `row` should prefetch, if any."""
        if not self.tile.prefetches:
            return None
        tiles = (rows + (self.tile.rows - 1)) // self.tile.rows
        step = (tiles + (self.tile.columns - 1)) // tiles
        return Prefetcher(panel + (self.tile.columns + row // self.tile.rows * step) * depth, step)

    def widths(self, column: Int, columns: Index) -> Iterator[Index]:
        """Yields the width of the panel at `column`. A narrow last panel gets its own code."""
        full = self.tile.columns
        if isinstance(columns, int) and (columns < full or columns % full == 0):
            yield min(columns, full)
            return
        for is_full in self.k.either(column + full <= columns):
            yield full if is_full else columns % full


class Prefetcher(NamedTuple):
    """The memory that a tile prefetches as it multiplies: `step` floats further at each step."""

    start: Floats
    step: Int

    def after(self, steps: Index) -> "Prefetcher":
        return Prefetcher(self.start + steps * self.step, self.step)


class Accumulators:
    """The running sums of one register tile."""

    def __init__(
        self,
        k: KernelBuilder,
        tile: RegisterTile,
        width: Index,
        prefetcher: Prefetcher | None = None,
    ) -> None:
        self.k, self.tile, self.width = k, tile, width
        self.prefetcher = prefetcher
        self.vectors = ceil_div(width, k.lanes) if isinstance(width, int) else tile.vectors
        self.sums = [
            [k.variable(k.constant(0.0)) for _ in range(self.vectors)] for _ in range(tile.rows)
        ]

    def add(self, rows: Sequence[Floats], panel: Floats, depth: Index, stride: Index = 1) -> None:
        """Adds the products of `depth` elements of each row, `stride` apart, with the panel."""
        if self.tile.dot or (isinstance(depth, int) and depth <= _RUN):
            return self._add_run(rows, panel, depth, stride)
        # A long sum is split into runs, or late terms would vanish beside a large total.
        for start in self.k.range(0, depth, _RUN):
            part, count = (
                Accumulators(self.k, self.tile, self.width),
                self.k.min(depth - start, _RUN),
            )
            later_rows = [row + start * stride for row in rows]
            part.prefetcher = self.prefetcher and self.prefetcher.after(start)
            part._add_run(later_rows, panel + start * self.tile.columns, count, stride)
            for total, term in zip(chain(*self.sums), chain(*part.sums), strict=True):
                total.value += term.value
        return None

    def _add_run(self, rows: Sequence[Floats], panel: Floats, depth: Index, stride: Index) -> None:
        k, dot = self.k, self.tile.dot
        multiply_add = functools.partial(add_products, k, dot) if dot else k.fma
        for step in k.unrolled_if_short(depth):
            start = panel + step * self.tile.columns
            if self.prefetcher:
                k.prefetch(self.prefetcher.after(step).start)
            weights = [k.load(start + vector * k.lanes) for vector in range(self.vectors)]
            for row, sums in zip(rows, self.sums, strict=True):
                element = k.broadcast(row + step * stride)
                for weight, sum in zip(weights, sums, strict=True):
                    sum.value = multiply_add(element, weight, sum.value)

    def results(
        self, rows: Sequence[Index], column: Index
    ) -> Iterator[tuple[Index, Vector, Index, Index]]:
        """Yields (row, sums, first column, lane count) for each vector of sums."""
        for row, sums in zip(rows, self.sums, strict=True):
            for vector, sum in enumerate(sums):
                offset = vector * self.k.lanes
                yield row, sum.value, column + offset, self.width - offset

    def finish(self, store: Store, row_starts: Sequence[Index], column: Index) -> None:
        for start, vector, at, count in self.results(row_starts, column):
            store(vector, start, at, count)

    def put(self, target: Floats, row_stride: int, *, adds: bool) -> None:
        """Stores the whole tile at `target`, or with `adds` adds it to the values there."""
        for row, sums in enumerate(self.sums):
            for vector, sum in enumerate(sums):
                at = target + (row * row_stride + vector * self.k.lanes)
                self.k.store(at, sum.value + self.k.load(at) if adds else sum.value)
