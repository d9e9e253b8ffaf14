"""This module converts between Python values and operands, as each field of an op requires."""

import copy
from typing import Any, Protocol

import numpy as np

from pirlite.ir.fields import Field, Holds, Role
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.ir.value import Value, is_numeric
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, fitted, kind_of
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.interruptions import reraise_interruption


class _AddsOps(Protocol):
    """The part of `Program` that is needed here. Importing `Program` would form a cycle."""

    def add(self, kind: str, /, *args: Any) -> Op: ...
    def add_constant(self, array: Array, /) -> Value: ...
    def current(self, value: Value, /) -> Value: ...


def resolve(program: _AddsOps, cls: type[Op], given: dict[str, Any]) -> dict[str, Any]:
    """Turns literal operands into values of `program`, and constant arguments into literals."""
    if hasattr(cls, "other_form"):  # two classes share one name
        cls = cls.other_form(given) or cls
    dtype, resolved = _shared_dtype(cls, given), {}
    for name, item in given.items():
        try:
            resolved[name] = _resolve_field(program, cls.FIELDS[name], item, dtype)
        except PirliteError as error:
            raise PirliteError(f"{name}: {error}") from None
    return resolved


def as_operand(program: _AddsOps, item: Any, dtype: DType | None = None) -> Value:
    """Converts an item to a value. Python numbers and lists take `dtype`; arrays keep their own."""
    if isinstance(item, Value):
        return program.current(item)
    if isinstance(item, np.ndarray):
        return program.add_constant(item)
    if not isinstance(item, int | float | complex | np.generic | list | tuple):
        raise mismatch("a value, a number or an array", repr(item))
    try:
        array = np.asarray(item)
    except ValueError as error:
        reraise_interruption(error)
        raise mismatch("a list of numbers, in rows of one length", repr(item)) from None
    if array.dtype.kind == "c":
        expect(dtype is None or dtype.kind == "c", f"real numbers beside {dtype}", repr(item))
        return program.add_constant(array.astype(dtype or "complex64"))
    expect(kind_of(array.dtype) in "biuf", "numbers of at most 64 bits", repr(item))
    dtype = dtype or (FLOAT32 if kind_of(array.dtype) == "f" else array.dtype)
    cast = fitted(item, dtype)
    if array.ndim == 0:
        return program.add("pd_op.full", [], array.item(), dtype).result
    return program.add_constant(cast)


def copied(item: Any) -> Any:
    """Copies numeric data, so that the caller's later changes do not affect it."""
    return copy.deepcopy(item) if is_numeric(item) else item


def _shared_dtype(cls: type[Op], given: dict[str, Any]) -> DType | None:
    for name, field in cls.FIELDS.items():
        if field.is_operand and not field.holds.literal_dtype:
            for item in given[name] if isinstance(given[name], list | tuple) else [given[name]]:
                for tensor in tensors_in(item.type) if isinstance(item, Value) else ():
                    return tensor.dtype
    return None


def _resolve_field(program: _AddsOps, field: Field, item: Any, dtype: DType | None) -> Any:
    if field.role is Role.ARGUMENT:
        return _argument(program, field, item)
    if field.role is Role.ATTRIBUTE or (item is None and field.is_optional):
        return item
    dtype = field.holds.literal_dtype or dtype
    if field.role is Role.OPERANDS:
        expect(isinstance(item, list | tuple), "a list of values", repr(item))
        return [as_operand(program, element, dtype) for element in item]
    if field.holds is Holds.VECTOR and isinstance(item, list | tuple):
        elements = [as_operand(program, element, dtype) for element in item]
        return program.add("builtin.combine", elements).result
    return as_operand(program, item, dtype)


def _argument(program: _AddsOps, field: Field, item: Any) -> Any:
    """Resolves an argument to a Python value if all of it is constant, or else to one tensor."""
    if isinstance(item, Value):
        item = program.current(item)
        if item.producer and item.producer.name == "builtin.combine":
            entries = item.producer.inputs
            if entries != list(map(program.current, entries)):  # the vector keeps the old ones
                entries = program.add("builtin.split", item).outputs
            return _argument(program, field, entries)
        literal = item.literal
        return item if literal is None else field.read(literal)
    if not isinstance(item, list | tuple) or not any(isinstance(x, Value) for x in item):
        return item
    given = [x.dtype for x in item if isinstance(x, Value)]
    dtype = FLOAT64 if any(kind_of(dtype) == "f" for dtype in given) else INT64
    entries = [as_operand(program, entry, dtype) for entry in item]
    literals: list[Array] = [x.literal for x in entries if x.literal is not None]
    if len(literals) == len(entries):
        return field.read(np.concatenate([literal.ravel() for literal in literals]))
    return program.add("pd_op.stack", [_scalar(program, x, dtype) for x in entries]).result


def _scalar(program: _AddsOps, entry: Value, dtype: DType) -> Value:
    expect(set(entry.shape) <= {1, None}, "single numbers in the list", entry.type)
    if entry.literal is not None and (entry.shape or entry.dtype != dtype):
        return as_operand(program, entry.literal.item(), dtype)
    if entry.shape:
        entry = program.add("pd_op.reshape", entry, []).result
    return entry if entry.dtype == dtype else program.add("pd_op.cast", entry, dtype).result
