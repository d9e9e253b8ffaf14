"""Checks a whole program: definition before use, types, names and weights."""

from collections.abc import Iterable

from pirlite.ir.errors import PirliteError, expect, mismatch
from pirlite.ir.op import Declaration, Op
from pirlite.ir.program import Program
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
