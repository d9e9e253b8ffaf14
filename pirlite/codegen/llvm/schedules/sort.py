"""The kernel of `argsort`, and of `topk` on 64-bit numbers: a stable merge sort of integer keys."""

from collections.abc import Iterator

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.lines import Lines
from pirlite.codegen.llvm.schedules.topk import rank_of
from pirlite.codegen.llvm.values import Int, Words
from pirlite.dialects.pd_op.sorting import ArgSort, TopK
from pirlite.ir.sizes import minimum, select
from pirlite.runtime.dtypes import INT64, DType

_PAIR = 2
"""The number of words per element: its key and its index."""


def _merge(
    k: KernelBuilder, source: Words, target: Words, start: Int, middle: Int, end: Int
) -> None:
    """Merges two adjacent sorted runs. On a tie, the first run's element comes first."""
    left, right, at = k.variable(start), k.variable(middle), k.variable(start)

    def take(pair: Int) -> None:
        for word in range(_PAIR):
            target[at.value * _PAIR + word] = source[pair * _PAIR + word]
        at.value += 1

    with k.forever() as merging:
        first, second = left.value, right.value
        merging.leave_if((first >= middle) | (second >= end))
        # A branch on the keys would be mispredicted every other time.
        is_second = source[second * _PAIR] < source[first * _PAIR]
        take(k.select(is_second, second, first))
        step = k.select(is_second, k.integer(1), k.integer(0))
        left.value, right.value = first + 1 - step, second + step
    for rest, stop in ((left, middle), (right, end)):
        for pair in k.range(rest.value, stop):
            take(pair)


def _sort(k: KernelBuilder, dtype: DType, is_descending: bool) -> None:
    """Emits the kernel. A task sorts one line along the axis and writes its first `count`."""
    (x, values), (indices, spaces) = k.memories("x", "values"), k.tables("indices", "spaces")
    length, count, inner, is_few = k.sizes("length", "count", "inner", "is_few")
    width = dtype.itemsize
    for task in k.tasks():
        outer, offset = k.unravel(task, [inner])
        line, start = x + (outer * length * inner + offset) * width, outer * count * inner + offset
        space = spaces + k.select(is_few.differs(0), task, k.thread) * length * (2 * _PAIR)
        for at in k.range(0, length):
            rank = rank_of(k, line, at * inner, dtype)
            space[at * _PAIR], space[at * _PAIR + 1] = -1 - rank if is_descending else rank, at
        source, target = k.variable(space), k.variable(space + length * _PAIR)
        run = k.variable(k.integer(1))
        with k.forever() as doubling:
            doubling.leave_if(run.value >= length)
            for first in k.range(0, length, run.value * 2):
                middle, end = (k.min(first + run.value * n, length) for n in (1, 2))
                _merge(k, source.value, target.value, first, middle, end)
            source.value, target.value, run.value = target.value, source.value, run.value * 2
        for at in k.range(0, count):
            index = indices[start + at * inner] = source.value[at * _PAIR + 1]
            k.copy_bytes(values + (start + at * inner) * width, line + index * inner * width, width)


class SortSchedule(PlainSchedule):
    def __init__(self, op: ArgSort | TopK, compile: Compiler) -> None:
        is_descending = op.largest if isinstance(op, TopK) else op.descending
        self.kernel = compile(_sort, op.x.dtype, is_descending)

    @staticmethod
    def accepts(op: ArgSort | TopK) -> bool:
        return bool(op.x.shape)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), (values, indices) = call.inputs, call.outputs
        axis = call.op.axis % len(x.shape)
        outer, length, inner = Lines.of(x.shape, axis, axis + 1)
        tasks = outer * inner
        # There is room for each thread, or for each line if those are fewer.
        spaces = call.scratch((minimum(tasks, call.threads), 2, length, _PAIR), INT64)
        yield self.kernel.launch(
            tasks,
            20 + 60 * length,
            x=x,
            values=values,
            indices=indices,
            spaces=spaces,
            length=length,
            count=values.shape[axis],
            inner=inner,
            is_few=select(tasks < call.threads, 1, 0),
        )
