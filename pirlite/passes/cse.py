from collections.abc import Hashable

from pirlite.ir.op import Op
from pirlite.ir.program import Program


def cse(program: Program) -> None:
    """Merge ops that compute the same function of the same operands."""
    first: dict[Hashable, Op] = {}
    for op in program.ops:
        if op.HAS_EFFECT or op.HAS_BODY:
            continue
        earlier = first.setdefault((op.signature, tuple(op.inputs)), op)
        if earlier is not op:
            for result, same in zip(op.results, earlier.results, strict=True):
                result.replace_all_uses_with(same)
            program.erase(op)
