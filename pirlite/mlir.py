"""For work with MLIR and xdsl. `docs/mlir.md` describes these."""

import pirlite.dialects  # noqa: F401  (registers the ops that `op_class` finds)
from pirlite.ir.generic_printer import print_generic
from pirlite.ir.program import Program
from pirlite.ir.registry import op_class
from pirlite.ir.verifier import verify

__all__ = ["generic_form", "op_class"]


def generic_form(program: Program) -> str:
    """The program in MLIR's generic form, which `parse` reads back. It holds no weights."""
    verify(program)
    return print_generic(program.block)
