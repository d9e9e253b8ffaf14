"""This module defines the traits that tell xdsl's passes which ops they may merge or drop."""

from collections.abc import Set

from xdsl.ir import Operation, OpTrait
from xdsl.traits import (
    EffectInstance,
    IsolatedFromAbove,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    Pure,
    RecursiveMemoryEffect,
)


class _AllocatesWhatItYields(MemoryEffect):
    """Marks the values that a group yields as allocations, so that `cse` does not merge them.

    Each result of a group is a buffer of its own.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        holder = op.parent_op()
        if holder is None or not holder.has_trait(IsolatedFromAbove):
            return set()
        return {
            EffectInstance(MemoryEffectKind.ALLOC, result)
            for result in op.results
            if any(use.operation.has_trait(IsTerminator) for use in result.uses)
        }


class _EffectsOfBody(RecursiveMemoryEffect):
    """Reports the effects of an op's regions, except allocations: outside, those are results."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        effects = super().get_effects(op)
        return effects and {each for each in effects if each.kind is not MemoryEffectKind.ALLOC}


def of_op(has_effect: bool, has_body: bool, branches: int) -> tuple[OpTrait, ...]:
    """Returns an op's traits. An op with an effect gets no memory trait, so xdsl assumes any."""
    isolation = (IsolatedFromAbove(),) if has_body else ()
    if has_effect:
        return isolation
    if has_body or branches:
        return *isolation, _EffectsOfBody(), _AllocatesWhatItYields()
    return Pure(), _AllocatesWhatItYields()
