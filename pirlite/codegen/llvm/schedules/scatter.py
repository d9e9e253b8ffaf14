"""The kernels of ops that write by index.

The indices are first checked and turned into a table of positions. A task then applies all the
updates, in order, to a strip of columns. So the last of several writes wins, and sums match the
reference on any number of threads.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.launch import STATUS, Buffer, KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.copier import Copier, Strided
from pirlite.codegen.llvm.schedules.elements import COMBINE, Vectors
from pirlite.codegen.llvm.schedules.strided import Rows
from pirlite.codegen.llvm.values import Int
from pirlite.codegen.strides import broadcast_strides, dense_strides, merge_axes
from pirlite.dialects.pd_op.scattering import IndexAdd, IndexPut, PutAlongAxis, Scatter
from pirlite.ir.sizes import (
    all_of,
    ceil_div,
    maximum,
    minimum,
    negated,
    possible,
    proven,
    select,
)
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import BOOL, INT64, DType, as_dtype, is_half

_STRIP = 512
_LEAST_RANK = 3
"""Ops of any lower rank share one kernel."""
_NEUTRAL = {"add": 0, "mul": 1}
_OPERATIONS = {"multiply": "mul", "amax": "max", "amin": "min"}


def _locate(k: KernelBuilder, dtype: DType, rank: int) -> None:
    """Emits the kernel that adds one axis's offset to each position.

    A bad index is reported, and counts as 0.
    """
    (indices,), (positions, status) = k.memories("indices"), k.tables("positions", "status")
    first, size, step, is_first = k.sizes("first", "size", "step", "is_first")
    rows = Rows(k, rank)
    reads, writes, own = (k.size_list(name, rank) for name in ("reads", "writes", "own"))
    for start, width in rows:
        read, write, offset = (dot(start, strides) for strides in (reads, writes, own))
        for at in k.range(0, width):
            index = indices.integer(first + read + at * reads[-1], dtype)
            index = k.select(index < 0, index + size, index)
            position = k.variable(offset + at * own[-1])
            with k.when(is_first.equals(0)):
                position.value = positions[write + at]
            for is_valid in k.either(index.is_within(size)):
                if is_valid:
                    position.value += index * step
                else:
                    status[0] = 1
            positions[write + at] = position.value


def _write(k: KernelBuilder, dtype: DType, operation: str | int, is_single: bool) -> None:
    """Emits the kernel that applies the updates.

    An integer `operation` is stored in their place.
    """
    (updates, out), (positions,) = k.memories("updates", "out"), k.tables("positions")
    (count,), row = k.sizes("count"), k.size("row", 1 if is_single else None)

    def write(v: Vectors, target: Int, source: Int) -> None:
        if isinstance(operation, int):
            new = v.constant(operation, dtype)
        else:
            new = v.load(updates, source, dtype)
            if operation != "assign":
                new = v.apply(COMBINE[operation], v.load(out, target, dtype), new)
        v.store(out, target, new, dtype)

    for task in k.tasks():
        left, right = task * _STRIP, k.min((task + 1) * _STRIP, row)
        rest = right - (right - left) % k.lanes
        for pick in k.range(0, count):
            target, source = positions[pick], pick * row
            if is_single:
                write(Vectors(k, 1), target, source)
                continue
            for start, end, width in ((left, rest, k.lanes), (rest, right, 1)):
                for at in k.range(start, end, width):
                    write(Vectors(k, width), target + at, source + at)


def _refuse(k: KernelBuilder) -> None:
    """Emits a kernel that only reports a failure. The reference kernel then words the error."""
    (status,) = k.tables("status")
    status[0] = 1


class _Coordinate(NamedTuple):
    """The indices along one axis of the output."""

    indices: Strided
    dtype: DType
    axis: int


class _Scattering(PlainSchedule):
    """The base class of the scatter schedules.

    A "pick" is a row of the output that the indices select, and gets one row of the updates.
    """

    CHECKS_DATA = True
    UPDATES_ITS_OPERAND = True

    def __init__(self, op: Any, compile: Compiler) -> None:
        self.compile, self.dtype, self.operations = compile, op.result.dtype, self.steps(op)
        self.index_dtypes = [x.dtype for x in tensors_in(op.inputs[1].type)]

    @staticmethod
    @abstractmethod
    def steps(op: Any) -> list[str | int]:
        """Returns the `operation` of each `_write` pass, in order."""

    @classmethod
    def accepts(cls, op: Any) -> bool:
        """Accepts any assignment, and arithmetic on dtypes other than bool and 16-bit floats.

        16-bit floats would be rounded after each update, instead of once.
        """
        dtype, steps = op.result.dtype, cls.steps(op)
        is_number = dtype != BOOL and not is_half(dtype)
        return steps == ["assign"] or (is_number and steps[-1] in COMBINE)

    def locate(
        self,
        out: Buffer,
        positions: Buffer,
        picks: Sequence[int],
        coordinate: _Coordinate,
        *,
        is_first: bool = True,
        own: Sequence[int] = (),
    ) -> Launch:
        """Returns the launch that adds the offsets of one axis's indices to `positions`.

        `own` holds the strides by which a pick's own coordinates move its position.
        """
        (buffer, reads, first), dtype, axis = coordinate
        rank, strides = max(len(picks), _LEAST_RANK), [reads, own or [0] * len(picks)]
        shape, (reads, own) = merge_axes(picks, strides, rank)
        tasks, elements, walk = Rows.divide(shape)
        return self.compile(_locate, dtype, rank).launch(
            tasks,
            4 * elements,
            indices=buffer,
            positions=positions,
            status=STATUS,
            first=first,
            size=out.shape[axis],
            step=math.prod(out.shape[axis + 1 :]),
            is_first=int(is_first),
            reads=reads,
            writes=dense_strides(shape),
            own=own,
            **walk,
        )

    def write(
        self, out: Buffer, positions: Buffer, updates: Buffer, count: int, row: int
    ) -> Iterator[Launch]:
        bits = as_dtype("uint8" if self.dtype.itemsize == 1 else f"int{8 * self.dtype.itemsize}")
        given = {"updates": updates, "out": out, "positions": positions}
        for operation in self.operations:
            dtype = bits if operation == "assign" else self.dtype
            kernel = self.compile(_write, dtype, operation, proven(row == 1))
            cycles = count * (4 + minimum(row, _STRIP) // 4)
            launch = kernel.launch(ceil_div(row, _STRIP), cycles, count=count, row=row, **given)
            yield launch.only_if(out.size > 0)

    def write_strided(
        self,
        call: KernelCall,
        positions: Buffer,
        updates: Strided,
        picks: Sequence[int],
        rest: Sequence[int],
    ) -> Iterator[Launch]:
        """Yields the writes, after a copy if the updates lack the shape of what is picked."""
        shape, (buffer, _, _) = (*picks, *rest), updates
        assert isinstance(buffer, Buffer)
        sizes, is_dense = (math.prod(picks), math.prod(rest)), buffer.size == math.prod(shape)
        yield from only_if(is_dense, self.write(call.output, positions, buffer, *sizes))
        if not proven(is_dense):
            dense = call.scratch(shape, self.dtype)
            copier = Copier(len(shape), self.dtype, self.compile)
            copies = copier.launches(shape, updates, Strided.dense(dense))
            writes = self.write(call.output, positions, dense, *sizes)
            yield from only_if(negated(is_dense), [*copies, *writes])


class SlicesSchedule(_Scattering):
    """Runs `scatter` and `index_add`."""

    @staticmethod
    def steps(op: Scatter | IndexAdd) -> list[str | int]:
        if isinstance(op, IndexAdd):
            return ["add"]
        return ["assign"] if op.overwrite else [0, "add"]

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (_, index, updates), out = call.inputs, call.output
        axis = call.op.axis % len(out.shape) if isinstance(call.op, IndexAdd) else 0
        # The indices are checked even if there is nothing to write.
        picks = maximum(math.prod(out.shape[:axis]), 1), index.size
        positions, row = call.scratch(picks, INT64), math.prod(out.shape[axis + 1 :])
        coordinate = _Coordinate(Strided(index, [0, 1]), self.index_dtypes[0], axis)
        yield self.locate(out, positions, picks, coordinate, own=[out.shape[axis] * row, 0])
        yield from self.write(out, positions, updates, math.prod(picks), row)


class ScatterNdSchedule(_Scattering):
    @staticmethod
    def steps(op: Any) -> list[str | int]:
        return ["add"]

    @classmethod
    def accepts(cls, op: Any) -> bool:
        return super().accepts(op) and bool(op.index.shape[-1])

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (_, index, updates), out = call.inputs, call.output
        count, depth = math.prod(index.shape[:-1]), int(index.shape[-1])
        positions = call.scratch((count,), INT64)
        for axis in range(depth):
            coordinate = _Coordinate(Strided(index, [depth], axis), self.index_dtypes[0], axis)
            yield self.locate(out, positions, [count], coordinate, is_first=axis == 0)
        yield from self.write(out, positions, updates, count, math.prod(out.shape[depth:]))


class PutAlongAxisSchedule(_Scattering):
    @staticmethod
    def steps(op: PutAlongAxis) -> list[str | int]:
        operation = _OPERATIONS.get(op.reduce, op.reduce)
        if op.include_self or operation == "assign":
            return [operation]
        return [_NEUTRAL.get(operation, "assign"), operation]

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (_, indices, values), out = call.inputs, call.output
        axis, own = call.op.axis % len(out.shape), dense_strides(out.shape)
        own[axis], positions = 0, call.scratch(indices.shape, INT64)
        coordinate = _Coordinate(Strided.dense(indices), self.index_dtypes[0], axis)
        yield self.locate(out, positions, indices.shape, coordinate, own=own)
        yield from self.write_strided(call, positions, Strided.dense(values), indices.shape, ())


class IndexPutSchedule(_Scattering):
    """Runs `index_put` with integer indices only, since a mask's count depends on the data."""

    @staticmethod
    def steps(op: IndexPut) -> list[str | int]:
        return ["add" if op.accumulate else "assign"]

    @classmethod
    def accepts(cls, op: IndexPut) -> bool:
        return super().accepts(op) and all(x.dtype != BOOL for x in tensors_in(op.indices.type))

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (_, *indices, value), out = call.inputs, call.output
        picks, rest = _broadcast([x.shape for x in indices]), out.shape[len(indices) :]
        # The shape rule leaves it to the kernel to see that these broadcast.
        fits = all_of(_broadcasts_to(x.shape, picks) for x in indices)
        fits &= _broadcasts_to(value.shape, (*picks, *rest))
        if not proven(fits):
            yield self.compile(_refuse).launch(1, 1, status=STATUS).only_if(negated(fits))
        if possible(fits):
            yield from only_if(fits, self._put(call, picks, rest))

    def _put(self, call: KernelCall, picks: Sequence[int], rest: Sequence[int]) -> Iterator[Launch]:
        (_, *indices, value), rank = call.inputs, len(picks)
        count = math.prod(picks)
        positions = call.scratch((maximum(count, *(x.size for x in indices)),), INT64)
        for axis, (index, dtype) in enumerate(zip(indices, self.index_dtypes, strict=True)):
            # An index is checked even if another is empty.
            pairs = zip(picks, _padded(index.shape, rank), strict=True)
            shape = [select(count > 0, whole, own) for whole, own in pairs]
            coordinate = _Coordinate(
                Strided(index, broadcast_strides(index.shape, rank)), dtype, axis
            )
            yield self.locate(call.output, positions, shape, coordinate, is_first=axis == 0)
        rank += len(rest)
        strides = broadcast_strides(_padded(value.shape, rank), rank)
        yield from self.write_strided(call, positions, Strided(value, strides), picks, rest)


def _padded(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """Returns the shape at `rank`, by adding leading axes of size 1 or dropping leading axes."""
    return (*[1] * rank, *shape)[len(shape) :]


def _broadcast(shapes: Sequence[Sequence[int]]) -> list[int]:
    """Broadcasts shapes without checking: each axis takes the first size that is not 1."""
    rank = max(map(len, shapes))
    result = list(_padded(shapes[0], rank))
    for shape in shapes[1:]:
        pairs = zip(result, _padded(shape, rank), strict=True)
        result = [select(old == 1, new, old) for old, new in pairs]
    return result


def _broadcasts_to(shape: Sequence[int], whole: Sequence[int]) -> bool:
    rank = max(len(shape), len(whole))
    pairs = zip(_padded(shape, rank), _padded(whole, rank), strict=True)
    return all_of((size == 1) | (size == wanted) for size, wanted in pairs)
