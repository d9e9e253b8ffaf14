"""Builds one kernel: its arguments, its tasks, and vector loads and stores.

Every kernel is `void kernel(i64 *arguments, i64 first_task, i64 end_task)`.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from pirlite.codegen.emitter import Lanes
from pirlite.codegen.function import FunctionBuilder
from pirlite.codegen.target import Target
from pirlite.codegen.values import (
    F32,
    I32,
    I64,
    POINTER,
    Condition,
    Floats,
    Index,
    Int,
    Vector,
    Words,
    splat,
)
from pirlite.ir.dtypes import FLOAT32

ENTRY = "kernel"
PARAMETERS = [POINTER, I64, I64]


class KernelBuilder(FunctionBuilder):
    def __init__(self, target: Target) -> None:
        self.module = ir.Module()
        super().__init__(self.module, ENTRY, PARAMETERS, target)
        self.lanes = target.lanes
        self.vector_type = ir.VectorType(F32, self.lanes)
        self._vectors = Lanes(self, self.lanes)
        self.argument_names: list[str] = []
        self._arguments = Words(self.builder, self.function.args[0])
        self._argument_count = 0

    # Arguments. A launch passes them by these names.

    def _declare(self, name: str, count: int) -> range:
        self.argument_names.append(name)
        self._argument_count += count
        return range(self._argument_count - count, self._argument_count)

    def buffer_list(self, name: str, count: int) -> list[Floats]:
        return [self._arguments.floats(index) for index in self._declare(name, count)]

    def size_list(self, name: str, count: int) -> list[Int]:
        return [self._arguments[index] for index in self._declare(name, count)]

    def buffers(self, *names: str) -> list[Floats]:
        return [self.buffer_list(name, 1)[0] for name in names]

    def sizes(self, *names: str) -> list[Int]:
        return [self.size_list(name, 1)[0] for name in names]

    def tables(self, *names: str) -> list[Words]:
        """Arrays of int64."""
        return [self._arguments.words(self._declare(name, 1)[0]) for name in names]

    def size(self, name: str, fixed: int | None) -> Index:
        """A size that is compiled in when the program fixes it."""
        (argument,) = self.sizes(name)
        return argument if fixed is None else fixed

    def tasks(self) -> Iterator[Int]:
        first, end = (Int(self.builder, argument) for argument in self.function.args[1:])
        return self.range(first, end)

    def walk(self, count: Index, *starts: tuple[Floats, Index]) -> Iterator[list[Floats]]:
        """A loop that moves each (pointer, step) along. LLVM would multiply in every round."""
        pointers = [self.variable(start) for start, _ in starts]
        for _ in self.range(0, count):
            yield [pointer.value for pointer in pointers]
            for pointer, (_, step) in zip(pointers, starts, strict=True):
                pointer.value += step

    # Vectors. `count` says how many lanes are in use; memory past them is never touched.

    def vectors(self, length: Index) -> Iterator[tuple[Index, Index]]:
        return self.chunks(length, self.lanes)

    def constant(self, value: float) -> Vector:
        return Vector(self.builder, splat(self.vector_type, value))

    def broadcast(self, source: Floats) -> Vector:
        return self.spread(self.builder.load(source.ir, typ=F32))

    def spread(self, scalar: Any) -> Vector:
        return Vector(self.builder, self._vectors.spread(scalar))

    def load(self, source: Floats, count: Index | None = None) -> Vector:
        """Lanes past `count` are zero."""
        emit = self.builder
        if isinstance(count, Int):
            return Vector(emit, self._vectors.load(source.ir, FLOAT32, self.min(count, self.lanes)))
        if count is None or count >= self.lanes:
            return Vector(emit, emit.load(source.ir, align=4, typ=self.vector_type))
        part_type = ir.VectorType(F32, count)
        part = emit.load(source.ir, align=4, typ=part_type)
        picks = _indices([min(lane, count) for lane in range(self.lanes)])
        return Vector(emit, emit.shuffle_vector(part, splat(part_type, 0.0), picks))

    def store(self, target: Floats, value: Vector, count: Index | None = None) -> None:
        emit = self.builder
        if isinstance(count, Int):
            self._vectors.store(target.ir, value.ir, FLOAT32, self.min(count, self.lanes))
        elif count is None or count >= self.lanes:
            emit.store(value.ir, target.ir, align=4)
        else:
            part = emit.shuffle_vector(value.ir, value.ir, _indices(list(range(count))))
            emit.store(part, target.ir, align=4)

    def copy(self, target: Floats, source: Floats, length: Index) -> None:
        for at, count in self.vectors(length):
            self.store(target + at, self.load(source + at, count), count)

    def copy_one(self, target: Floats, source: Floats) -> None:
        self.builder.store(self.builder.load(source.ir, typ=F32), target.ir)

    def first_lanes(self, count: Index) -> Condition:
        return Condition(self.builder, self._vectors.first(self.min(count, self.lanes)))

    def fma(self, x: Vector, y: Vector | float, addend: Vector | float) -> Vector:
        """x * y + addend, rounded once if the processor can."""
        name = f"llvm.fmuladd.v{self.lanes}f32"
        result = self.intrinsic(name, self.vector_type, x.ir, x.like(y).ir, x.like(addend).ir)
        return Vector(self.builder, result)

    def to_floats(self, value: Index) -> Vector:
        return self.spread(self.builder.sitofp(self.integer(value).ir, F32))


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(I32, len(values)), values)
