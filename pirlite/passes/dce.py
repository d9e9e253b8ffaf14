"""This pass performs dead code elimination."""

from pirlite.ir.program import Program
from pirlite.passes.base import register_pass


@register_pass
def dce(program: Program) -> None:
    """Drop the ops that nothing needs, and the weights that no parameter names."""
    for op in reversed(program.walk()):
        program.erase_if_dead(op)
    for name in program.weights.keys() - program.declared("parameter").keys():
        del program.weights[name]
