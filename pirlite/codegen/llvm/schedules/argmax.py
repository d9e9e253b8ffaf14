"""The kernels of `argmax` and `argmin`. The first NaN wins, and ties go to the lowest index."""

import math
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from pirlite.codegen.formulas.graph import FormulaNode, neutral_of
from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.elements import Vectors
from pirlite.codegen.llvm.values import I64, Bytes, Emitted, Index, Int
from pirlite.dialects.pd_op.sorting import ArgMax, ArgMin
from pirlite.ir.sizes import ceil_div, possible
from pirlite.runtime.dtypes import FLOAT32, INT64, DType, is_half


class _Order:
    def __init__(self, k: KernelBuilder, dtype: DType, kind: str) -> None:
        self.emit, self.lanes, self.vectors = k.builder, Lanes(k, k.lanes), Vectors(k, k.lanes)
        self.stored, self.dtype = dtype, FLOAT32 if is_half(dtype) else dtype
        self.relation = ">" if kind == "max" else "<"
        worst = neutral_of(FormulaNode("reduce", self.dtype, (), kind))
        self.worst = self.lanes.constant(worst, self.dtype)

    def load(self, x: Bytes, at: Index, count: Index) -> Any:
        return self.vectors.load(x, at, self.stored, count).ir

    def is_nan(self, x: Any) -> Any:
        return self.lanes.compare("!=", self.dtype, x, x)

    def beats(self, x: Any, best: Any) -> Any:
        return self.emit.or_(self.lanes.compare(self.relation, self.dtype, x, best), self.is_nan(x))

    def better(self, x: Any, best: Any) -> Any:
        return self.emit.select(self.beats(x, best), x, best)


def _along_rows(k: KernelBuilder, dtype: DType, result: DType, kind: str) -> None:
    """Emits the kernel for the last axis, with a task per row.

    One pass finds the best value, and a second finds its first index.
    """
    (x, out), (length,) = k.memories("x", "out"), k.sizes("length")
    order, emit, lanes = _Order(k, dtype, kind), k.builder, Lanes(k, k.lanes)
    for task in k.tasks():
        row, running = x + task * length * dtype.itemsize, k.variable(Emitted(emit, order.worst))
        for at, count in k.vectors(length):
            loaded = order.load(row, at, count)
            loaded = emit.select(lanes.first(count), loaded, order.worst)
            running.value = Emitted(emit, order.better(loaded, running.value.ir))
        best, distance = running.value.ir, k.lanes
        while distance := distance // 2:
            best = order.better(lanes.shuffle(best, distance.__xor__), best)

        start = k.variable(k.integer(0))
        with k.forever() as searching:
            count = k.min(length - start.value, k.lanes)
            loaded = order.load(row, start.value, count)
            # A lane past the end may match too, but only after the true match.
            matches = emit.or_(lanes.compare("==", order.dtype, loaded, best), order.is_nan(loaded))
            bits = Int(emit, emit.zext(emit.bitcast(matches, ir.IntType(k.lanes)), I64))
            searching.leave_if(bits.differs(0) | (length - start.value <= k.lanes))
            start.value += k.lanes
        lane = Int(emit, k.intrinsic("llvm.cttz.i64", I64, bits.ir, ir.IntType(1)(0)))
        out.set_integer(task, start.value + lane, result)


def _across_rows(k: KernelBuilder, dtype: DType, result: DType, kind: str) -> None:
    """Emits the kernel for an axis before the last. Each lane scans one line along the axis."""
    x, out = k.memories("x", "out")
    length, inner, strips = k.sizes("length", "inner", "strips")
    order, emit, lanes = _Order(k, dtype, kind), k.builder, Lanes(k, k.lanes)
    for task in k.tasks():
        outer, strip = k.unravel(task, [strips])
        first, count = strip * k.lanes, k.min(inner - strip * k.lanes, k.lanes)
        best, index = (
            k.variable(Emitted(emit, v)) for v in (order.worst, lanes.constant(0, INT64))
        )
        for at in k.range(0, length):
            loaded, old = order.load(x, (outer * length + at) * inner + first, count), best.value.ir
            wins = emit.and_(order.beats(loaded, old), emit.not_(order.is_nan(old)))
            best.value = Emitted(emit, emit.select(wins, loaded, old))
            index.value = Emitted(emit, emit.select(wins, lanes.spread(at.ir), index.value.ir))
        target = lanes.element(out.ir, outer * inner + first, result)
        lanes.store(target, lanes.convert(index.value.ir, INT64, result), result, count)


class ArgMaxSchedule(PlainSchedule):
    def __init__(self, op: ArgMax, compile: Compiler) -> None:
        fixed = op.x.dtype, op.result.dtype, "min" if isinstance(op, ArgMin) else "max"
        self.along, self.across = compile(_along_rows, *fixed), compile(_across_rows, *fixed)
        self.lanes = compile.target.lanes

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        shape = (x.size,) if call.op.flatten or not x.shape else x.shape
        axis = call.op.axis % len(shape)
        outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        if possible(inner == 1):
            launch = self.along.launch(outer, 20 + length // 2, x=x, out=out, length=length)
            yield launch.only_if(inner == 1)
        if possible(inner != 1):
            strips = ceil_div(inner, self.lanes)
            sizes = {"length": length, "inner": inner, "strips": strips}
            launch = self.across.launch(outer * strips, 20 + 4 * length, x=x, out=out, **sizes)
            yield launch.only_if(inner != 1)
