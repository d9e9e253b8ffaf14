"""What the two fusion passes share: how ops become a group."""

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
    results = [op.result for op in members if not set(op.result.users) <= set(members)]
    body = Block(arg_types=[IRType(value.type) for value in inputs])
    mapping = {value.ssa: argument for value, argument in zip(inputs, body.args, strict=True)}
    body.add_ops([op.clone(mapping) for op in members])  # type: ignore[arg-type]
    results = results or [members[-1].result]
    body.add_op(Yield([Value(mapping[result.ssa]) for result in results]))
    with program.inserting(before=members[-1], origin=members[0].location):
        fused = program.insert(FusionGroup.assemble({"values": inputs}, blocks=[body]))
    for old, new in zip(results, fused.outputs, strict=True):
        old.ssa.replace_all_uses_with(new.ssa)
    for op in reversed(members):
        program.erase(op)
