"""These helpers outline ops into a fusion group, and inline a group again."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block

from pirlite.dialects.cf import WithBody, Yield, yielded_by
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import IRType
from pirlite.ir.value import Value

MOST_MEMBERS = 32
"""Bounds the size of a kernel, and so the time to compile it."""


def group(program: Program, members: Sequence[Op]) -> None:
    """Replaces ops, given in program order, by one fusion group at the last op's position.

    No other op may read their results before that position.
    """
    inside = {op.result for op in members}
    inputs = list(dict.fromkeys(x for op in members for x in op.inputs if x not in inside))
    results = [op.result for op in members[:-1] if not set(op.result.users) <= set(members)]
    results.append(members[-1].result)  # even if nothing reads it
    body = Block(arg_types=[IRType(value.type) for value in inputs])
    mapping = {value.ssa: argument for value, argument in zip(inputs, body.args, strict=True)}
    body.add_ops([op.clone(mapping) for op in members])  # type: ignore[arg-type]
    body.add_op(Yield([Value(mapping[result.ssa]) for result in results]))
    anchors = sum(op.takes_epilogue() for op in members)
    # A profile counts the group under the label of its costliest op, or else its first label.
    main = max(
        reversed(members) if anchors > 1 else members,
        key=lambda op: (op.takes_epilogue(), bool(program.label_of(op))),
    )
    with program.inserting(before=members[-1], origin=main.location):
        fused = program.insert(FusionGroup.assemble({"values": inputs}, blocks=[body]))
    program.redirect(results, fused.outputs)
    for op in reversed(members):
        program.erase(op)


def unwrap(program: Program, op: WithBody, arguments: Sequence[Value]) -> list[Value]:
    """Moves (not clones) the body's ops in front of `op`, and returns the values they yield."""
    program.redirect(list(map(Value, op.body.args)), arguments)
    with program.inserting(before=op):
        for member in op.members:
            origin = member.location
            op.body.detach_op(member)
            program.insert(member).location = origin
    return yielded_by(op.body)


def ungroup_all(program: Program, chosen: Callable[[FusionGroup], bool] = lambda op: True) -> None:
    """Replaces each fusion group that `chosen` accepts by its members."""
    for op in program.walk():
        if isinstance(op, FusionGroup) and chosen(op):
            program.redirect(op.outputs, unwrap(program, op, op.inputs))
            program.erase(op)
