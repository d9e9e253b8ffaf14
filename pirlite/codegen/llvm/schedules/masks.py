"""The kernels of `nonzero` and `masked_select`, in any dtype. A task is a run of the mask."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.launch import Buffer, Count, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.compaction import CompactingSchedule
from pirlite.codegen.llvm.values import Bytes, Int
from pirlite.codegen.strides import broadcast_strides
from pirlite.dialects.pd_op.gathering import MaskedSelect, Nonzero
from pirlite.ir.sizes import LARGEST_SIZE, ceil_div, ensured, minimum
from pirlite.ir.types import broadcast
from pirlite.runtime.dtypes import BOOL, INT64, DType, kind_of
from pirlite.runtime.errors import expect

_TASK_ELEMENTS, _BATCH = 4096, 256


class _BroadcastOperand:
    """A tensor that is read by positions in the shape that it broadcasts to."""

    def __init__(self, k: KernelBuilder, name: str, dtype: DType, shape: Sequence[Int]) -> None:
        self.k, self.dtype, self.shape = k, dtype, shape
        (self.memory,), (self.repeats,) = k.memories(name), k.sizes(f"{name}_repeats")
        self.strides = k.size_list(f"{name}_strides", len(shape))

    @staticmethod
    def arguments(name: str, x: Buffer, shape: Sequence[int]) -> dict[str, Any]:
        repeats, strides = x.size != math.prod(shape), broadcast_strides(x.shape, len(shape))
        return {name: x, f"{name}_repeats": repeats, f"{name}_strides": strides}

    def address(self, item: Int) -> Bytes:
        k, offset = self.k, self.k.variable(item)
        if self.shape:
            with k.when(self.repeats.differs(0)):
                offset.value = k.integer(dot(k.unravel(item, self.shape[1:]), self.strides))
        return self.memory + offset.value * self.dtype.itemsize

    def truth(self, item: Int) -> Int:
        """Returns 0 for an element that is zero, and otherwise 1."""
        k, width = self.k, 8 * self.dtype.itemsize
        bits = self.address(item).integer(0, np.dtype(f"int{width}"))
        if kind_of(self.dtype) == "f":
            bits %= 2 ** (width - 1)  # without the sign, since -0.0 is zero too
        return k.select(bits.differs(0), k.integer(1), k.integer(0))


class _Mask:
    def __init__(self, k: KernelBuilder, dtype: DType, rank: int) -> None:
        self.k, self.shape, (self.size,) = k, k.size_list("shape", rank), k.sizes("size")
        self.elements = _BroadcastOperand(k, "mask", dtype, self.shape)

    def span(self, task: Int) -> tuple[Int, Int]:
        start = task * _TASK_ELEMENTS
        return start, self.k.min(start + _TASK_ELEMENTS, self.size)

    def chosen(self) -> Iterator[tuple[Int, Int]]:
        """Yields the output row and the flat position of each non-zero element.

        The positions of a batch are listed first, with no branch that depends on the data.
        """
        k, (starts,), positions = self.k, self.k.tables("starts"), self.k.words_on_stack(_BATCH)
        for task in k.tasks():
            (start, end), row, last = self.span(task), k.variable(starts[task]), starts[task + 1]
            for first in k.range(start, k.select(last > row.value, end, start), _BATCH):
                found = k.variable(k.integer(0))
                for item in k.range(first, k.min(first + _BATCH, end)):
                    positions[found.value] = item
                    found.value += self.elements.truth(item)
                # More are found than were counted only if another thread writes to the input.
                for at in k.range(0, k.min(found.value, last - row.value)):
                    yield row.value, positions[at]
                    row.value += 1


def _count_nonzero(k: KernelBuilder, dtype: DType, rank: int) -> None:
    mask, (counts,) = _Mask(k, dtype, rank), k.tables("counts")
    for task in k.tasks():
        count = k.variable(k.integer(0))
        for item in k.range(*mask.span(task)):
            count.value += mask.elements.truth(item)
        counts[task] = count.value


def _nonzero(k: KernelBuilder, dtype: DType, rank: int) -> None:
    mask, (out,) = _Mask(k, dtype, rank), k.tables("out")
    for row, item in mask.chosen():
        for axis, coordinate in enumerate(k.unravel(item, mask.shape[1:])):
            out[row * rank + axis] = coordinate


def _masked_select(k: KernelBuilder, dtype: DType, rank: int) -> None:
    mask, (out,) = _Mask(k, BOOL, rank), k.memories("out")
    x = _BroadcastOperand(k, "x", dtype, mask.shape)
    for row, item in mask.chosen():
        k.copy_bytes(out + row * dtype.itemsize, x.address(item), dtype.itemsize)


def _shares(size: int) -> tuple[int, int]:
    """Returns the number of tasks and the cost of one."""
    return ceil_div(size, _TASK_ELEMENTS), 2 * minimum(size, _TASK_ELEMENTS)


class _MaskSchedule(CompactingSchedule):
    """Counts the non-zero elements of the mask, which is the op's last operand."""

    def __init__(self, op: Nonzero | MaskedSelect, compile: Compiler) -> None:
        super().__init__(op, compile)
        self.rank = max(len(x.shape) for x in op.inputs)
        self.counter = compile(_count_nonzero, op.inputs[-1].dtype, self.rank)

    def count(self, call: KernelCall) -> Count:
        shape: Any = broadcast(call.inputs[0].shape, call.inputs[-1].shape)
        size = math.prod(shape)
        expect(ensured(size <= LARGEST_SIZE), "a mask that could fit in memory", shape)
        mask = {"shape": shape, "size": size} | _BroadcastOperand.arguments(
            "mask", call.inputs[-1], shape
        )
        tasks, cycles = _shares(size)
        counts = call.scratch((tasks,), INT64)
        launch = self.counter.launch(tasks, cycles, counts=counts, **mask)
        return self.summed(call, [launch], counts, **mask)


class NonzeroSchedule(_MaskSchedule):
    def __init__(self, op: Nonzero, compile: Compiler) -> None:
        super().__init__(op, compile)
        self.kernel = compile(_nonzero, op.condition.dtype, self.rank)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        yield self.kernel.launch(*_shares(call.counted["size"]), out=call.output, **call.counted)


class MaskedSelectSchedule(_MaskSchedule):
    def __init__(self, op: MaskedSelect, compile: Compiler) -> None:
        super().__init__(op, compile)
        self.kernel = compile(_masked_select, op.x.dtype, self.rank)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        mask = call.counted
        x = _BroadcastOperand.arguments("x", call.inputs[0], mask["shape"])
        yield self.kernel.launch(*_shares(mask["size"]), out=call.output, **x, **mask)
