"""The pass that rewrites a program into the core of ops."""

from pirlite.builder.decompositions import expand_all
from pirlite.devices.backends import claims
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass
from pirlite.runtime.tensor_type import HOST


@register_pass
def decompose(program: Program, place: str = HOST) -> None:
    """Replace each op that is outside the core by its decomposition.

    An op stays if `place` has a kernel of its own for it: a device's, or a user's for the CPU.
    """
    expand_all(program, lambda op: not claims(place, op))
