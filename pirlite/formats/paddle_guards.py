"""Adds ops that change no value, but keep Paddle's executor from changing one around a block."""

from pirlite.dialects.builder import Builder
from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.arithmetic import Assign
from pirlite.dialects.pd_op.control_flow import ControlFlow, While
from pirlite.dialects.pd_op.tensor_arrays import ArrayPop, ArrayWrite
from pirlite.ir.op import Op, walk
from pirlite.ir.program import Program
from pirlite.ir.types import ArrayType, TensorType


def guard_blocks(program: Program) -> None:
    for op in reversed(program.walk()):
        if isinstance(op, While | Yield):
            _copy_shared_operands(program, op)
        if isinstance(op, ControlFlow) and isinstance(op.parent_op(), ControlFlow):
            _show_writes(program, op)


def _copy_shared_operands(program: Program, op: Op) -> None:
    """Paddle passes these on without a copy, and later reuses their memory for other results."""
    for index, value in enumerate(op.inputs):
        producer = value.producer
        is_own = (
            producer
            and not producer.declares()
            and producer.parent is op.parent
            and value.has_one_use
        )
        if isinstance(value.type, TensorType) and not is_own:
            with program.inserting(before=op):
                op.operands[index] = program.add(Assign, value).result.ssa


def _show_writes(program: Program, op: ControlFlow) -> None:
    """Paddle orders ops by the arrays that a block changes, but does not look into inner blocks.

    So the block around this op appends to each such array too, and takes the element out again.
    """
    inner = (each for block in op.blocks for each in walk(block))
    changed = {each.array for each in inner if isinstance(each, ArrayWrite | ArrayPop)}
    b = Builder(program)
    for array in filter(changed.__contains__, op.captured):
        assert isinstance(array.type, ArrayType)
        element = array.type.element
        with program.inserting(before=op):
            filler = b.full(
                [1 if size is None else size for size in element.shape], 0, element.dtype.name
            )
            b.array_write_(array, filler, b.array_length(array))
            b.array_pop(array)
