"""This module defines the fusion group, an op whose body runs as one kernel."""

import enum
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import BlockArgument

from pirlite.dialects.cf import WithBody, yielded_by
from pirlite.dialects.code_pool import REGISTERED_NAME, LaunchCode
from pirlite.dialects.formula import Fusible
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.op import Op
from pirlite.ir.registry import op_class
from pirlite.ir.sizes import all_of
from pirlite.ir.types import Type, pad_to_rank
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType


class FusionGroup(WithBody, name="pd_op.fusion_group"):
    """A group of ops that runs as one kernel.

    The body has one of two forms. It may hold elementwise ops, views and row reductions, with any
    number of results. Or it holds an anchor, such as a convolution, followed by an epilogue of
    elementwise ops with one result. Any ops before the anchor are its prologue, which computes its
    input.

    Given a `func_name` instead of a body, this class builds a `LaunchCode`, which the passes do not
    treat as a group.
    """

    values: Sequence[Value]

    @classmethod
    def other_form(cls, fields: Mapping[str, Any]) -> type[Op] | None:
        """Returns `LaunchCode` or its lowered twin if `fields` are meant for it, or else None."""
        if fields.keys().isdisjoint(LaunchCode.FIELDS.keys() - cls.FIELDS.keys()):
            return None
        return op_class(f"kernel.{REGISTERED_NAME}") if "key" in cls.FIELDS else LaunchCode

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        other = LaunchCode if len(args) > len(cls.FIELDS) else cls.other_form(kwargs)
        return other.bind(args, kwargs) if other else super().bind(args, kwargs)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        other = cls.other_form(kwargs)
        return other(*args, **kwargs) if other else super().__new__(cls)

    @classmethod
    def assemble(cls, fields: Mapping[str, Any], **parts: Any) -> Any:
        if (other := cls.other_form(fields)) is None:
            return super().assemble(fields, **parts)
        expect(not parts.get("blocks"), "either a body or a func_name", "both")
        expect(
            len(fields["values"]) == 1, "one vector of inputs", f"{len(fields['values'])} values"
        )
        return other.assemble({**fields, "values": fields["values"][0]}, **parts)

    def infer(self, values: tuple[TensorType, ...]) -> list[Type]:
        return self.infer_body(values)

    def reference(self, values: tuple[Array, ...]) -> list[Array]:
        return self.through_body(values, Op.evaluate)

    def check(self) -> None:
        self.check_body([value.tensor_type for value in self.values])
        members, yielded = self.members, yielded_by(self.body)
        for op in members:
            is_plain = not (op.HAS_EFFECT or op.regions or op.SIZES_DEPEND_ON_DATA)
            is_plain &= bool(op.inputs) and len(op.results) == 1
            expect(is_plain, "an op that computes one result from its operands", op.name)
            expect(not op.late_arguments, "constant arguments", f"a computed one in {op.name}")
        for op in members[members.index(anchor_in(members)) + 1 :] if members else ():
            expect(isinstance(op, Fusible | View), "ops with a formula after the first", op.name)
        is_each_once = len(set(yielded)) == len(yielded) and all(x.producer for x in yielded)
        is_whole = members and is_each_once and members[-1].result in yielded
        expect(is_whole, "results of its ops, each once, with the last op's", "other yields")


class Reach(enum.Enum):
    """How an operand of an epilogue broadcasts against the anchor's result."""

    SCALAR = enum.auto()
    CHANNEL = enum.auto()
    """One value for each position on the last axis."""
    FULL = enum.auto()

    def fits(self, operand: Shape, result: Shape) -> bool:
        """Whether `operand` broadcasts in this way. For symbolic sizes, returns the condition."""
        covered = result if self is Reach.FULL else result[-1:] if self is Reach.CHANNEL else ()
        padded = (pad_to_rank(shape, len(result)) for shape in (operand, covered))
        return len(operand) <= len(result) and all_of(map(operator.eq, *padded))


def reach_of(operand: Shape, result: Shape) -> Reach | None:
    """Returns how `operand` broadcasts against `result`, or None if an epilogue cannot read it."""
    return next((reach for reach in Reach if reach.fits(operand, result)), None)


def members_of(op: Op) -> list[Op]:
    """Returns the ops in the body of a group or an engine op, or `[op]` for any other op."""
    return op.members if isinstance(op, WithBody) else [op]


def operands_inside(op: Op) -> list[Value]:
    """Returns the op's operands as its members see them: for a group, the block arguments."""
    return list(map(Value, op.body.args)) if isinstance(op, FusionGroup) else op.inputs


def anchor_in(members: Sequence[Op]) -> Op:
    """Returns the last op that takes an epilogue, or else the first op."""
    return next((op for op in reversed(members) if op.takes_epilogue()), members[0])


def outside(value: Value) -> Value:
    """Maps a block argument of a group to the group's operand. Returns other values unchanged."""
    ssa = value.ssa
    if isinstance(ssa, BlockArgument) and isinstance(group := ssa.block.parent_op(), FusionGroup):
        return group.inputs[ssa.index]
    return value
