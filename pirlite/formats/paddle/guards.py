"""This module guards values that cross a block's boundary against Paddle's executor.

The rewrites change no result. They work around the executor's buffer reuse and missing waits.
"""

from xdsl.ir import Block

from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.arithmetic import Assign
from pirlite.dialects.pd_op.control_flow import ControlFlow, While
from pirlite.dialects.pd_op.tensor_arrays import ArrayPop, ArrayWrite
from pirlite.ir.op import Op, ops_of, with_nested
from pirlite.ir.program import Program
from pirlite.ir.types import IRType
from pirlite.ir.value import Value
from pirlite.runtime.tensor_type import TensorType


def guard_blocks(program: Program) -> None:
    """Adds, in place, the copies and array results that Paddle needs around control flow."""
    _pass_arrays_through(program, program.block)
    for op in program.walk():
        if isinstance(op, While | Yield):
            _copy_shared_operands(program, op)


def _copy_shared_operands(program: Program, op: Op) -> None:
    """Copies a loop's or a yield's shared operands, whose buffers Paddle aliases and reuses."""
    for index, value in enumerate(op.inputs):
        producer = value.producer
        is_own = producer and not producer.declares() and producer.parent is op.parent
        if isinstance(value.type, TensorType) and not (is_own and value.has_one_use):
            with program.inserting(before=op):
                op.operands[index] = program.add(Assign, value).result.ssa


def _pass_arrays_through(program: Program, block: Block) -> None:
    """Makes each array that a nested block changes a result, so that Paddle waits for it."""
    ops = ops_of(block)
    last_readers = {value: op for op in ops for value in op.inputs + op.captured}
    latest: dict[Value, Value] = {}
    for op in ops:
        _, *inside = with_nested([op])
        changed = {each.array for each in inside if isinstance(each, ArrayWrite | ArrayPop)}
        arrays = [
            array
            for array in op.captured
            if array in changed and (isinstance(op, While) or last_readers.get(array) is not op)
        ]
        for each in [op, *inside] if latest else ():
            each.operands = [latest.get(value, value).ssa for value in each.inputs]
        if isinstance(op, ControlFlow):
            if arrays:
                op = _carrying(program, op, [latest.get(x, x) for x in arrays], set(inside))
                latest.update(zip(arrays, op.outputs[-len(arrays) :], strict=True))
            for branch in op.blocks:
                _pass_arrays_through(program, branch)


def _carrying(program: Program, op: ControlFlow, arrays: list[Value], inside: set[Op]) -> Op:
    """Replaces `op` with a copy that also returns `arrays`, and returns the copy."""
    blocks = [region.detach_block(0) for region in op.regions]
    for block in blocks:
        assert block.last_op
        block.last_op.operands = [*block.last_op.operands, *(array.ssa for array in arrays)]
    operands = op.inputs
    if isinstance(op, While):
        operands += arrays
        for array in arrays:
            argument = blocks[0].insert_arg(IRType(array.type), len(blocks[0].args))
            array.ssa.replace_uses_with_if(argument, lambda use: use.operation in inside)
    with program.inserting(before=op):
        new = program.insert(type(op).assemble(op.fields_with(operands), blocks=blocks))
    program.redirect(op.outputs, new.outputs[: len(op.results)])
    program.erase(op)
    return new
