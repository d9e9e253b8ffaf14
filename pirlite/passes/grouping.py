"""How ops become a group, and how a group is taken apart again."""

from collections.abc import Sequence

from xdsl.ir import Block

from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import IRType
from pirlite.ir.value import Value

MOST_MEMBERS = 32
"""Bounds the size of a kernel, and so the time to compile it."""


def group(program: Program, members: Sequence[Op]) -> None:
    """Replace ops, given in order, by one group. No other op may read them before the last."""
    inside = {op.result for op in members}
    inputs = list(dict.fromkeys(x for op in members for x in op.inputs if x not in inside))
    results = [op.result for op in members[:-1] if not set(op.result.users) <= set(members)]
    results.append(members[-1].result)  # even if nothing reads it
    body = Block(arg_types=[IRType(value.type) for value in inputs])
    mapping = {value.ssa: argument for value, argument in zip(inputs, body.args, strict=True)}
    body.add_ops([op.clone(mapping) for op in members])  # type: ignore[arg-type]
    body.add_op(Yield([Value(mapping[result.ssa]) for result in results]))
    with program.inserting(before=members[-1], origin=members[0].location):
        fused = program.insert(FusionGroup.assemble({"values": inputs}, blocks=[body]))
    program.redirect(results, fused.outputs)
    for op in reversed(members):
        program.erase(op)


def ungroup(program: Program, fused: FusionGroup) -> None:
    """Put a group's members in its place. They stay the same ops, with the same results."""
    results = fused.body_ops[-1].inputs
    program.redirect(list(map(Value, fused.body.args)), fused.inputs)
    with program.inserting(before=fused):
        for op in fused.members:
            origin = op.location
            fused.body.detach_op(op)
            program.insert(op).location = origin
    program.redirect(fused.outputs, results)
    program.erase(fused)


def ungroup_all(program: Program) -> None:
    for op in program.walk():
        if isinstance(op, FusionGroup):
            ungroup(program, op)
