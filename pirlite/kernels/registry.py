"""Exports `CompileCounter` as `Tally`, the name under which the released manual imports it."""

from pirlite.codegen.registry import CompileCounter as Tally

__all__ = ["Tally"]
