"""The elementwise part of an op or a group, in a form that can key the code pool."""

from collections.abc import Sequence

import attrs

from pirlite.dialects.formula import Element, Math
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of
from pirlite.ir.op import Op
from pirlite.ir.value import Value


@attrs.frozen
class Step:
    op: Elementwise = attrs.field(eq=lambda op: op.signature)
    operands: tuple[int, ...]
    """Positions among the formula's inputs, followed by the results of the earlier steps."""


@attrs.frozen
class Formula:
    steps: tuple[Step, ...] = ()
    """With none, the formula gives its first input."""

    def apply(self, math: Math, inputs: Sequence[Element]) -> Element:
        values = list(inputs)
        for step in self.steps:
            values.append(step.op.formula(math, *(values[index] for index in step.operands)))
        return values[-1] if self.steps else values[0]


@attrs.frozen
class Parts:
    """An op taken apart. A lone op is treated as a group of one."""

    anchor: Op | None
    anchor_operands: list[int]
    formula: Formula
    formula_operands: list[int]
    """Positions among the op's operands. An anchor's result goes before these as an input."""

    @staticmethod
    def of(op: Op) -> "Parts":
        members = members_of(op)
        operands = list(map(Value, op.body.args)) if isinstance(op, FusionGroup) else op.inputs
        anchor = None if isinstance(members[0], Elementwise) else members[0]
        steps = [member for member in members if isinstance(member, Elementwise)]
        read = [value for step in steps for value in step.inputs if value in operands]
        read = list(dict.fromkeys(read))
        values = (anchor.outputs if anchor else []) + read + [step.result for step in steps]
        formula = Formula(
            tuple(Step(step.detached(), tuple(map(values.index, step.inputs))) for step in steps)
        )
        anchor_operands = list(map(operands.index, anchor.inputs)) if anchor else []
        return Parts(anchor, anchor_operands, formula, list(map(operands.index, read)))
