"""In-place ops. Each becomes its pure op, and later readers of the operand get the result."""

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
    """The op that `name` is the in-place form of."""
    cls = OPS.get(name[:-1]) if name.endswith("_") and name not in OPS else None
    return cls if cls and not cls.HAS_EFFECT and written_field(cls) else None


def written_field(cls: type[Op]) -> str | None:
    """The in-place form writes the first operand that is neither a mask nor indices."""
    fields = cls.FIELDS.values()
    return next((x.name for x in fields if (x.role, x.holds) == (Role.OPERAND, Holds.TENSOR)), None)


def add_in_place(program: Program, cls: type[Op], /, *args: Any, **kwargs: Any) -> Op:
    """For the builder, where the value that is written goes on showing its type."""
    with program.adding(f"{cls.name}_"):
        target = cls.bind(args, kwargs)[str(written_field(cls))]
        op = program.add(cls, *args, **kwargs)
        if writes_its_operand(cls):
            overwrite_alike(program, target, op.outputs[0])
        return op


def writes_its_operand(cls: type[Op]) -> bool:
    """The in-place forms of these write only in training."""
    is_quantizer = cls.__module__ == quantizing.__name__
    return not is_quantizer and cls.name not in ("pd_op.batch_norm", "pd_op.rnn")


def overwrite_alike(program: Program, target: Value, result: Value) -> None:
    expect(isinstance(target, Value), "a value to write into", repr(target))
    expect(covers(target.type, result.type), f"a result that fits {target.type}", result.type)
    overwrite(program, target, result)


def overwrite(program: Program, target: Value, result: Value) -> None:
    """`result` must be new. A parameter keeps it for the next call."""
    target = program.current(target)
    program.overwritten[target] = result
    producer = target.producer
    name = producer.parameter_name if isinstance(producer, Parameter) else program.homes.get(target)
    if name is not None and program.is_at_top_level:  # a block does this again, as it ends
        program.homes[result] = name
        program.add(SetParameter, result, name)
