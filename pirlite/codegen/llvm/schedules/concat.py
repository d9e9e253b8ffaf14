"""The kernel of `concat` and `stack`, which lays rows of 4-byte words side by side."""

import math
from collections.abc import Iterator

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.dialects.pd_op.joining import Concat, Stack
from pirlite.ir.sizes import ceil_div, minimum

_INPUTS = 8
"""The most inputs that one launch copies."""
_TASK_WORDS = 4096


def _concat(k: KernelBuilder) -> None:
    """Emits the kernel. A task is a block of output rows, or a piece of each input's long row."""
    (out,) = k.buffers("out")
    inputs, widths = k.word_list("inputs", _INPUTS), k.word_list("widths", _INPUTS)
    count, out_width, start = k.sizes("count", "out_width", "start")
    rows, block_rows, pieces = k.sizes("rows", "block_rows", "pieces")
    for task in k.tasks():
        block, piece = k.unravel(task, [pieces])
        top, column = block * block_rows, k.variable(start)
        for index in k.range(0, count):
            width = widths[index]
            left, right = (width * each // pieces for each in (piece, piece + 1))
            targets = out + (top * out_width + column.value + left), out_width
            sources = inputs.floats(index) + (top * width + left), width
            for target, source in k.walk(k.min(block_rows, rows - top), targets, sources):
                k.copy(target, source, right - left)
            column.value += width


class ConcatSchedule(PlainSchedule):
    def __init__(self, op: Concat | Stack, compile: Compiler) -> None:
        self.words, self.kernel = op.result.dtype.itemsize // 4, compile(_concat)

    @staticmethod
    def accepts(op: Concat | Stack) -> bool:
        return op.result.dtype.itemsize >= 4

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        axis = call.op.axis % len(call.output.shape)
        rows = math.prod(call.output.shape[:axis])
        widths = [math.prod(input.shape[axis:]) * self.words for input in call.inputs]
        out_width = sum(widths)
        block_rows, pieces = ceil_div(_TASK_WORDS, out_width), ceil_div(out_width, 4 * _TASK_WORDS)
        for first in range(0, len(widths), _INPUTS):
            some = slice(first, first + _INPUTS)
            unused = [0] * (_INPUTS - len(widths[some]))
            yield self.kernel.launch(
                ceil_div(rows, block_rows) * pieces,
                minimum(rows, block_rows) * (sum(widths[some]) // (4 * pieces) + 8),
                out=call.output,
                inputs=[*call.inputs[some], *unused],
                widths=widths[some] + unused,
                count=len(widths[some]),
                out_width=out_width,
                start=sum(widths[:first]),
                rows=rows,
                block_rows=block_rows,
                pieces=pieces,
            )
