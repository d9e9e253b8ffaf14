"""Iterates over a tensor of any rank by rows, for kernels that read and write by strides."""

import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Int
from pirlite.ir.sizes import ceil_div, maximum, minimum

_TASK_ELEMENTS = 4096


class Rows:
    """Emits the loop over a tensor's rows. A task is a block of the last two axes."""

    def __init__(self, k: KernelBuilder, rank: int) -> None:
        self.k = k
        self.shape = k.size_list("shape", rank)
        self._block, self._blocks = k.size_list("block", 2), k.size_list("blocks", 2)

    def __iter__(self) -> Iterator[tuple[list[Int], Int]]:
        """Yields the start coordinates and the width of each row of each task."""
        k, (*outer, rows, columns), (tall, wide) = self.k, self.shape, self._block
        for task in k.tasks():
            *coordinates, block_row, block_column = k.unravel(task, [*outer, *self._blocks][1:])
            top, left = block_row * tall, block_column * wide
            width = k.min(wide, columns - left)
            for row in k.range(top, k.min(top + tall, rows)):
                yield [*coordinates, row, left], width

    @staticmethod
    def divide(
        shape: Sequence[int], least_rows: int = 1, *, whole_rows: bool = False
    ) -> tuple[int, int, dict[str, list[int]]]:
        """Returns the number of tasks, the elements in one task, and the kernel's arguments."""
        *outer, rows, columns = shape
        wide = maximum(1, columns if whole_rows else minimum(columns, _TASK_ELEMENTS // least_rows))
        tall = maximum(1, minimum(rows, _TASK_ELEMENTS // wide))
        blocks = [ceil_div(rows, tall), maximum(1, ceil_div(columns, wide))]
        arguments = {"shape": list(shape), "block": [tall, wide], "blocks": blocks}
        return math.prod(outer + blocks), tall * wide, arguments
