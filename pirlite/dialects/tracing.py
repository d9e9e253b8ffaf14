"""Builds `if` and `while` from functions that add the ops of their blocks.

A value from outside that a block writes in place becomes one more result of the op.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Block

from pirlite.dialects.cf import Yield
from pirlite.dialects.in_place import overwrite
from pirlite.dialects.pd_op.control_flow import If, While, common_types
from pirlite.dialects.pd_op.creation import Full
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import expect
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import TensorType, Type, either
from pirlite.ir.value import Value


class _TraceAgain(Exception):
    pass


def add_if(
    program: Program, condition: Value, branches: Sequence[Callable[[], Sequence[Value]]]
) -> list[Value]:
    with program.attempt():
        condition, traced = program.current(condition), []
        for branch in branches:
            mark = len(program.overwritten)
            with program.new_block() as block:
                results = list(map(program.current, branch()))
                traced.append((block, results, _take_writes(program, block, mark)))
        targets = list(dict.fromkeys(target for *_, writes in traced for target in writes))
        with program.adding(If.name):
            for block, results, writes in traced:
                _end(program, block, results + [writes.get(target, target) for target in targets])
            op = If.assemble({"condition": condition}, blocks=[block for block, *_ in traced])
            return _finish(program, op, targets)


def add_while(
    program: Program,
    condition: Value,
    values: Sequence[Value],
    body: Callable[[list[Value]], Sequence[Value]],
    hints: Sequence[Type | None] = (),
) -> list[Value]:
    """`body` gives the next condition and values. It is called again while their types widen.

    A hint is a type that the loop value is expected to widen to.
    """
    loop = _Loop(program, program.current(condition), list(map(program.current, values)))
    for index, hint in enumerate(hints):
        loop.types[index] = (hint and either(loop.types[index], hint)) or loop.types[index]
    with program.attempt():
        while True:
            with contextlib.suppress(_TraceAgain), program.attempt():
                return loop.trace(body)
            loop.recast_numbers()


class _Loop:
    def __init__(self, program: Program, condition: Value, values: list[Value]) -> None:
        self.program, self.condition, self.values = program, condition, values
        self.targets: list[Value] = []
        self.types = [_without_empty_axes(value.type) for value in values]
        """Those of the values, then of the targets."""
        self.numbers: dict[int, TensorType] = {}
        """By position: the type that a value gets after starting as a plain number."""

    def trace(self, body: Callable[[list[Value]], Sequence[Value]]) -> list[Value]:
        program, count = self.program, len(self.values)
        mark = len(program.overwritten)
        with program.new_block(self.types) as block:
            arguments = list(map(Value, block.args))
            program.overwritten.update(zip(self.targets, arguments[count:], strict=True))
            results = list(map(program.current, body(arguments[:count])))
            writes = _take_writes(program, block, mark)
        with program.adding(While.name):
            expect(len(results) == count + 1, f"{count} next loop values", len(results) - 1)
            self.targets += [target for target in writes if target not in self.targets]
            results += [writes.get(target, target) for target in self.targets]
            self._widen_to([value.type for value in results[1:]])
            _end(program, block, results)
            fields = {"condition": self.condition, "values": self.values + self.targets}
            return _finish(program, While.assemble(fields, blocks=[block]), self.targets)

    def _widen_to(self, following: list[Type]) -> None:
        traced, count = self.types, len(self.types)
        self.types = traced + [value.type for value in (self.values + self.targets)[count:]]
        for index, (value, type) in enumerate(zip(self.values, following, strict=False)):
            is_unlike = isinstance(type, TensorType) and either(traced[index], type) is None
            if is_unlike and index not in self.numbers and _is_plain_number(value):
                self.numbers[index] = cast(TensorType, type)
                raise _TraceAgain
        self.types = common_types("first and next values", self.types, following)
        if self.types != traced:
            raise _TraceAgain

    def recast_numbers(self) -> None:
        """`total = 0` before a loop takes the dtype and the rank that the body gives it."""
        for index, type in self.numbers.items():
            if either(self.types[index], type) is None:
                number = cast(Array, self.values[index].literal).item()
                self.values[index] = self.program.add(
                    Full, [1] * type.rank, number, type.dtype
                ).result
                self.types[index] = self.values[index].type


def _is_plain_number(value: Value) -> bool:
    return isinstance(value.producer, Full) and not value.shape


def _without_empty_axes(type: Type) -> Type:
    """A loop value that starts empty is going to grow, and some shape rules refuse it as it is."""
    return type.with_shape(n or None for n in type.shape) if isinstance(type, TensorType) else type


def _take_writes(program: Program, block: Block, mark: int) -> dict[Value, Value]:
    """For each value from outside that the block wrote, what it holds at the block's end."""
    targets = [x for x in list(program.overwritten)[mark:] if not block.is_ancestor(x.ssa.owner)]
    writes = {target: program.current(target) for target in targets}
    program.forget_overwrites(since=mark)
    return writes


def _end(program: Program, block: Block, results: Sequence[Value]) -> None:
    with program.appending(block):
        program.insert(Yield(results))


def _finish(program: Program, op: Op, targets: Sequence[Value]) -> list[Value]:
    results = program.insert(op).outputs
    count = len(results) - len(targets)
    for target, result in zip(targets, results[count:], strict=True):
        overwrite(program, target, result)
    return results[:count]
