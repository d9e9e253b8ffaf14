"""This pass gives equal computations one canonical form, so that one pattern finds them all."""

from pirlite.builder.builder import Builder
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.passes.canonicalize import activations, attention, conversions, movement, norms
from pirlite.passes.rewrite import rewrite

_RULES = movement.RULES + conversions.RULES + activations.RULES + norms.RULES + attention.RULES


@rewrite(Op)
def canonicalize(op: Op, b: Builder) -> Value | None:
    """Drop ops that change nothing, collapse chains, and recognise spelled-out layers."""
    # A user's subclass of a built-in op may compute anything. The rules hold for real numbers.
    for family, rule in _RULES if op.is_built_in and not op.is_complex else ():
        if isinstance(op, family) and (replacement := rule(op, b)) is not None:
            return replacement
    return None
