"""This pass fuses a 1x1 convolution with its prologue: the op that computes its input."""

from pirlite.codegen.prologue import is_pointwise, kind_of_prologue
from pirlite.dialects.builtin import Combine
from pirlite.dialects.pd_op.fusion import FusionGroup, anchor_in, members_of, outside
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass
from pirlite.passes.grouping import group, unwrap


@register_pass
def fuse_prologues(program: Program, for_cpu: bool = False) -> None:
    """Group a 1x1 convolution with the producer of its input, which then stays in the cache.

    The producer is a depthwise convolution, a concat or a squeeze-and-excite product. The pass does
    nothing without `for_cpu`.
    """
    for op in program.walk() if for_cpu else ():
        if op.parent and not isinstance(op.parent_op(), FusionGroup) and (before := _prologue(op)):
            group(program, [member for each in (*before, op) for member in _opened(program, each)])


def _prologue(op: Op) -> list[Op]:
    """Returns the ops to fuse in front of a 1x1 convolution or its group, if there are any."""
    members = members_of(op) if isinstance(op, FusionGroup) else [op]
    if not (is_pointwise(members[0]) and anchor_in(members) is members[0]):
        return []
    image = outside(members[0].inputs[0])
    is_read_once = image.has_one_use and members[0].inputs[0].has_one_use
    if (maker := image.producer) is None or not is_read_once or image.shape[1:3] == (1, 1):
        return []
    vectors = [
        x.producer for x in maker.inputs if isinstance(x.producer, Combine) and x.has_one_use
    ]
    ops: list[Op] = [*vectors, maker]
    is_here = all(each.parent is op.parent and len(each.results) == 1 for each in ops)
    inside = maker.members if isinstance(maker, FusionGroup) else ops
    return ops if is_here and kind_of_prologue(inside) else []


def _opened(program: Program, op: Op) -> list[Op]:
    """Inlines a fusion group and returns its members. Any other op is returned alone."""
    if not isinstance(op, FusionGroup):
        return [op]
    members = op.members
    program.redirect(op.outputs, unwrap(program, op, op.inputs))
    program.erase(op)
    return members
