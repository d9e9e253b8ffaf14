"""A group of ops that runs as one kernel."""

import enum
import operator
from collections.abc import Sequence

from pirlite.dialects.cf import WithBody, yielded_by
from pirlite.dialects.formula import Fusible
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.op import Op
from pirlite.ir.sizes import all_of
from pirlite.ir.types import Type, pad_to_rank
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType


class FusionGroup(WithBody, name="pd_op.fusion_group"):
    """Elementwise ops, views and row reductions, with any number of results.

    Or an anchor, such as a convolution, and its epilogue: elementwise ops with one result.
    """

    values: Sequence[Value]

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
        for op in members[1:]:
            expect(isinstance(op, Fusible | View), "ops with a formula after the first", op.name)
        is_each_once = len(set(yielded)) == len(yielded) and all(x.producer for x in yielded)
        is_whole = members and is_each_once and members[-1].result in yielded
        expect(is_whole, "results of its ops, each once, with the last op's", "other yields")


class Reach(enum.Enum):
    """How an operand of an epilogue covers the anchor's result."""

    SCALAR = enum.auto()
    CHANNEL = enum.auto()
    """One value for each position on the last axis."""
    FULL = enum.auto()

    def fits(self, operand: Shape, result: Shape) -> bool:
        """For sizes that are expressions, it is the condition under which it does."""
        covered = result if self is Reach.FULL else result[-1:] if self is Reach.CHANNEL else ()
        padded = (pad_to_rank(shape, len(result)) for shape in (operand, covered))
        return len(operand) <= len(result) and all_of(map(operator.eq, *padded))


def reach_of(operand: Shape, result: Shape) -> Reach | None:
    """None if an epilogue cannot read such an operand."""
    return next((reach for reach in Reach if reach.fits(operand, result)), None)


def members_of(op: Op) -> list[Op]:
    """The ops that a group or an engine op stands for; for any other op, itself."""
    return op.members if isinstance(op, WithBody) else [op]


def operands_inside(op: Op) -> list[Value]:
    """What the members of an op call its operands."""
    return list(map(Value, op.body.args)) if isinstance(op, FusionGroup) else op.inputs
