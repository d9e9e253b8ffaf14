"""The path under which the released manual imports `Compiler`."""

from pirlite.codegen.llvm.compiler import Compiler

__all__ = ["Compiler"]
