"""Re-exports `Compiler` at the path from which the released manual imports it."""

from pirlite.codegen.llvm.compiler import Compiler

__all__ = ["Compiler"]
