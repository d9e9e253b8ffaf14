"""The kernels that read by index, in any dtype. A bad index is reported, and never read from."""

import math
from collections.abc import Iterator

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.launch import STATUS, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.items import each_item, each_item_in_rows, share_items
from pirlite.codegen.llvm.values import Int
from pirlite.codegen.strides import dense_strides
from pirlite.dialects.pd_op.gathering import (
    Embedding,
    Gather,
    GatherNd,
    IndexSample,
    OneHot,
    TakeAlongAxis,
)
from pirlite.ir.sizes import is_symbolic, maximum
from pirlite.runtime.dtypes import INT32, DType

_BITS_OF_ONE = 0x3F800000
_SHORT_ROW = 64
"""A row of at most this many bytes has its length compiled in, and is copied inline."""


def _from_the_start(k: KernelBuilder, index: Int, size: Int) -> Int:
    return k.select(index < 0, index + size, index)


def _gather(
    k: KernelBuilder, dtype: DType, depth: int, row_bytes: int | None, padding: int | None
) -> None:
    """Emits a gather from [outer, *sizes, row] to [outer, count, row], by `depth` indices a row.

    `padding` is None except for an embedding, where it is the padding id, or -1 for no such id. An
    embedding's negative ids do not count from the end.
    """
    (x, indices, out), (status,) = k.memories("x", "indices", "out"), k.tables("status")
    (outer, count), sizes = k.sizes("outer", "count"), k.size_list("sizes", depth)
    row = k.size("row", row_bytes)
    for item, position, pick in each_item_in_rows(k, count):
        is_wanted, is_inside, is_padding = position < outer, item >= 0, item < 0
        for axis, size in enumerate(sizes):
            index = indices.integer(pick * depth + axis, dtype)
            if padding is None:
                index = _from_the_start(k, index, size)
            elif padding != -1:
                is_padding = index.equals(padding)
                index = k.select(is_padding, k.integer(0), index)
            position, is_inside = position * size + index, is_inside & index.is_within(size)
        for is_valid in k.either(is_inside):
            if not is_valid:
                status[0] = 1
                continue
            with k.when(is_wanted):
                k.copy_bytes(out + item * row, x + position * row, row)
            with k.when(is_padding):
                k.zero_bytes(out + item * row, row)


class GatherSchedule(PlainSchedule):
    """Runs `gather`, `index_select`, `gather_nd` and `embedding`."""

    CHECKS_DATA = True

    def __init__(self, op: Gather | GatherNd | Embedding, compile: Compiler) -> None:
        self.compile, self.width = compile, op.result.dtype.itemsize
        self.padding = op.padding_idx if isinstance(op, Embedding) else None
        self.dtype = (op.x if isinstance(op, Embedding) else op.index).dtype

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        x, indices = call.inputs[::-1] if self.padding is not None else call.inputs
        first = call.op.axis % len(x.shape) if isinstance(call.op, Gather) else 0
        depth, count = 1, indices.size
        if isinstance(call.op, GatherNd):
            depth, count = int(indices.shape[-1]), math.prod(indices.shape[:-1])
        outer, row = math.prod(x.shape[:first]), math.prod(x.shape[first + depth :]) * self.width
        fixed = None if is_symbolic(row) or row > _SHORT_ROW else row
        # The indices are checked even if there is nothing to copy.
        tasks, cycles, items = share_items(maximum(outer, 1) * count, 16 + row // 16)
        yield self.compile(_gather, self.dtype, depth, fixed, self.padding).launch(
            tasks,
            cycles,
            x=x,
            indices=indices,
            out=call.output,
            status=STATUS,
            outer=outer,
            count=count,
            sizes=x.shape[first : first + depth],
            row=row,
            **items,
        )


def _take(k: KernelBuilder, dtype: DType, rank: int, width: int, from_the_end: bool) -> None:
    (x, indices, out), (status,) = k.memories("x", "indices", "out"), k.tables("status")
    shape, strides = k.size_list("shape", rank), k.size_list("strides", rank)
    size, step = k.sizes("size", "step")
    for item in each_item(k):
        index = indices.integer(item, dtype)
        index = _from_the_start(k, index, size) if from_the_end else index
        for is_valid in k.either(index.is_within(size)):
            if is_valid:
                position = index * step + dot(k.unravel(item, shape[1:]), strides)
                k.copy_bytes(out + item * width, x + position * width, width)
            else:
                status[0] = 1


class TakeSchedule(PlainSchedule):
    """Runs `take_along_axis` and `index_sample`."""

    CHECKS_DATA = True

    def __init__(self, op: TakeAlongAxis | IndexSample, compile: Compiler) -> None:
        (x, indices), is_general = op.inputs, isinstance(op, TakeAlongAxis)
        self.axis = op.axis if isinstance(op, TakeAlongAxis) else 1
        self.kernel = compile(_take, indices.dtype, len(x.shape), x.dtype.itemsize, is_general)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        x, indices = call.inputs
        strides = dense_strides(x.shape)
        step, strides[self.axis] = strides[self.axis], 0
        tasks, cycles, items = share_items(indices.size, 10 * len(strides))
        walk = {"shape": indices.shape, "strides": strides}
        buffers = {"x": x, "indices": indices, "out": call.output, "status": STATUS}
        yield self.kernel.launch(
            tasks, cycles, size=x.shape[self.axis], step=step, **walk, **buffers, **items
        )


def _one_hot(k: KernelBuilder, dtype: DType) -> None:
    (x, out), (status,) = k.memories("x", "out"), k.tables("status")
    (classes,) = k.sizes("classes")
    for item in each_item(k):
        index, row = x.integer(item, dtype), out + item * classes * 4
        k.zero_bytes(row, classes * 4)
        for is_valid in k.either(index.is_within(classes)):
            if is_valid:
                row.set_integer(index, k.integer(_BITS_OF_ONE), INT32)
            else:
                status[0] = 1


class OneHotSchedule(PlainSchedule):
    CHECKS_DATA = True

    def __init__(self, op: OneHot, compile: Compiler) -> None:
        self.kernel = compile(_one_hot, op.x.dtype)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), classes = call.inputs, call.output.shape[-1]
        tasks, cycles, items = share_items(x.size, 16 + classes // 4)
        yield self.kernel.launch(
            tasks, cycles, x=x, out=call.output, status=STATUS, classes=classes, **items
        )
