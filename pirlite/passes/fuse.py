"""This pass fuses elementwise ops, views and row reductions, so intermediates are never stored."""

from xdsl.ir import Block

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.codegen.formulas.layout import lay_out, shapes_in
from pirlite.codegen.formulas.members import Members, has_formula, reduces_rows
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.op import Op, branches_of, ops_of
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass
from pirlite.passes.grouping import MOST_MEMBERS, group
from pirlite.runtime.errors import PirliteError

_TRIAL_SIZE = 24
"""Stands in for each unknown size when a candidate group's layout is tested."""


@register_pass
def fuse(program: Program) -> None:
    """Group elementwise ops, casts, views and reductions of the last axis."""
    shape_ops = shape_arithmetic(program)
    branches = [block for op in program.walk() for block in branches_of(op)]
    for block in (program.block, *branches):
        for members in _groups_in(block, shape_ops):
            if sum(not isinstance(op, View) for op in members) > 1:
                group(program, members)


def _groups_in(block: Block, shape_ops: set[Op]) -> list[list[Op]]:
    """Returns the block's fusion groups. A group grows until an op outside it reads a result.

    So a group can run at its last member's position, and no cycle is possible. Members have no side
    effects.
    """
    positions = {op: index for index, op in enumerate(ops_of(block))}
    growing: dict[Op | None, list[Op]] = {}
    groups: dict[Op, list[Op]] = {}  # by the last member
    for op in positions:
        found = (growing.get(value.producer) for value in op.inputs + op.captured)
        feeding = list({members[-1]: members for members in found if members}.values())
        for members in feeding:
            for member in members:
                del growing[member]
        is_view = isinstance(op, View) and not op.late_arguments
        if op in shape_ops or op.regions or not (is_view or has_formula(op)):
            continue
        joined = [op]
        for members in feeding:
            candidate = sorted(members + joined, key=positions.__getitem__)
            if _can_run_together(candidate):
                joined = candidate
                del groups[members[-1]]
        if not is_view or len(joined) > 1:  # a lone view is free, so it starts no group
            groups[op] = joined
            growing |= dict.fromkeys(joined, joined)
    return list(groups.values())


def _can_run_together(ops: list[Op]) -> bool:
    if len(ops) > MOST_MEMBERS:
        return False
    if not any(isinstance(op, View) or reduces_rows(op) for op in ops):
        # A smaller result would be computed again for each element that it broadcasts to.
        return len({op.result.shape for op in ops}) == 1
    members = Members(ops, [op.result for op in ops])
    shapes = {x: tuple(_TRIAL_SIZE if n is None else n for n in x.shape) for x, _ in members.uses}
    try:
        return lay_out(members, shapes_in(members, shapes)) is not None
    except PirliteError:  # the program needs its unknown sizes to differ
        return False
