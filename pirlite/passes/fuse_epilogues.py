"""This pass fuses an anchor op, such as a matmul, with its epilogue of elementwise ops."""

from pirlite.codegen.formulas.members import suits_an_epilogue
from pirlite.dialects.pd_op.convolution import Convolution
from pirlite.dialects.pd_op.fusion import reach_of
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass
from pirlite.passes.grouping import MOST_MEMBERS, group


@register_pass
def fuse_epilogues(program: Program) -> None:
    """Group each convolution, matmul or resize with the elementwise ops that follow it."""
    positions = {op: index for index, op in enumerate(program.walk())}
    for anchor in positions:
        if (
            anchor.parent
            and anchor.takes_epilogue()
            and not (anchor.late_arguments or _is_narrow(anchor))
        ):
            members = _longest_epilogue(anchor, positions)
            if len(members) > 1:
                group(program, members)


def _is_narrow(anchor: Op) -> bool:
    """Whether a convolution has so few channels that its epilogue's SIMD lanes would be idle."""
    return isinstance(anchor, Convolution) and anchor.result.shape[-1] in (1, 2)


def _longest_epilogue(anchor: Op, positions: dict[Op, int]) -> list[Op]:
    """Returns the anchor and the longest run of users, in program order, that has one result."""
    members, best = [anchor], 1
    waiting = set(anchor.result.users)
    while waiting and len(members) < MOST_MEMBERS and all(map(suits_an_epilogue, waiting)):
        op = min(waiting, key=positions.__getitem__)
        others = [value for value in op.inputs if value.producer not in members]
        is_in_reach = all(reach_of(value.shape, anchor.result.shape) for value in others)
        if op.parent is not anchor.parent or not is_in_reach:
            break
        waiting.remove(op)
        members.append(op)
        if not waiting:
            best = len(members)
        waiting.update(op.result.users)
    return members[:best]
