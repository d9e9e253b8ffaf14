"""This module offers the public helpers for working with MLIR and xdsl: see `docs/mlir.md`."""

import pirlite.dialects  # noqa: F401  (registers the ops that `op_class` finds)
from pirlite.ir.generic_printer import print_generic
from pirlite.ir.program import Program
from pirlite.ir.registry import op_class
from pirlite.ir.verifier import verify

__all__ = ["generic_form", "op_class"]


def generic_form(program: Program) -> str:
    """Prints a program in MLIR's generic form, which `parse` and any MLIR tool can read.

    Args:
        program: The program to print.

    Returns:
        The text. It holds no weights, source lines or labels.

    Raises:
        PirliteError: If the program does not verify.

    Examples:
        >>> from pirlite.mlir import generic_form
        >>> program = pl.load("examples/digits")
        >>> str(pl.parse(generic_form(program), program.weights)) == str(program)
        True
    """
    verify(program)
    return print_generic(program.block)
