"""What the two fusion passes share: which ops fuse, and how ops become a group."""

from collections.abc import Sequence

from xdsl.ir import Block

from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import IRType
from pirlite.ir.value import Value

MOST_MEMBERS = 32
"""Bounds the size of a kernel, and so the time to compile it."""


def is_fusible(op: Op | None) -> bool:
    return isinstance(op, Elementwise) and op.is_generated and not op.HAS_EFFECT


def group(program: Program, members: Sequence[Op]) -> None:
    """Replace ops, given in order, by one group. Only the last one may have users outside it.

    That rule also means that grouping can never make a cycle.
    """
    inside = {op.result for op in members}
    inputs = list(dict.fromkeys(x for op in members for x in op.inputs if x not in inside))
    body = Block(arg_types=[IRType(value.type) for value in inputs])
    mapping = {value.ssa: argument for value, argument in zip(inputs, body.args, strict=True)}
    body.add_ops([op.clone(mapping) for op in members])  # type: ignore[arg-type]
    body.add_op(Yield([Value(mapping[members[-1].result.ssa])]))
    with program.inserting(before=members[-1], origin=members[0].location):
        fused = program.insert(FusionGroup.assemble({"values": inputs}, blocks=[body]))
    program.replace(members[-1], fused.result)
