"""Builds one native function: variables, loops and branches.

Loops and branches are written as Python `for` and `with` statements. Their bodies run once,
while the function is generated, and emit the code that runs many times.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from llvmlite import ir

from pirlite.codegen.llvm.values import (
    I64,
    POINTER,
    Bytes,
    Condition,
    Emitted,
    Index,
    Int,
    Words,
    as_ir,
)
from pirlite.runtime.target import Target

N = TypeVar("N", bound=int)
E = TypeVar("E", bound=Emitted)
_NOT_VOLATILE = ir.IntType(1)(0)


class Variable(Generic[E]):
    """A value that loops and branches may change. LLVM promotes its stack slot to a register."""

    def __init__(self, function: "FunctionBuilder", initial: E) -> None:
        self._builder, self._kind, self._type = function.builder, type(initial), initial.ir.type
        self._slot = function.on_stack(self._type)
        self.value = initial

    @property
    def value(self) -> E:
        return self._kind(self._builder, self._builder.load(self._slot, typ=self._type))

    @value.setter
    def value(self, new: E) -> None:
        self._builder.store(new.ir, self._slot)


class FunctionBuilder:
    """Emits one LLVM function, with structured control flow."""

    def __init__(
        self, module: Any, name: str, parameters: Sequence[Any], target: Target, result: Any = None
    ) -> None:
        self.target = target
        signature = ir.FunctionType(result or ir.VoidType(), parameters)
        self.function = ir.Function(module, signature, name)
        self.function.attributes.add("nounwind")
        self._stack = ir.IRBuilder(self.function.append_basic_block())
        self._start = self.function.append_basic_block()
        self.builder = ir.IRBuilder(self._start)

    def finish(self, result: Int | None = None) -> None:
        self._stack.branch(self._start)
        self.builder.ret_void() if result is None else self.builder.ret(result.ir)

    def on_stack(self, type: Any, count: int = 1) -> Any:
        slot = self._stack.alloca(type, count if count > 1 else None)
        slot.type = POINTER
        return slot

    def words_on_stack(self, count: int) -> Words:
        return Words(self.builder, self.on_stack(I64, count))

    def variable(self, initial: E) -> Variable[E]:
        return Variable(self, initial)

    def integer(self, value: Index) -> Int:
        return Int(self.builder, as_ir(value))

    def intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        module = self.function.module
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        declared = module.globals.get(name) or ir.Function(module, signature, name)
        return self.builder.call(declared, arguments)

    def call(self, address: Int, result: Any, *arguments: Any) -> Any:
        """Calls the function at `address` with the C calling convention."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            self.builder.inttoptr(address.ir, signature.as_pointer()), arguments
        )

    def copy_bytes(self, target: Bytes, source: Bytes, count: Index) -> None:
        given = target.ir, source.ir, as_ir(count), _NOT_VOLATILE
        self.intrinsic("llvm.memcpy.p0.p0.i64", ir.VoidType(), *given)

    def zero_bytes(self, target: Bytes, count: Index) -> None:
        given = target.ir, ir.IntType(8)(0), as_ir(count), _NOT_VOLATILE
        self.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *given)

    def select(self, condition: Condition, chosen: E, otherwise: E) -> E:
        selected = self.builder.select(condition.ir, chosen.ir, otherwise.ir)
        return type(chosen)(self.builder, selected)

    def min(self, first: Index, second: Index) -> Int:
        return Int(self.builder, self.intrinsic("llvm.smin.i64", I64, as_ir(first), as_ir(second)))

    def max(self, first: Index, second: Index) -> Int:
        return Int(self.builder, self.intrinsic("llvm.smax.i64", I64, as_ir(first), as_ir(second)))

    def unravel(self, index: Int, inner: Sequence[Index]) -> list[Int]:
        """Returns the coordinates of a row-major index.

        `inner` is the shape less its first axis.
        """
        coordinates = []
        for extent in reversed(inner):
            coordinates.append(index % extent)
            index = index // extent
        return [index, *reversed(coordinates)]

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        with self.builder.if_then(condition.ir):
            yield

    def either(self, condition: Condition) -> Iterator[bool]:
        """Generates the loop body twice, as the two arms of a branch, yielding True then False."""
        with self.builder.if_else(condition.ir) as (holds, fails):
            with holds:
                yield True
            with fails:
                yield False

    def switch(self, value: Int, cases: Iterable[N]) -> Iterator[N]:
        """Generates the loop body once for each case. The value must be one of the cases."""
        impossible, after = self.function.append_basic_block(), self.function.append_basic_block()
        jump = self.builder.switch(value.ir, impossible)
        ir.IRBuilder(impossible).unreachable()
        for case in cases:
            jump.add_case(I64(int(case)), block := self.function.append_basic_block())
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(after)
        self.builder.position_at_end(after)

    @contextmanager
    def forever(self) -> Iterator["Loop"]:
        head, exit = self.function.append_basic_block(), self.function.append_basic_block()
        self.builder.branch(head)
        self.builder.position_at_end(head)
        yield Loop(self, exit)
        self.builder.branch(head)
        self.builder.position_at_end(exit)

    def range(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Int]:
        counter = self.variable(self.integer(start))
        with self.forever() as loop:
            index = counter.value
            loop.leave_if(index >= stop)
            yield index
            counter.value = index + step

    def unrolled_if_short(self, count: Index) -> Iterable[Index]:
        return range(count) if isinstance(count, int) and count <= 4 else self.range(0, count)

    def chunks(self, length: Index, size: int) -> Iterator[tuple[Index, Index]]:
        """Yields (start, count) for a loop over the whole chunks, and then for the remainder."""
        left = length % size
        whole = length - left
        if isinstance(whole, Int) or whole > size:
            for start in self.range(0, whole, size):
                yield start, size
        elif whole:
            yield 0, size
        if isinstance(left, Int):
            with self.when(left > 0):
                yield whole, left
        elif left:
            yield whole, left


class Loop:
    """The handle by which the body of a `forever` loop exits."""

    def __init__(self, function: FunctionBuilder, exit: Any) -> None:
        self._function, self._exit = function, exit

    def leave_if(self, condition: Condition) -> None:
        rest = self._function.function.append_basic_block()
        self._function.builder.cbranch(condition.ir, self._exit, rest)
        self._function.builder.position_at_end(rest)
