"""This module builds an op's decomposition, either in the op's place or as a separate program."""

from collections.abc import Callable, Sequence
from typing import Any

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine
from pirlite.ir.op import Op, with_nested
from pirlite.ir.program import Program
from pirlite.ir.types import Type, VectorType, blurred, covers
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import TensorType

_DEEPEST = 32
"""How deeply decompositions may nest."""


def _expand(op: Op, b: Builder) -> list[Value] | None:
    """Adds the op's decomposition at the cursor and returns its results, or None if it has none."""
    if op.late_arguments or op.has_effect:
        return None
    try:
        results = _results(op, b, op.rule_arguments([_unpacked(b, x) for x in op.inputs]))
    except PirliteError as error:
        raise op.error(error) from error.__cause__
    if results is None:
        return None
    if len(results) != len(op.results):
        raise op.error(mismatch(f"{len(op.results)} results of its decomposition", len(results)))
    return [_as_declared(op, b, *pair) for pair in zip(results, op.outputs, strict=True)]


def expand_all(program: Program, is_chosen: Callable[[Op], bool]) -> None:
    """Replaces the chosen ops by their decompositions, recursively."""
    b = Builder(program)
    waiting = [(op, 0) for op in reversed(program.walk())]
    while waiting:
        op, depth = waiting.pop()
        if op.parent is None or not op.has_decomposition or not is_chosen(op):
            continue
        if depth > _DEEPEST:
            raise op.error("its decomposition never ends; does it build the op itself?")
        with program.attempt() as added, program.inserting(before=op):
            results = _expand(op, b)
        if results is not None:
            program.replace(op, results)
            waiting += [(inner, depth + 1) for inner in reversed(list(with_nested(added)))]
        for new in reversed(added):
            program.erase_if_dead(new)


def program_of_decomposition(op: Op, operands: Sequence[Any]) -> Program:
    """Returns the op's decomposition as a program, with an input for each tensor operand.

    `operands` are types, arranged as the shape rule takes them.
    """
    b = Builder()

    def fed(type: Any) -> Any:
        if isinstance(type, TensorType):
            return b.data(f"x{len(b.program.ops)}", type.shape, type.dtype)
        return type and tuple(map(fed, type.elements if isinstance(type, VectorType) else type))

    results = _results(op, b, list(map(fed, operands)))
    if results is None:
        raise PirliteError("its decomposition gave None, so it needs `infer` and `reference`")
    for number, result in enumerate(results):
        b.fetch(result, f"y{number}")
    return b.program


def infer(op: Op, operands: Sequence[Any]) -> list[Type]:
    """Infers the result types of an op that has a decomposition but no shape rule."""
    try:
        return list(program_of_decomposition(op, operands).outputs.values())
    except PirliteError as error:  # so that the message also names this op and its line
        raise PirliteError(f"in its decomposition: {error}") from error.__cause__


def _results(op: Op, b: Builder, operands: Sequence[Any]) -> list[Value] | None:
    returned = op.decomposition(b, *operands)
    if returned is None:
        return None
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    for result in results:
        expect(isinstance(result, Value), "its decomposition to give values", repr(result))
    return [b.program.current(result) for result in results]


def _unpacked(b: Builder, value: Value) -> Value | tuple[Value, ...]:
    if not isinstance(value.type, VectorType):
        return value
    return tuple(value.producer.values if isinstance(value.producer, Combine) else b.split(value))


def _as_declared(op: Op, b: Builder, new: Value, old: Value) -> Value:
    """Gives `new` the type of `old`, as the op's shape rule may know more than its parts do."""
    if covers(old.type, new.type):
        return new
    if blurred(old.type) != blurred(new.type) or not old.tensor_type.describes(new.tensor_type):
        raise op.error(mismatch(f"its decomposition to give {old.type}", new.type))
    return b.reshape(new, [size or 0 for size in old.shape])
