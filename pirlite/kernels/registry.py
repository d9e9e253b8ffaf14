"""The name under which the released manual imports `CompileCounter`."""

from pirlite.codegen.registry import CompileCounter as Tally

__all__ = ["Tally"]
