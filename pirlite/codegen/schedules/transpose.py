"""Transposition, in blocks that stay in the cache on both sides."""

from collections.abc import Iterator

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import Plain, dot
from pirlite.codegen.schedules.strided import Rows
from pirlite.dialects.pd_op.image import permuted
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.formulas.layout import strides_of
from pirlite.kernels.launch import Call, Launch
from pirlite.kernels.sizes import merge_axes

_SIDE = 16
"""The short side of a block: one cache line."""


def _transpose(k: KernelBuilder, rank: int) -> None:
    x, out = k.buffers("x", "out")
    rows, reads, writes = Rows(k, rank), k.size_list("reads", rank), k.size_list("writes", rank)
    for start, width in rows:
        source, target = x + dot(start, reads), out + dot(start, writes)
        for is_dense in k.either(reads[-1].equals(1) & writes[-1].equals(1)):
            if is_dense:
                k.copy(target, source, width)
            else:
                for to, origin in k.walk(width, (target, writes[-1]), (source, reads[-1])):
                    k.copy_one(to, origin)


class TransposeSchedule(Plain):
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
        tasks, elements, arguments = Rows.divide(permuted(shape, order), least_rows=_SIDE)
        walks = {"reads": permuted(reads, order), "writes": permuted(writes, order)}
        yield self.kernel.launch(tasks, elements, x=x, out=out, **walks, **arguments)
