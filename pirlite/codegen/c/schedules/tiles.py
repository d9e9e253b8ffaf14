"""Writes the tiled matrix product that matmuls and convolutions share.

A block computes a tile of the result. For each slab of the depth it puts a strip of both operands
in shared memory, from which each thread adds to a small square of sums in its registers.
"""

from collections.abc import Callable
from typing import TypeVar

import attrs

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.expressions import Expression, call
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import Size

Row = TypeVar("Row")
Step = TypeVar("Step")

_SIDE, _MOST_SLAB = 4, 16


@attrs.frozen
class BlockTile:
    down: int
    across: int
    """The threads of a block form a grid of `down` by `across`."""

    @staticmethod
    def choose(columns: Size, most_threads: int) -> "BlockTile":
        across = next((n for n in (4, 8) if columns and columns <= n * _SIDE), 16)
        down = 16 if across == 16 else 32
        while down * across > most_threads:
            down, across = (down // 2, across) if down >= across else (down, across // 2)
        return BlockTile(down, across)

    @property
    def threads(self) -> int:
        return self.down * self.across

    @property
    def rows(self) -> int:
        return self.down * _SIDE

    @property
    def columns(self) -> int:
        return self.across * _SIDE

    @property
    def slab(self) -> int:
        return min(_MOST_SLAB, self.threads)

    def divide(self, batch: int, rows: int, depth: int, columns: int) -> tuple[int, dict[str, int]]:
        """The number of blocks, and the arguments of `Product`."""
        down, across = ceil_div(rows, self.rows), ceil_div(columns, self.columns)
        sizes = {"rows": rows, "depth": depth, "columns": columns}
        return batch * down * across, sizes | {"tiles_down": down, "tiles_across": across}


class Product:
    def __init__(self, k: SourceBuilder, tile: BlockTile) -> None:
        self.k, self.tile, k.threads = k, tile, tile.threads
        self.rows, self.depth, self.columns = k.sizes("rows", "depth", "columns")
        self.batch, down, across = k.unravel(k.block, k.sizes("tiles_down", "tiles_across"))
        self.top, self.left = k.let(down * tile.rows), k.let(across * tile.columns)

    def compute(
        self,
        find_row: Callable[[Expression], Row],
        find_step: Callable[[Expression], Step],
        read_left: Callable[[Row, Step], Expression],
        read_right: Callable[[Expression, Expression], Expression],
        write: Callable[[Expression, Expression, Expression], None],
    ) -> None:
        """Writes the product's loops, with callbacks that address the operands and the result.

        A thread loads the same few rows of each slab, so `find_row` runs only once for each.
        `read_right` takes a step and a column, and `write` a sum, its row and its column.
        """
        k, tile, slab = self.k, self.tile, self.tile.slab
        pitch = tile.rows + 1  # keeps the threads that store a strip off each other's banks
        left, right = k.shared(slab * pitch, FLOAT32), k.shared(slab * tile.columns, FLOAT32)
        own_step, own_row = k.let(k.thread % slab), k.let(k.thread // slab)
        offsets = range(0, tile.rows, tile.threads // slab)
        rows = {offset: k.let(self.top + own_row + offset) for offset in offsets}
        found = {offset: find_row(row) for offset, row in rows.items()}
        y, x = k.let(k.thread // tile.across), k.let(k.thread % tile.across)
        sums = k.zeros(_SIDE * _SIDE)

        for start in k.range(0, self.depth, slab):
            step = k.let(start + own_step)
            where = find_step(step)
            for offset, row in rows.items():
                is_inside = (row < self.rows) & (step < self.depth)
                element = is_inside.choose(read_left(found[offset], where), 0)
                left[own_step * pitch + own_row + offset] = element
            for at in k.range(k.thread, slab * tile.columns, tile.threads, "UNROLL"):
                step = k.let(start + at // tile.columns)
                column = k.let(self.left + at % tile.columns)
                is_inside = (step < self.depth) & (column < self.columns)
                right[at] = is_inside.choose(read_right(step, column), 0)
            k.barrier()
            for step in k.unrolled(slab):
                for i in k.unrolled(_SIDE):
                    for j in k.unrolled(_SIDE):
                        a = left[step * pitch + y + i * tile.down]
                        b = right[step * tile.columns + x + j * tile.across]
                        sums[i * _SIDE + j] = call("FMA", a, b, sums[i * _SIDE + j])
            k.barrier()

        for i in k.unrolled(_SIDE):
            for j in k.unrolled(_SIDE):
                row = k.let(self.top + y + i * tile.down)
                column = k.let(self.left + x + j * tile.across)
                with k.when((row < self.rows) & (column < self.columns)):
                    write(sums[i * _SIDE + j], row, column)
