"""This module converts legacy ops that are renamed `pd_op` ops, by matching field names."""

from collections.abc import Mapping
from typing import Any

from pirlite.builder.methods import results_of
from pirlite.formats.paddle_legacy.operation import Convert, Operation, converts
from pirlite.ir.attributes import Stored
from pirlite.ir.fields import Field, Holds, Role
from pirlite.ir.op import Op
from pirlite.ir.registry import op_class
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value

_ABSENT = object()


def renames(
    types: str,
    to: str | None = None,
    *,
    gives: str = "Out",
    defaults: Mapping[str, Any] | None = None,
    ignoring: str = "",
    **sources: str,
) -> None:
    """Registers legacy ops that become the op `to`, which by default has their own name.

    `gives` lists the slots of the results. `defaults` are for the fields whose legacy default is
    not that of `pd_op`. A keyword names a field, and says where to find it, as for
    `Operation.argument`. Any other field comes from the slot or the attribute of its own name.
    """

    @converts(types)
    def convert(op: Operation) -> dict[str, Any]:
        op.ignore(ignoring)
        fields = fields_for(op, cls := op_class(f"pd_op.{to or op.type}"), **sources)
        return by_slot(op, gives, op.b.program.add(cls, **{**(defaults or {}), **fields}))


def converter_of_a_users_op(cls: type[Op]) -> Convert:
    """Returns a converter for a custom op, whose results fill the output slots in name order."""

    def convert(op: Operation) -> dict[str, Any]:
        added = op.b.program.add(cls, **fields_for(op, cls))
        return by_slot(op, " ".join(sorted(op.desc.outputs)), added)

    return convert


def by_slot(op: Operation, slots: str, added: Op) -> dict[str, Any]:
    """Maps the output `slots` to the results of `added`. A vector is split into its tensors."""
    if len(slots.split()) == len(added.results) == 1:
        return {slots: results_of(op.b.program, added)}
    values = [op.b.split(x) if isinstance(x.type, VectorType) else x for x in added.outputs]
    return dict(zip(slots.split(), values, strict=False))


def fields_for(op: Operation, cls: type[Op], /, **sources: str) -> dict[str, Any]:
    """Collects the values for the fields of `cls` from the legacy op's slots and attributes."""
    slots = {_folded(slot): slot for slot in op.desc.inputs}
    fields = {}
    for name, field in cls.FIELDS.items():
        slot = slots.get(_folded(name), "")
        if field.is_operand:
            value = _operand(op, field, sources.get(name, slot))
        else:
            own = f"{slot} {name}" if field.role is Role.ARGUMENT else name
            value = _setting(op, field, sources.get(name, own))
        if value is not _ABSENT:
            fields[name] = value
    return fields


def _folded(name: str) -> str:
    """Normalises a name, so that the slot `PreState` matches the field `pre_state`."""
    return name.replace("_", "").lower()


def _operand(op: Operation, field: Field, slot: str) -> Any:
    if slot not in op.desc.inputs:
        return _ABSENT
    is_a_list = field.holds is Holds.VECTOR or field.role is Role.OPERANDS
    return op.inputs(slot) if is_a_list else op.input(slot)


def _setting(op: Operation, field: Field, sources: str) -> Any:
    value = op.argument(sources, _ABSENT)
    if value is _ABSENT or isinstance(value, Value):
        return value
    if value == "AnyLayout" or (field.stored is Stored.DTYPE and value == -1):
        return _ABSENT
    if field.stored is Stored.DTYPE:
        return op.dtype(sources.split()[-1])
    is_a_flag = field.stored is Stored.BOOL and not field.is_list
    return bool(value) if is_a_flag else value  # some files have an integer for a flag
