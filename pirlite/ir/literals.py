"""Converts between Python values and operands, in whichever direction an op's field needs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pirlite.ir.errors import PirliteError, expect, mismatch
from pirlite.ir.fields import Field, Role
from pirlite.ir.op import Op
from pirlite.ir.types import DType, TensorType, fitted
from pirlite.ir.value import Value

if TYPE_CHECKING:
    from pirlite.ir.program import Program


def resolve(program: "Program", cls: type[Op], given: dict[str, Any]) -> dict[str, Any]:
    """Turn literal operands into values of `program`, and constant arguments into literals."""
    operands = [given[name] for name, field in cls.FIELDS.items() if field.is_operand]
    flat = [x for item in operands for x in (item if isinstance(item, list | tuple) else [item])]
    types = [operand.type for operand in flat if isinstance(operand, Value)]
    dtype = next((type.dtype for type in types if isinstance(type, TensorType)), None)
    resolved = {}
    for name, item in given.items():
        try:
            resolved[name] = _resolve_field(program, cls.FIELDS[name], item, dtype)
        except PirliteError as error:
            raise PirliteError(f"{name}: {error}") from None
    return resolved


def _resolve_field(program: "Program", field: Field, item: Any, dtype: DType | None) -> Any:
    if field.role is Role.TENSORS:
        expect(isinstance(item, list | tuple), "a list of values", repr(item))
        return [_operand(program, element, dtype) for element in item]
    if field.role is Role.VECTOR and isinstance(item, list | tuple):
        elements = [_operand(program, element, dtype) for element in item]
        return program.add("builtin.combine", elements).result
    if field.is_operand:
        return _operand(program, item, dtype)
    if field.role is Role.ATTRIBUTE or not isinstance(item, Value):
        return item
    if (literal := _literal(_operand(program, item, None))) is not None:
        return literal[0] if len(literal) == 1 and not field.is_list else literal
    expect(field.role is Role.LATE_ARGUMENT, "a constant", "a value computed at run time")
    return item


def _literal(value: Value) -> list[Any] | None:
    """The entries of a `full` or a `full_int_array`, or of a `combine` of them."""
    op = value.producer
    if op and op.name == "builtin.combine":
        parts = [_literal(element) for element in op.inputs]
        return None if None in parts else [entry for part in parts if part for entry in part]
    if op and op.name != "builtin.parameter" and (array := op.constant()) is not None:
        return list(array.ravel().tolist())
    return None


def _operand(program: "Program", item: Any, dtype: DType | None) -> Value:
    """Python numbers and lists take the dtype of the op's other operand; arrays keep theirs."""
    if isinstance(item, Value):
        expect(item.program is program, "a value of this program", "one of another program")
        return item
    if isinstance(item, np.ndarray):
        return program.add_constant(item)
    if not isinstance(item, int | float | np.number | np.bool_ | list | tuple):
        raise mismatch("a value, a number or an array", repr(item))
    try:
        array = np.asarray(item)
    except ValueError:
        raise mismatch("a list of numbers, in rows of one length", repr(item)) from None
    expect(array.dtype.kind in "biuf", "numbers of at most 64 bits", repr(item))
    dtype = dtype or (np.dtype("float32") if array.dtype.kind == "f" else array.dtype)
    cast = fitted(item, dtype)
    if array.ndim == 0:
        return program.add("pd_op.full", [], array.item(), dtype).result
    return program.add_constant(cast)
