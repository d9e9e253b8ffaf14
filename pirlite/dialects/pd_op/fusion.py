"""A group of ops that runs as one kernel."""

import enum
from collections.abc import Sequence

from pirlite.dialects.cf import WithBody
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import expect
from pirlite.ir.op import Op
from pirlite.ir.types import Shape, TensorType, Type, pad_to_rank
from pirlite.ir.value import Value


class FusionGroup(WithBody, name="pd_op.fusion_group"):
    """Elementwise ops with one result.

    The first op may instead be an anchor, such as a convolution. The rest is then its epilogue.
    """

    values: Sequence[Value]

    def infer(self, values: tuple[TensorType, ...]) -> list[Type]:
        return self.infer_body(values)

    def reference(self, values: tuple[Array, ...]) -> list[Array]:
        return self.through_body(values, Op.evaluate)

    def check(self) -> None:
        self.check_body([value.tensor_type for value in self.values])
        members, yielded = self.members, self.body_ops[-1].inputs
        expect(members and yielded == members[-1].outputs, "the last op's result", "other yields")
        first, *rest = members
        is_plain = not (first.HAS_EFFECT or first.regions or first.SIZES_DEPEND_ON_DATA)
        expect(is_plain and first.inputs, "an op that computes from its operands", first.name)
        for op in members:
            expect(not op.late_arguments, "constant arguments", f"a computed one in {op.name}")
        for op in rest:
            expect(isinstance(op, Elementwise), "elementwise ops after the first", op.name)


class Reach(enum.Enum):
    """How an operand of an epilogue covers the anchor's result."""

    SCALAR = enum.auto()
    CHANNEL = enum.auto()
    """One value for each position on the last axis."""
    FULL = enum.auto()

    def fits(self, operand: Shape, result: Shape) -> bool:
        covered = {Reach.SCALAR: (), Reach.CHANNEL: result[-1:], Reach.FULL: result}[self]
        return pad_to_rank(operand, len(result)) == pad_to_rank(covered, len(result))


def reach_of(operand: Shape, result: Shape) -> Reach | None:
    """None if an epilogue cannot read such an operand."""
    return next((reach for reach in Reach if reach.fits(operand, result)), None)


def members_of(op: Op) -> list[Op]:
    """The ops that a group or an engine op stands for; for any other op, itself."""
    return op.members if isinstance(op, WithBody) else [op]
