"""Transposition, in blocks that stay in the cache on both sides."""

import math
from collections.abc import Iterator

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import (
    TASK_ELEMENTS,
    Plain,
    ceil_div,
    dot,
    merge_axes,
    strides_of,
)
from pirlite.dialects.pd_op.image import permuted
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.kernels.launch import Call, Launch

_SIDE = 16
"""The short side of a block: one cache line."""


def _transpose(k: KernelBuilder, rank: int) -> None:
    """A task is a block of the last two axes. Both tensors are walked by strides."""
    x, out = k.buffers("x", "out")
    *outer, rows, columns = k.size_list("shape", rank)
    reads, writes = k.size_list("reads", rank), k.size_list("writes", rank)
    block_rows, block_columns, down, across = k.sizes(
        "block_rows", "block_columns", "down", "across"
    )

    for task in k.tasks():
        plane, block_row, block_column = k.unravel(task, [0, down, across])
        left, top = block_column * block_columns, block_row * block_rows
        coordinates, width = k.unravel(plane, outer), k.min(block_columns, columns - left)
        for row in k.range(top, k.min(top + block_rows, rows)):
            source = x + dot([*coordinates, row, left], reads)
            target = out + dot([*coordinates, row, left], writes)
            for is_dense in k.either(reads[-1].equals(1) & writes[-1].equals(1)):
                if is_dense:
                    for at, count in k.vectors(width):
                        k.store(target + at, k.load(source + at, count), count)
                else:
                    for to, origin in k.walk(width, (target, writes[-1]), (source, reads[-1])):
                        k.copy_one(to, origin)


class Permuting(Plain):
    def __init__(self, op: Transpose, compile: Compiler) -> None:
        self.order, self.rank = op.order, max(2, len(op.order))
        self.kernel = compile(_transpose, self.rank)

    def launches(self, call: Call) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        rank = len(out.shape)
        strides = [permuted(strides_of(x.shape, rank), self.order), strides_of(out.shape, rank)]
        shape, (reads, writes) = merge_axes(out.shape, strides, self.rank)
        # The block spans the axis that is dense in the input and the one that is in the output.
        dense = {axis for axis in range(self.rank) if 1 in (reads[axis], writes[axis])}
        order = sorted(range(self.rank), key=lambda axis: shape[axis] if axis in dense else 0)
        *outer, rows, columns = permuted(shape, order)
        block_rows, block_columns = min(rows, _SIDE), min(columns, TASK_ELEMENTS // _SIDE)
        down, across = ceil_div(rows, block_rows), ceil_div(columns, block_columns)
        yield self.kernel.launch(
            math.prod(outer) * down * across,
            block_rows * block_columns,
            x=x,
            out=out,
            shape=permuted(shape, order),
            reads=permuted(reads, order),
            writes=permuted(writes, order),
            block_rows=block_rows,
            block_columns=block_columns,
            down=down,
            across=across,
        )
