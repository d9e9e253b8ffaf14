"""This pass performs common subexpression elimination."""

from collections import ChainMap
from collections.abc import Hashable

from xdsl.ir import Block

from pirlite.ir.op import Op, branches_of, ops_of
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass


@register_pass
def cse(program: Program) -> None:
    """Merge ops that compute the same function of the same operands."""
    _merge(program, program.block, ChainMap())


def _merge(program: Program, block: Block, first: ChainMap[Hashable, Op]) -> None:
    for op in ops_of(block):
        for branch in branches_of(op):
            _merge(program, branch, first.new_child())  # a branch's values stay inside it
        if op.HAS_EFFECT or op.regions:
            continue
        earlier = first.setdefault((op.signature, tuple(op.inputs)), op)
        if earlier is not op:
            program.redirect(op.outputs, earlier.outputs)
            program.erase(op)
