"""Writes the source of one kernel.

As in the CPU's builder, the body of a Python `for` or `with` runs once, and emits a C loop or
branch.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import attrs

from pirlite.codegen.c.expressions import Expression, Index, type_name, widest
from pirlite.codegen.c.languages import KernelParameter
from pirlite.ir.sizes import (
    round_up,
)
from pirlite.runtime.dtypes import BOOL, FLOAT32, INT32, INT64, DType


@attrs.frozen
class Pointer:
    k: "SourceBuilder"
    name: str
    dtype: DType

    def __getitem__(self, index: Index) -> Expression:
        element = Expression(f"{self.name}[{index}]", self.dtype)
        return element.differs(0) if self.dtype == BOOL else element

    def __setitem__(self, index: Index, value: Index) -> None:
        self.k.emit(f"{self.name}[{index}] = {value};")


class SourceBuilder:
    thread, block = Expression("thread", INT32), Expression("block", INT64)

    def __init__(self, threads: int, most_sizes: int) -> None:
        """Sizes after the first `most_sizes` are read from a table, which is the last argument."""
        self.threads, self._most_sizes, self.size_count = threads, most_sizes, 0
        self.parameters: list[KernelParameter] = []
        self.arguments: list[tuple[str, int | None]] = []
        """What fills each parameter: a name that `launch` gets, and a position if it is a list."""
        self.spilled: list[tuple[str, int | None]] = []
        self.lines: list[str] = []
        self.shared_bytes = 0
        self._depth, self._numbers = 0, itertools.count()

    # Arguments.

    def _declare(self, type: str, name: str, index: int | None) -> str:
        self.parameters.append(KernelParameter(type, name if index is None else f"{name}_{index}"))
        self.arguments.append((name, index))
        return self.parameters[-1].name

    def input(self, name: str, dtype: DType = FLOAT32, index: int | None = None) -> Pointer:
        return Pointer(
            self, self._declare(f"GLOBAL const {type_name(dtype)} *", name, index), dtype
        )

    def output(self, name: str, dtype: DType = FLOAT32, index: int | None = None) -> Pointer:
        return Pointer(self, self._declare(f"GLOBAL {type_name(dtype)} *", name, index), dtype)

    def size(self, name: str, index: int | None = None) -> Expression:
        if self.size_count < self._most_sizes:
            self.size_count += 1
            return Expression(self._declare("i64", name, index), INT64)
        self.spilled.append((name, index))
        return Expression(f"spilled[{len(self.spilled) - 1}]", INT64)

    def sizes(self, *names: str) -> list[Expression]:
        return list(map(self.size, names))

    def size_list(self, name: str, count: int) -> list[Expression]:
        return [self.size(name, index) for index in range(count)]

    # Statements.

    def emit(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def new_name(self) -> str:
        return f"v{next(self._numbers)}"

    def let(self, value: Index, dtype: DType | None = None) -> Expression:
        """Declares a variable, which `assign` may change."""
        name, dtype = self.new_name(), dtype or widest(value)
        self.emit(f"{type_name(dtype)} {name} = {value};")
        return Expression(name, dtype)

    def assign(self, variable: Expression, value: Index) -> None:
        self.emit(f"{variable} = {value};")

    def zeros(self, count: int) -> Pointer:
        """Declares an array of zeroed floats that is private to the thread."""
        self.emit(f"f32 {(name := self.new_name())}[{count}] = {{0}};")
        return Pointer(self, name, FLOAT32)

    def shared(self, count: int, dtype: DType) -> Pointer:
        name, pointer = self.new_name(), f"SHARED {type_name(dtype)} *"
        self.emit(f"{pointer}{name} = ({pointer})((SHARED char *)shared + {self.shared_bytes});")
        self.shared_bytes += round_up(count * dtype.itemsize, 8)
        return Pointer(self, name, dtype)

    def barrier(self) -> None:
        self.emit("BARRIER;")

    @contextmanager
    def _braces(self, head: str) -> Iterator[None]:
        self.emit(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    @contextmanager
    def when(self, condition: Expression) -> Iterator[None]:
        with self._braces(f"if ({condition})"):
            yield

    def range(
        self, start: Index, stop: Index, step: Index = 1, hint: str = ""
    ) -> Iterator[Expression]:
        at = Expression(self.new_name(), widest(start, stop, step))
        head = f"for ({type_name(at.dtype)} {at} = {start}; {at < stop}; {at} += {step})"
        with self._braces(f"{hint} {head}".lstrip()):
            yield at

    def unrolled(self, count: int) -> Iterator[Expression]:
        return self.range(0, count, hint="UNROLL")

    # What most kernels need.

    def unravel(self, flat: Expression, sizes: Sequence[Expression]) -> list[Expression]:
        """Splits a flat index into the remaining quotient, and then a coordinate for each size."""
        rest, coordinates = self.let(flat), []
        for size in reversed(sizes):
            quotient = self.let(size.equals(1).choose(rest, rest // size))  # division is slow
            rest, coordinate = quotient, self.let(rest - quotient * size)
            coordinates.append(coordinate)
        return [rest, *reversed(coordinates)]

    def items(self) -> Iterator[Expression]:
        """Gives each thread one of `count` items."""
        item = self.let(self.block * self.threads + self.thread)
        with self.when(item < self.size("count")):
            yield item

    def across(
        self,
        value: Expression,
        combine: Callable[[Expression, Expression], Expression],
        scratch: Pointer,
        team: tuple[Expression, Expression, Index],
    ) -> Expression:
        """Reduces a value across a team of threads, in shared memory. Each gets the total.

        The team is (this thread's rank in it, its size, how far apart its threads are).
        """
        rank, size, stride = team
        scratch[self.thread] = value
        self.barrier()
        half = Expression(self.new_name(), INT32)
        with self._braces(f"for (i32 {half} = {size >> 1}; {half > 0}; {half} >>= 1)"):
            with self.when(rank < half):
                partner = scratch[self.thread + half * stride]
                scratch[self.thread] = combine(scratch[self.thread], partner)
            self.barrier()
        total = self.let(scratch[self.thread - rank * stride], value.dtype)
        self.barrier()
        return total
