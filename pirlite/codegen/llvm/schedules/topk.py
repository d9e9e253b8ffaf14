"""The kernel of `topk` for numbers of up to 32 bits, which keeps a heap of the best so far.

An element's rank and its index make one 64-bit key, so among equals the lowest index wins. The heap
is stored in the output buffer of the indices.
"""

import math
from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Bytes, Index, Int, Words
from pirlite.dialects.pd_op.sorting import TopK
from pirlite.ir.sizes import ensured
from pirlite.runtime.dtypes import DType, as_dtype, kind_of
from pirlite.runtime.errors import expect

_INDICES = 2**32


def rank_of(k: KernelBuilder, x: Bytes, at: Index, dtype: DType) -> Int:
    """Loads an element as an integer that sorts alike. The zeros are equal, and NaN is largest."""
    if kind_of(dtype) != "f":
        return x.integer(at, dtype)
    whole = as_dtype(f"int{8 * dtype.itemsize}")
    bits, infinity = x.integer(at, whole), int(np.array(np.inf, dtype).view(whole))
    magnitude = k.select(bits < 0, bits - np.iinfo(whole).min, bits)
    signed = k.select(bits < 0, 0 - magnitude, magnitude)
    return k.select(magnitude > infinity, k.integer(infinity + 1), signed)


def _replace_the_least(k: KernelBuilder, heap: Words, step: Int, size: Int, key: Int) -> None:
    hole = k.variable(k.integer(0))
    with k.forever() as sinking:
        left = hole.value * 2 + 1
        sinking.leave_if(left >= size)
        right = k.min(left + 1, size - 1)
        child = k.select(heap[right * step] < heap[left * step], right, left)
        sinking.leave_if(heap[child * step] >= key)
        heap[hole.value * step], hole.value = heap[child * step], child
    heap[hole.value * step] = key


def _topk(k: KernelBuilder, dtype: DType, is_largest: bool) -> None:
    """Emits the kernel. A task is one line along the axis."""
    (x, values), (indices,) = k.memories("x", "values"), k.tables("indices")
    length, count, inner = k.sizes("length", "count", "inner")
    width = dtype.itemsize
    for task in k.tasks():
        outer, offset = k.unravel(task, [inner])
        line, start = x + (outer * length * inner + offset) * width, outer * count * inner + offset
        heap = indices + start
        for at in k.range(0, count):
            heap[at * inner] = -(2**63)
        for at in k.range(0, length):
            rank = rank_of(k, line, at * inner, dtype)
            key = (rank if is_largest else -1 - rank) * _INDICES + (_INDICES - 1 - at)
            with k.when(key > heap[0]):
                _replace_the_least(k, heap, inner, count, key)
        for done in k.range(0, count):  # the least goes last, where the heap has just ended
            last = count - 1 - done
            index = _INDICES - 1 - heap[0] % _INDICES
            _replace_the_least(k, heap, inner, last, heap[last * inner])
            heap[last * inner] = index
            target = values + (start + last * inner) * width
            k.copy_bytes(target, line + index * inner * width, width)


class TopKSchedule(PlainSchedule):
    def __init__(self, op: TopK, compile: Compiler) -> None:
        self.kernel = compile(_topk, op.x.dtype, op.largest)

    @staticmethod
    def accepts(op: TopK) -> bool:
        return op.x.dtype.itemsize <= 4 and bool(op.x.shape)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), (values, indices) = call.inputs, call.outputs
        axis = call.op.axis % len(x.shape)
        length, count, inner = x.shape[axis], values.shape[axis], math.prod(x.shape[axis + 1 :])
        expect(ensured(length < _INDICES), "fewer than 2**32 elements on the axis", length)
        tasks, cycles = math.prod(x.shape[:axis]) * inner, 5 * length + 100 * count
        sizes = {"length": length, "count": count, "inner": inner}
        yield self.kernel.launch(tasks, cycles, x=x, values=values, indices=indices, **sizes)
