from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.passes.grouping import MOST_MEMBERS, group, is_fusible


def fuse_elementwise(program: Program) -> None:
    """Group elementwise ops, so that the values between them stay in registers."""
    positions = {op: index for index, op in enumerate(program.walk())}
    for root in reversed(positions):
        if root.parent and is_fusible(root):
            members = _feeding_only(root, positions)
            if len(members) > 1:
                group(program, members)


def _feeding_only(root: Op, positions: dict[Op, int]) -> list[Op]:
    """The root, and the ops before it whose results are needed only on the way to it."""
    members: list[Op] = []
    waiting = {root}
    while waiting and len(members) < MOST_MEMBERS:
        # Latest first, so that all the users of an op have been decided before it.
        op = max(waiting, key=positions.__getitem__)
        waiting.remove(op)
        # A smaller result would be computed again for each element that it broadcasts to.
        is_same_size = op.result.shape == root.result.shape
        if op is root or (is_same_size and all(user in members for user in op.result.users)):
            members.append(op)
            producers = (x.producer for x in op.inputs if x.producer)
            waiting.update(x for x in producers if x.parent is root.parent and is_fusible(x))
    return members[::-1]
