"""Builds one kernel: its arguments, its tasks, and vector loads and stores.

Every kernel is `void kernel(i64 *arguments, i64 first_task, i64 end_task, i64 thread)`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from llvmlite import ir

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.graph import Graph, Term
from pirlite.codegen.llvm.emitter import Emitter, Lanes
from pirlite.codegen.llvm.function import FunctionBuilder
from pirlite.codegen.llvm.values import (
    F32,
    I32,
    I64,
    POINTER,
    Bytes,
    Condition,
    Floats,
    Index,
    Int,
    Vector,
    Words,
    splat,
)
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.target import Target

ENTRY = "kernel"
PARAMETERS = [POINTER, I64, I64, I64]


class KernelBuilder(FunctionBuilder):
    """Emits one kernel, with named arguments, a loop over tasks and float32 vector operations."""

    def __init__(self, target: Target) -> None:
        self.module = ir.Module()
        super().__init__(self.module, ENTRY, PARAMETERS, target)
        self.lanes = target.lanes
        self.vector_type = ir.VectorType(F32, self.lanes)
        self._vectors = Lanes(self, self.lanes)
        self.argument_names: list[str] = []
        self._arguments = Words(self.builder, self.function.args[0])
        self._argument_count = 0
        self.thread = Int(self.builder, self.function.args[3])
        """The running thread's index, from 0. It picks a workspace and must not affect results."""

    # Arguments. A launch passes them by these names.

    def _declare(self, name: str, count: int) -> range:
        self.argument_names.append(name)
        self._argument_count += count
        return range(self._argument_count - count, self._argument_count)

    def buffer_list(self, name: str, count: int) -> list[Floats]:
        return [self._arguments.floats(index) for index in self._declare(name, count)]

    def size_list(self, name: str, count: int) -> list[Int]:
        return [self._arguments[index] for index in self._declare(name, count)]

    def word_list(self, name: str, count: int) -> Words:
        """Declares `count` consecutive arguments that can be indexed at run time."""
        return self._arguments + self._declare(name, count).start

    def buffers(self, *names: str) -> list[Floats]:
        return [self.buffer_list(name, 1)[0] for name in names]

    def memories(self, *names: str) -> list[Bytes]:
        """Declares buffer arguments of any dtype."""
        return [Bytes(self.builder, buffer.ir) for buffer in self.buffers(*names)]

    def sizes(self, *names: str) -> list[Int]:
        return [self.size_list(name, 1)[0] for name in names]

    def tables(self, *names: str) -> list[Words]:
        """Declares arguments that are arrays of int64."""
        return [self._arguments.words(self._declare(name, 1)[0]) for name in names]

    def size(self, name: str, fixed: int | None) -> Index:
        """Declares a size argument. Returns the constant `fixed` instead if that is not None."""
        (argument,) = self.sizes(name)
        return argument if fixed is None else fixed

    def tasks(self) -> Iterator[Int]:
        first, end = (Int(self.builder, argument) for argument in self.function.args[1:3])
        return self.range(first, end)

    def walk(self, count: Index, *starts: tuple[Floats, Index]) -> Iterator[list[Floats]]:
        """Loops `count` times, advancing each (pointer, step) pair by addition.

        With computed offsets, LLVM would multiply in every iteration.
        """
        pointers = [self.variable(start) for start, _ in starts]
        for _ in self.range(0, count):
            yield [pointer.value for pointer in pointers]
            for pointer, (_, step) in zip(pointers, starts, strict=True):
                pointer.value += step

    # Vectors. `count` says how many lanes are in use; memory past them is never touched.

    def vectors(self, length: Index) -> Iterator[tuple[Index, Index]]:
        return self.chunks(length, self.lanes)

    def overlapping_vectors(self, length: Index) -> Iterator[Int]:
        """Yields the offsets of whole vectors that cover `length`, a vector or more.

        The last vector overlaps the previous one, because masked stores are slow.
        """
        return (self.min(at, length - self.lanes) for at in self.range(0, length, self.lanes))

    def floats_on_stack(self, count: int) -> Floats:
        return Floats(self.builder, self.on_stack(self.vector_type, ceil_div(count, self.lanes)))

    def prefetch(self, source: Floats) -> None:
        """Prefetches into the second-level cache. The address need not be valid."""
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), source.ir, I32(0), I32(2), I32(1))

    def constant(self, value: float) -> Vector:
        return Vector(self.builder, splat(self.vector_type, value))

    def first_lanes(self, count: Index) -> Condition:
        return Condition(self.builder, self._vectors.first(count))

    def broadcast(self, source: Floats) -> Vector:
        return self.spread(self.builder.load(source.ir, typ=F32))

    def spread(self, scalar: Any) -> Vector:
        return Vector(self.builder, self._vectors.spread(scalar))

    def load(self, source: Floats, count: Index | None = None) -> Vector:
        """Loads a vector. Lanes past `count` are zero."""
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
        for is_long in self.either(self.integer(length) >= self.lanes):
            if is_long:
                for at in self.overlapping_vectors(length):
                    self.store(target + at, self.load(source + at))
            else:
                for at in self.range(0, length):
                    self.copy_one(target + at, source + at)

    def copy_one(self, target: Floats, source: Floats) -> None:
        self.builder.store(self.builder.load(source.ir, typ=F32), target.ir)

    def gather(self, source: Floats, offsets: Words) -> Vector:
        """Gathers a vector lane by lane, which is no slower than the hardware's gathers."""
        emit, vector = self.builder, self.constant(0.0).ir
        for lane in range(self.lanes):
            element = emit.load((source + offsets[lane]).ir, typ=F32)
            vector = emit.insert_element(vector, element, I32(lane))
        return Vector(emit, vector)

    def offsets(self, rows: Vector, columns: Vector, width: Int) -> Words:
        """Returns the offsets `rows * width + columns` for `gather`, from whole-number floats."""
        emit, table = self.builder, self.words_on_stack(self.lanes)
        down, across = (emit.fptosi(x.ir, ir.VectorType(I64, self.lanes)) for x in (rows, columns))
        emit.store(
            emit.add(emit.mul(down, self._vectors.spread(width.ir)), across), table.ir, align=8
        )
        return table

    def shuffle(self, first: Vector, second: Vector, picks: Iterable[int]) -> Vector:
        """Picks lanes from two vectors. The second's lanes are numbered on from the first's."""
        return Vector(
            self.builder, self.builder.shuffle_vector(first.ir, second.ir, _indices(list(picks)))
        )

    def exchanged(self, first: Vector, second: Vector, step: int) -> tuple[Vector, Vector]:
        """Swaps the first vector's odd runs of `step` lanes with the second's even runs."""
        picks = [lane + (self.lanes - step) * bool(lane & step) for lane in range(self.lanes)]
        return self.shuffle(first, second, picks), self.shuffle(
            first, second, (x + step for x in picks)
        )

    def transposed(self, square: Sequence[Vector]) -> list[Vector]:
        rows, step = list(square), self.lanes
        while step := step // 2:
            for row in (row for row in range(self.lanes) if not row & step):
                rows[row], rows[row + step] = self.exchanged(rows[row], rows[row + step], step)
        return rows

    def totals(
        self, square: Sequence[Vector], combine: Callable[[Vector, Vector], Vector] = Vector.__add__
    ) -> Vector:
        """Returns a vector whose lane i is the sum, or other reduction, of vector i's lanes."""
        rows = list(square)
        while step := len(rows) // 2:
            pairs = (self.exchanged(rows[row], rows[row + step], step) for row in range(step))
            rows = [combine(*pair) for pair in pairs]
        return rows[0]

    def interleaved(self, vectors: Sequence[Vector]) -> list[Vector]:
        """Interleaves up to four vectors: the first lane of each, then the second, and so on."""
        lanes, count, (a, b, c, d) = self.lanes, len(vectors), [*vectors, *vectors][:4]
        halves = self.shuffle(a, b, range(2 * lanes)), self.shuffle(c, d, range(2 * lanes))
        picks = [at % count * lanes + at // count for at in range(count * lanes)]
        return [self.shuffle(*halves, picks[at : at + lanes]) for at in range(0, len(picks), lanes)]

    def rounded(self, way: Literal["floor", "rint"], x: Vector) -> Vector:
        return Vector(
            self.builder, self.intrinsic(f"llvm.{way}.v{self.lanes}f32", self.vector_type, x.ir)
        )

    def fma(self, x: Vector, y: Vector | float, addend: Vector | float) -> Vector:
        """Computes `x * y + addend`, rounded once if the processor has fused multiply-add."""
        name = f"llvm.fmuladd.v{self.lanes}f32"
        result = self.intrinsic(name, self.vector_type, x.ir, x.like(y).ir, x.like(addend).ir)
        return Vector(self.builder, result)

    def apply(self, formula: Callable[[Term], Term], x: Vector) -> Vector:
        """Applies an elementary function, or any other formula of primitives, to a vector."""
        graph = Graph()
        result = formula(graph.add("input", FLOAT32))
        description = Description(tuple(graph.positions), (), ())
        emit = Emitter(self._vectors, description, lambda _: x.ir, self.lanes)
        return Vector(self.builder, emit(result.position))

    def to_floats(self, value: Index) -> Vector:
        """Converts an integer to float32 and broadcasts it to every lane."""
        return self.spread(self.builder.sitofp(self.integer(value).ir, F32))


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(I32, len(values)), values)
