"""Computes reductions over any axes, in any dtype, with a stage for each run of adjacent axes.

Sums and products are kept in 64 bits, also from one stage to the next.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import attrs

from pirlite.codegen.formulas.graph import FormulaNode, Term, neutral_of
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.elements import COMBINE, Running, TypedVector, Vectors, rounded
from pirlite.codegen.llvm.schedules.items import each_item, share_items
from pirlite.codegen.llvm.schedules.lines import Lines, Strips
from pirlite.codegen.llvm.values import Bytes, Index
from pirlite.dialects.pd_op.reductions import (
    All,
    Any_,
    Extreme,
    Mean,
    Prod,
    Reduction,
    Sum,
    accumulator,
)
from pirlite.ir.sizes import possible
from pirlite.runtime.dtypes import BOOL, FLOAT32, INT64, DType, is_half, kind_of

_ROW_WIDTH = 16
"""The vector width along a row. It is fixed, so sums have the same order on every processor."""


@attrs.frozen
class _Stage:
    """The operation and the dtypes of one pass, which reduces one run of adjacent axes."""

    kind: str
    source: DType
    cast: DType | None
    """The dtype that each element is converted to first, if any."""
    total: DType
    result: DType
    divides: bool = False


class _Totals:
    """Emits a stage's loads, accumulation and final store, on vectors of one width."""

    def __init__(self, k: KernelBuilder, stage: _Stage, width: int) -> None:
        self.stage, self.v = stage, Vectors(k, width)
        start = (
            1
            if stage.kind == "mul"
            else neutral_of(FormulaNode("reduce", stage.total, (), stage.kind))
        )
        self.total = Running(k, self.v.constant(start, stage.total))

    def add(self, x: TypedVector) -> None:
        self.total.value = self.v.apply(COMBINE[self.stage.kind], self.total.value, x)

    def read(self, x: Bytes, at: Index) -> None:
        cast, total = self.stage.cast, self.stage.total
        loaded = self.v.load(x, at, self.stage.source)
        self.add(
            self.v.apply(lambda x: (x if cast is None else rounded(x, cast)).to(total), loaded)
        )

    def write(self, out: Bytes, at: Index, count: Index) -> None:
        v, result = self.v, self.total.value
        if self.stage.divides:
            result = v.apply(
                _mean, result, TypedVector(v.lanes.spread(v.k.integer(count).ir), INT64)
            )
        v.store(out, at, result, self.stage.result)


def _mean(total: Term, count: Term) -> Term:
    divisor = count.to(total.dtype) if total.dtype.kind == "f" else (count < 1).choose(1, count)
    return total.apply("div", divisor)


def _across_rows(k: KernelBuilder, width: int, stage: _Stage) -> None:
    (x, out), (count,), strips = k.memories("x", "out"), k.sizes("count"), Strips(k, width)
    for outer, offset in strips:
        totals = _Totals(k, stage, width)
        for at in k.range(0, strips.length):
            totals.read(x, (outer * strips.length + at) * strips.inner + offset)
        totals.write(out, outer * strips.inner + offset, count)


def _along_rows(k: KernelBuilder, stage: _Stage) -> None:
    (x, out), (count, length) = k.memories("x", "out"), k.sizes("count", "length")
    whole = length - length % _ROW_WIDTH
    for row in each_item(k):
        total = _Totals(k, stage, 1)
        with k.when(whole > 0):
            parts = _Totals(k, stage, _ROW_WIDTH)
            for at in k.range(0, whole, _ROW_WIDTH):
                parts.read(x, row * length + at)
            distance = _ROW_WIDTH
            while distance := distance // 2:
                swapped = parts.v.lanes.shuffle(parts.total.value.ir, distance.__xor__)
                parts.add(TypedVector(swapped, stage.total))
            total.add(total.v.lane(parts.total.value, 0))
        for at in k.range(whole, length):
            total.read(x, row * length + at)
        total.write(out, row, count)


def _runs(axes: Sequence[int]) -> list[tuple[int, int]]:
    """Returns (first, end) for each run of adjacent axes, the last run first."""
    firsts = [axis for axis in sorted(axes) if axis - 1 not in axes]
    ends = [axis + 1 for axis in sorted(axes) if axis + 1 not in axes]
    return list(zip(firsts, ends, strict=True))[::-1]


def _must_go_in_order(op: Reduction) -> bool:
    """Whether the op is a float product, which must multiply its elements in order.

    In any other order, a partial product could overflow although the whole does not.
    """
    return isinstance(op, Prod) and kind_of(op.x.dtype) == "f"


def _in_one_stage(op: Reduction) -> _Stage:
    source, result = op.x.dtype, op.result.dtype
    if isinstance(op, All):
        return _Stage("max" if isinstance(op, Any_) else "min", source, None, BOOL, BOOL)
    if isinstance(op, Extreme):
        total = FLOAT32 if is_half(source) else source
        return _Stage("max" if op.IS_LARGEST else "min", source, None, total, result)
    kind, cast = "mul" if isinstance(op, Prod) else "add", None if result == source else result
    return _Stage(kind, source, cast, accumulator(result), result, isinstance(op, Mean))


class ReductionSchedule(PlainSchedule):
    def __init__(self, op: Reduction, compile: Compiler) -> None:
        self.compile, self.whole = compile, _in_one_stage(op)
        self.axes, self.is_in_order = op.axes(len(op.x.shape)), _must_go_in_order(op)

    @staticmethod
    def accepts(op: Reduction) -> bool:
        is_known = isinstance(op, Sum | Prod | Extreme | All)
        is_known |= isinstance(op, Mean) and op.x.dtype != BOOL
        stages = len(_runs(op.axes(len(op.x.shape))))
        return is_known and (stages == 1 if _must_go_in_order(op) else stages > 0)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), stage = call.inputs, self.whole
        count, (*early, last) = math.prod(x.shape[axis] for axis in self.axes), _runs(self.axes)
        for first, end in early:
            partial = call.scratch(x.shape[:first] + x.shape[end:], stage.total)
            unfinished = attrs.evolve(stage, result=stage.total, divides=False)
            yield from self._reduce(unfinished, Lines.of(x.shape, first, end), x, partial, count)
            x, stage = partial, attrs.evolve(stage, source=stage.total, cast=None)
        yield from self._reduce(stage, Lines.of(x.shape, *last), x, call.output, count)

    def _reduce(
        self, stage: _Stage, lines: Lines, x: Buffer, out: Buffer, count: int
    ) -> Iterator[Launch]:
        across = functools.partial(self.compile, _across_rows)
        least = 1 if self.is_in_order else 2
        yield from lines.launches(
            lambda width: across(width, stage), least, x=x, out=out, count=count
        )
        if not self.is_in_order and possible(lines.inner == 1):
            tasks, cycles, items = share_items(lines.outer, 20 + lines.length // 2)
            yield (
                self.compile(_along_rows, stage)
                .launch(tasks, cycles, x=x, out=out, count=count, length=lines.length, **items)
                .only_if(lines.inner == 1)
            )
