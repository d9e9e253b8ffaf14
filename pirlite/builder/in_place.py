"""This module turns in-place ops into SSA form.

An in-place op becomes its pure op, and later readers of the written operand get the op's result.
"""

from typing import Any

from pirlite.dialects.builtin import Parameter, SetParameter
from pirlite.dialects.pd_op import quantizing
from pirlite.ir.fields import Holds, Role
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.registry import OPS
from pirlite.ir.types import covers
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect


def pure_form(name: str) -> type[Op] | None:
    """Returns the pure op for an in-place name such as "pd_op.add_", or None for other names."""
    cls = OPS.get(name[:-1]) if name.endswith("_") and name not in OPS else None
    return cls if cls and not cls.HAS_EFFECT and written_field(cls) else None


def written_field(cls: type[Op]) -> str | None:
    """Names the field that the in-place form writes: the first operand but masks and indices."""
    fields = cls.FIELDS.values()
    return next((x.name for x in fields if (x.role, x.holds) == (Role.OPERAND, Holds.TENSOR)), None)


def add_in_place(program: Program, cls: type[Op], /, *args: Any, **kwargs: Any) -> Op:
    """Adds an op's in-place form for the builder, where the written value must keep its type."""
    with program.adding(f"{cls.name}_"):
        target = cls.bind(args, kwargs)[str(written_field(cls))]
        op = program.add(cls, *args, **kwargs)
        if writes_its_operand(cls):
            overwrite_alike(program, target, op.outputs[0])
        return op


def writes_its_operand(cls: type[Op]) -> bool:
    """Whether the in-place form writes at inference. Some ops write only in training."""
    is_quantizer = cls.__module__ == quantizing.__name__
    return not is_quantizer and cls.name not in ("pd_op.batch_norm", "pd_op.rnn")


def overwrite_alike(program: Program, target: Value, result: Value) -> None:
    """Calls `overwrite` after checking that `result` fits the type of `target`."""
    expect(isinstance(target, Value), "a value to write into", repr(target))
    expect(covers(target.type, result.type), f"a result that fits {target.type}", result.type)
    overwrite(program, target, result)


def overwrite(program: Program, target: Value, result: Value) -> None:
    """Makes later readers of `target` get `result`, which must be a new value.

    If `target` is a parameter, `result` is also stored for the next call.
    """
    target = program.current(target)
    program.overwritten[target] = result
    producer = target.producer
    name = producer.parameter_name if isinstance(producer, Parameter) else program.homes.get(target)
    if name is not None and program.is_at_top_level:  # a block does this again, as it ends
        program.homes[result] = name
        program.add(SetParameter, result, name)
