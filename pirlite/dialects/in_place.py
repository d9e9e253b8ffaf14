"""In-place ops. Each becomes its pure op, and later readers of the operand get the result."""

from typing import Any

from pirlite.dialects.builtin import Parameter, SetParameter
from pirlite.ir.errors import expect
from pirlite.ir.fields import Holds, Role
from pirlite.ir.op import OPS, Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value

_WRITE_ONLY_IN_TRAINING = ("pd_op.batch_norm", "pd_op.rnn")


def pure_form(name: str) -> type[Op] | None:
    """The op that `name` is the in-place form of."""
    cls = OPS.get(name[:-1]) if name.endswith("_") and name not in OPS else None
    return cls if cls and not cls.HAS_EFFECT and written_field(cls) else None


def written_field(cls: type[Op]) -> str | None:
    """The in-place form writes the first operand that is neither a mask nor indices."""
    fields = cls.FIELDS.values()
    return next((x.name for x in fields if (x.role, x.holds) == (Role.OPERAND, Holds.TENSOR)), None)


def add_in_place(program: Program, cls: type[Op], /, *args: Any, **kwargs: Any) -> Op:
    with program.adding(f"{cls.name}_"):
        if cls.name in _WRITE_ONLY_IN_TRAINING:
            return program.add(cls, *args, **kwargs)
        target = cls.bind(args, kwargs)[str(written_field(cls))]
        expect(isinstance(target, Value), "a value to write into", repr(target))
        op = program.add(cls, *args, **kwargs)
        overwrite(program, target, op.outputs[0])
        return op


def overwrite(program: Program, target: Value, result: Value) -> None:
    """`result` must be new. A parameter keeps it for the next call."""
    target = program.current(target)
    program.overwritten[target] = result
    if program.is_at_top_level:  # otherwise the `if` or `while` does this again, as it ends
        holders = [target.producer, *target.users]
        names = [op.parameter_name for op in holders if isinstance(op, Parameter | SetParameter)]
        for name in dict.fromkeys(names):
            program.add(SetParameter, result, name)
