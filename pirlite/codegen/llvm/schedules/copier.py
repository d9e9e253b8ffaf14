"""Strided copy kernels, which move the bits of any dtype in words of up to 4 bytes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.launch import Buffer, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.strided import Rows
from pirlite.codegen.llvm.values import Floats
from pirlite.codegen.strides import dense_strides, merge_axes
from pirlite.dialects.pd_op.image import permuted
from pirlite.ir.sizes import all_of, ceil_div, minimum, negated, possible, proven, select
from pirlite.runtime.dtypes import Array, DType

_SIDE = 16
"""The short side of a block: one cache line."""
_SQUARE = 64
_LEAST_RANK = 5
"""Ops of any lower rank share one kernel."""


class Strided(NamedTuple):
    """A strided view of a buffer. The strides and the start are in elements."""

    buffer: Buffer | Array
    strides: Sequence[int]
    start: int = 0

    @staticmethod
    def dense(buffer: Buffer) -> "Strided":
        return Strided(buffer, dense_strides(buffer.shape))


def _first_elements(k: KernelBuilder) -> tuple[Floats, Floats]:
    (x, out), starts = k.buffers("x", "out"), k.size_list("starts", 2)
    return x + starts[0], out + starts[1]


def _copy(k: KernelBuilder, rank: int) -> None:
    x, out = _first_elements(k)
    rows, reads, writes = Rows(k, rank), k.size_list("reads", rank), k.size_list("writes", rank)
    for start, width in rows:
        source, target = x + dot(start, reads), out + dot(start, writes)
        for is_dense in k.either(reads[-1].equals(1) & writes[-1].equals(1)):
            if is_dense:
                k.copy(target, source, width)
            else:
                for to, origin in k.walk(width, (target, writes[-1]), (source, reads[-1])):
                    k.copy_one(to, origin)


def _copy_narrow(k: KernelBuilder, rank: int, size: int) -> None:
    """Emits the same copy as `_copy`, for words of 1 or 2 bytes."""
    (x, out), (read, write) = k.memories("x", "out"), k.size_list("starts", 2)
    rows, reads, writes = Rows(k, rank), k.size_list("reads", rank), k.size_list("writes", rank)
    for start, width in rows:
        source = x + (read + dot(start, reads)) * size
        target = out + (write + dot(start, writes)) * size
        for is_dense in k.either(reads[-1].equals(1) & writes[-1].equals(1)):
            if is_dense:
                k.copy_bytes(target, source, width * size)
            else:
                for at in k.range(0, width):
                    to, origin = at * writes[-1] * size, at * reads[-1] * size
                    k.copy_bytes(target + to, source + origin, size)


def _transpose(k: KernelBuilder, rank: int) -> None:
    """Emits a copy whose last axis is contiguous in the output, and the one before in the input.

    A task is a square, transposed in register tiles. Tiles at an edge overlap the previous ones.
    """
    x, out = _first_elements(k)
    *outer, rows, columns = k.size_list("shape", rank)
    reads, writes = k.size_list("reads", rank), k.size_list("writes", rank)
    squares = [(size + (_SQUARE - 1)) // _SQUARE for size in (rows, columns)]
    for task in k.tasks():
        *coordinates, down, across = k.unravel(task, [*outer, *squares][1:])
        for top in k.range(down * _SQUARE, k.min((down + 1) * _SQUARE, rows), k.lanes):
            for left in k.range(across * _SQUARE, k.min((across + 1) * _SQUARE, columns), k.lanes):
                corner = [*coordinates, k.min(top, rows - k.lanes), k.min(left, columns - k.lanes)]
                source, target = x + dot(corner, reads), out + dot(corner, writes)
                vectors = [k.load(source + reads[-1] * lane) for lane in range(k.lanes)]
                for lane, vector in enumerate(k.transposed(vectors)):
                    k.store(target + writes[-2] * lane, vector)


class Copier:
    """Plans the launches that copy elements from one strided view to another."""

    def __init__(self, rank: int, dtype: DType, compile: Compiler, *, turns: bool = False) -> None:
        """`turns` enables the transposing kernel, for copies whose contiguous axis changes."""
        self.words, self.lanes = ceil_div(dtype.itemsize, 4), compile.target.lanes
        self.rank = max(_LEAST_RANK, rank + (self.words > 1))
        is_narrow = dtype.itemsize < 4
        narrow = compile(_copy_narrow, self.rank, dtype.itemsize)
        self.copy = narrow if is_narrow else compile(_copy, self.rank)
        self.transpose, self.turns = compile(_transpose, self.rank), turns and not is_narrow

    def launches(self, shape: Sequence[int], source: Strided, target: Strided) -> Iterator[Launch]:
        return only_if(all_of(size > 0 for size in shape), self._launches(shape, source, target))

    def _launches(self, shape: Sequence[int], source: Strided, target: Strided) -> Iterator[Launch]:
        sides, words = (source, target), self.words
        strides = [[*(stride * words for stride in side.strides), 1] for side in sides]
        sizes, (reads, writes) = merge_axes([*shape, words], strides, self.rank)
        # A block spans the axis that is dense in the input and the one that is in the output.
        order = sorted(
            range(self.rank), key=lambda i: (proven(writes[i] == 1), proven(reads[i] == 1))
        )
        sizes, reads, writes = (list(permuted(each, order)) for each in (sizes, reads, writes))
        is_turned = proven((reads[-2] == 1) & (writes[-1] == 1)) and not proven(reads[-1] == 1)
        in_squares = is_turned and self.turns and minimum(*sizes[-2:]) >= self.lanes
        starts = [side.start * words for side in sides]
        given: dict[str, Any] = {"x": source.buffer, "out": target.buffer, "starts": starts}
        if possible(in_squares):
            tasks = math.prod([*sizes[:-2], *(ceil_div(size, _SQUARE) for size in sizes[-2:])])
            walk = {"shape": sizes, "reads": reads, "writes": writes}
            cycles = math.prod(minimum(size, _SQUARE) for size in sizes[-2:])
            yield self.transpose.launch(tasks, cycles, **given, **walk).only_if(in_squares)
        if not proven(in_squares):
            # The longer loop goes inside, also where a dynamic size turns out to be 1.
            swaps = sizes[-2] > sizes[-1] if is_turned else (sizes[-1] == 1) & (sizes[-2] > 1)
            for each in (sizes, reads, writes):
                each[-2:] = select(swaps, each[-1], each[-2]), select(swaps, each[-2], each[-1])
            tasks, cycles, walk = Rows.divide(sizes, least_rows=_SIDE)
            launch = self.copy.launch(tasks, cycles, **given, **walk, reads=reads, writes=writes)
            yield launch.only_if(negated(in_squares))
