"""Checks a whole program: definition before use, types, names and weights."""

from collections.abc import Iterable, Mapping

from pirlite.ir.errors import PirliteError, ShapeError, expect, mismatch
from pirlite.ir.op import Declaration, Op
from pirlite.ir.program import Program
from pirlite.ir.types import Type
from pirlite.ir.value import Value


def verify(program: Program) -> None:
    """Raise an error that names the first op that is wrong, and says why."""
    expect(isinstance(program, Program), "a Program", type(program).__name__)
    _verify_block(program.ops, set())
    declared: set[Declaration] = set()
    for op in program.ops:
        if taken := op.declares():
            if taken in declared:
                raise op.error(f"the program already has {taken}")
            declared.add(taken)


def shape_error(program: Program, inputs: Mapping[str, tuple[int, ...]]) -> ShapeError | None:
    """The first shape rule that fails when the inputs have these shapes."""
    ops = program.declared("input")
    types: dict[Value, Type] = {
        ops[name].result: ops[name].result.tensor_type.with_shape(inputs[name]) for name in ops
    }
    for op in program.ops:
        try:
            results = op.infer_results([types[value] for value in op.inputs])
        except PirliteError as error:
            return ShapeError.given(op.error(error), inputs)
        for value, type in zip(op.outputs, results, strict=True):
            types.setdefault(value, type)
    return None


def _verify_block(ops: Iterable[Op], defined: set[Value]) -> None:
    for op in ops:
        if op.HAS_BODY:
            _verify_block(op.body_ops, set(map(Value, op.body.args)))
        try:
            _verify_op(op, defined)
        except PirliteError as error:
            raise op.error(error) from None
        defined.update(op.outputs)


def _verify_op(op: Op, defined: set[Value]) -> None:
    for index, value in enumerate(op.inputs):
        if value not in defined:
            raise PirliteError(f"operand {index} is used before it is defined")
    inferred = op.infer_results([value.type for value in op.inputs])
    declared = [value.type.at(None) for value in op.outputs]
    if declared != inferred:
        raise mismatch(f"results of type {_listed(inferred)}", _listed(declared))
    op.check()


def _listed(types: Iterable[object]) -> str:
    return f"({', '.join(map(str, types))})"
