"""This module extracts one op or one engine region into a standalone program."""

from collections.abc import Mapping, Sequence
from typing import Any

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine
from pirlite.dialects.cf import yielded_by
from pirlite.dialects.custom_engine import EngineOp
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array


def _copy(b: Builder, ops: Sequence[Op], copies: dict[Any, Any]) -> None:
    """Clones ops into the builder. `copies` maps old xdsl values to new ones, and is updated."""
    for op in ops:
        b.program.insert(op.clone(copies))


def program_of_region(op: EngineOp, weights: Mapping[str, Array]) -> Program:
    """Returns the body of an engine op as a program, with `weights` as its parameters."""
    b, arguments = Builder(), list(map(Value, op.body.args))
    given = [b.data(x, y.shape, y.dtype) for x, y in zip(op.input_names, arguments, strict=False)]
    given += [b.parameter(name, array) for name, array in weights.items()]
    copies = {old.ssa: new.ssa for old, new in zip(arguments, given, strict=True)}
    _copy(b, op.members, copies)
    for name, value in zip(op.output_names, yielded_by(op.body), strict=True):
        b.fetch(Value(copies[value.ssa]), name)
    return b.program


def program_of_op(op: Op) -> Program:
    """Returns a program of just this op, with its operands as inputs and results as outputs."""
    b, copies = Builder(), dict[Any, Any]()
    for value in dict.fromkeys(op.inputs + op.captured):
        parts = [
            b.data(f"x{len(copies)}_{index}", tensor.shape, tensor.dtype)
            for index, tensor in enumerate(tensors_in(value.type))
        ]
        is_vector = isinstance(value.type, VectorType)
        copies[value.ssa] = (b.program.add(Combine, parts).result if is_vector else parts[0]).ssa
    _copy(b, [op], copies)
    for number, value in enumerate(Value(copies[result]) for result in op.results):
        tensors = b.split(value) if isinstance(value.type, VectorType) else [value]
        for index, tensor in enumerate(tensors):
            b.fetch(tensor, f"y{number}_{index}")
    return b.program
