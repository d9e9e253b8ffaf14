"""Taps are ops that hand a value to a Python function while a program runs, on any kernels."""

from typing import cast

from xdsl.ir import Block

from pirlite.dialects.tap import Handler, Tap
from pirlite.ir.location import Location
from pirlite.ir.names import values_in
from pirlite.ir.op import Op, branches_of
from pirlite.ir.program import Program
from pirlite.ir.types import Type
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import TensorType


class Valve(Tap):
    """A tap whose result is the array that `handler` returns."""

    name = "lab.valve"

    def infer(self, x: TensorType) -> list[Type]:
        return [x]

    def reference(self, x: Array) -> list[Array]:
        return [cast(Handler, self.handler)(x)]


def add_tap(program: Program, value: Value, handler: Handler) -> None:
    """Inserts a tap directly after the value's definition."""
    _insert_after(program, value, Tap(value, cast(str, handler)))


def add_valve(program: Program, value: Value, handler: Handler) -> None:
    """Inserts a valve, so that the value's users read what `handler` returns instead."""
    valve = Valve(value, cast(str, handler))
    _insert_after(program, value, valve)
    program.redirect([value], valve.outputs, sparing=[valve])


def add_operand_valve(program: Program, op: Op, index: int, handler: Handler) -> None:
    """Inserts a valve that changes only operand `index` of `op`, and no other use of the value."""
    with program.inserting(before=op):
        valve = program.insert(Valve(op.inputs[index], cast(str, handler)))
    op.operands[index] = valve.result.ssa


def _insert_after(program: Program, value: Value, op: Op) -> None:
    if producer := value.producer:
        op.location = producer.location
        cast(Block, producer.parent).insert_op_after(op, producer)
    else:
        with program.inserting(before=cast(Op, cast(Block, value.ssa.owner).first_op)):
            program.insert(op)


def tensors_of(program: Program) -> list[Value]:
    """The values that can be tapped: the tensors outside the bodies of groups and engines."""
    ops = program.walk()
    arguments = (Value(x) for op in ops for block in branches_of(op) for x in block.args)
    visible = {*arguments, *(value for op in ops for value in op.outputs)}
    return [x for x in values_in(program.block) if x in visible and isinstance(x.type, TensorType)]


def copy_with_map(program: Program) -> tuple[Program, dict[Value, Value]]:
    """Returns a clone of the program, and a map from each original value to its copy."""
    copy = program.clone()
    return copy, dict(zip(values_in(program.block), values_in(copy.block), strict=True))


def location_of(value: Value) -> Location:
    """Returns the location of the value's defining op or, for a loop value, of its loop."""
    return cast(Op, value.producer or value.ssa.owner.parent_op()).location


def blocks_around(value: Value) -> int:
    """Counts the `if` and `while` ops around a value, which may make it any number of times."""
    count, around = 0, value.ssa.owner.parent_op()
    while isinstance(around, Op):
        count, around = count + bool(around.BRANCHES), around.parent_op()
    return count
