"""This step gives each `print` op its tensor's name and LoD source, as in the user's program."""

from pirlite.analysis.lod_flow import lod_sources
from pirlite.dialects.pd_op.printing import Print
from pirlite.ir.attributes import Constant
from pirlite.ir.names import numbered
from pirlite.ir.program import Program
from pirlite.ir.value import Value


def with_prints_labelled(program: Program) -> Program:
    """Returns a copy with its `print` ops labelled, or the program itself if it has none."""
    if not any(isinstance(op, Print) for op in program.walk()):
        return program
    program = program.clone()
    numbers, sources = numbered(program.block), lod_sources(program)
    for op in program.walk():
        if isinstance(op, Print):
            name = op.tensor_name or _declared_name(op.x) or numbers[op.x]
            op.properties["tensor_name"] = Constant(name)
            op.properties["lod_of"] = Constant(op.lod_of or sources.get(op.x) or "")
    return program


def _declared_name(value: Value) -> str | None:
    """Returns the value's name as an input or a parameter, or else as an output or a variable."""
    declared = (op.declares() for op in [value.producer, *value.users] if op)
    return next((taken.name for taken in declared if taken and taken.is_unique), None)
