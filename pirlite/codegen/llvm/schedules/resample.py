"""Computes resizes and mirrored borders one axis at a time, reading through a `PositionTable`."""

import math
import operator
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from pirlite.codegen.formulas.graph import Term
from pirlite.codegen.launch import KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.copier import Copier, Strided
from pirlite.codegen.llvm.schedules.position_tables import Formula, PositionTable, resize_formula
from pirlite.codegen.llvm.values import Vector
from pirlite.ir.sizes import all_of, negated, possible, select
from pirlite.runtime.dtypes import FLOAT32


def _resample(k: KernelBuilder, taps: int) -> None:
    """Emits the kernel that resamples [outer, size, inner] to [outer, count, inner].

    A single tap is copied, with no weight.
    """
    x, out, weights = k.buffers("x", "out", "weights")
    (offsets,) = k.tables("offsets")
    size, count, inner, entries = k.sizes("size", "count", "inner", "entries")

    def blend(values: list[Vector], factors: list[Vector]) -> Vector:
        first, *rest = map(operator.mul, values, factors) if factors else values
        return sum(rest, first)

    for task in k.tasks():
        for is_wide in k.either(inner >= k.lanes):
            if is_wide:  # a task is one position, and the tables have an entry for each
                outer, at = k.unravel(task, [count])
                listed = [entries * tap + at for tap in range(taps)]
                lines = [x + (outer * size * inner + offsets[each]) for each in listed]
                factors = [k.broadcast(weights + each) for each in listed if taps > 1]
                for start in k.overlapping_vectors(inner):
                    values = [k.load(line + start) for line in lines]
                    k.store(out + (task * inner + start), blend(values, factors))
                continue
            # A task is a whole line, and the tables have an entry for each element.
            for first, lanes in k.vectors(count * inner):
                listed = [entries * tap + first for tap in range(taps)]
                values = [k.gather(x + task * size * inner, offsets + each) for each in listed]
                result = blend(values, [k.load(weights + each) for each in listed if taps > 1])
                k.store(out + (task * count * inner + first), result, lanes)


class _Resampling(PlainSchedule):
    def __init__(self, op: Any, compile: Compiler) -> None:
        self.compile, self.copier = compile, Copier(1, FLOAT32, compile)

    @abstractmethod
    def axes(self, op: Any, rank: int) -> dict[int, tuple[Formula, int]]:
        """Maps each axis that may change, in order, to its formula and its extra integer."""

    @abstractmethod
    def is_copy(self, call: KernelCall) -> bool: ...

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out, is_copy = call.inputs, call.output, self.is_copy(call)
        yield from only_if(
            is_copy, self.copier.launches([x.size], Strided(x, [1]), Strided(out, [1]))
        )
        yield from only_if(negated(is_copy), self._axis_by_axis(call))

    def _axis_by_axis(self, call: KernelCall) -> Iterator[Launch]:
        (x,), axes = call.inputs, self.axes(call.op, len(call.output.shape))
        for axis, (formula, extra) in axes.items():
            size, count, inner = (
                x.shape[axis],
                call.output.shape[axis],
                math.prod(x.shape[axis + 1 :]),
            )
            shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
            out = call.output if axis == max(axes) else call.scratch(shape, FLOAT32)
            is_wide = inner >= self.compile.target.lanes
            table = PositionTable.of(
                formula, (size, count, extra), call, self.compile, inner, select(is_wide, 1, inner)
            )
            taps, entries = table.offsets.shape
            yield table.fill
            yield self.compile(_resample, taps).launch(
                math.prod(x.shape[:axis]) * select(is_wide, count, 1),
                select(is_wide, 1, count) * inner * taps // 2 + 8,
                x=x,
                out=out,
                weights=table.weights,
                offsets=table.offsets,
                size=size,
                count=count,
                inner=inner,
                entries=entries,
            )
            x = out


class ResizeSchedule(_Resampling):
    def axes(self, op: Any, rank: int) -> dict[int, tuple[Formula, int]]:
        first = 1 if op.is_channels_last else 2
        return {first + axis: (resize_formula(op, axis, rank - 2), 0) for axis in range(rank - 2)}

    def is_copy(self, call: KernelCall) -> bool:
        return all_of(map(operator.eq, call.inputs[0].shape, call.output.shape))


class MirrorSchedule(_Resampling):
    """Runs the modes of `pad3d` that read the border from the tensor itself."""

    def axes(self, op: Any, rank: int) -> dict[int, tuple[Formula, int]]:
        def formula(m: Any, at: Term, size: Term, count: Term, before: Term) -> list[Term]:
            return [op.sources(m, at - before, size)]

        sides = enumerate(op.sides(rank))
        return {axis: (formula, a) for axis, (a, b) in sides if possible((a != 0) | (b != 0))}

    def is_copy(self, call: KernelCall) -> bool:
        return not self.axes(call.op, 5)
