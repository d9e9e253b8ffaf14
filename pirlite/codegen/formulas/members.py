"""Decides which ops have a formula, and traces a sequence of them into a `Description`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pirlite.codegen.formulas import halves
from pirlite.codegen.formulas.description import Description, Extent, Port
from pirlite.codegen.formulas.graph import Graph, NotGenerated, Term
from pirlite.codegen.formulas.traced_math import TracedMath
from pirlite.dialects.cf import yielded_by
from pirlite.dialects.extern import ExternOp
from pirlite.dialects.formula import Fusible
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.op import Op
from pirlite.ir.types import product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, is_half
from pirlite.runtime.interruptions import reraise_interruption

_HALF_BITS = np.dtype("int16")


class Use(NamedTuple):
    """A value from outside, as it is read for each element or for each row."""

    value: Value
    extent: Extent


@attrs.frozen(slots=False)
class Members:
    """Ops in order, and those of their results that are needed outside."""

    ops: Sequence[Op]
    outputs: Sequence[Value]

    @staticmethod
    def of(op: Op) -> "Members":
        """Returns the members of a fusion group. A lone op is a group of one."""
        if isinstance(op, FusionGroup):
            return Members(op.members, yielded_by(op.body))
        return Members([op], op.outputs)

    @functools.cached_property
    def extents(self) -> dict[Value, Extent]:
        """Each result's extent.

        A reduction and what follows it are per row until they broadcast.
        """
        extents: dict[Value, Extent] = {}
        for op in self.ops:
            inside = [value for value in op.inputs if value in extents]
            if reduces_rows(op):
                is_per_row = isinstance(op, Fusible) and op.GIVES_ONE_PER_ROW
            else:
                is_per_row = {extents[value] for value in inside} == {Extent.ROW} and (
                    isinstance(op, View) or op.result.shape in [value.shape for value in inside]
                )
            extents[op.result] = Extent.ROW if is_per_row else Extent.ELEMENT
        return extents

    @functools.cached_property
    def rank(self) -> int:
        """How many axes the kernel is made for."""
        return max(2, *(len(value.shape) for op in self.ops for value in op.inputs + op.outputs))

    def read_by(self, op: Op) -> Extent:
        """Returns the extent at which the op reads its operands."""
        return Extent.ELEMENT if reduces_rows(op) else self.extents[op.result]

    @functools.cached_property
    def uses(self) -> list[Use]:
        """The inputs of the description, in order."""
        uses = (Use(value, self.read_by(op)) for op in self.ops for value in op.inputs)
        return list(dict.fromkeys(use for use in uses if use.value not in self.extents))

    def describe(self) -> Description:
        """Traces the ops. Raises `NotGenerated` if a formula needs more than the primitives."""
        graph, inputs, terms = Graph(), [], dict[Any, Term]()
        for index, (value, extent) in enumerate(self.uses):
            dtype = value.dtype
            stored = graph.add("input", _HALF_BITS if is_half(dtype) else dtype, detail=index)
            inputs.append(
                Port(stored.position, Extent.ONCE if product(value.shape) == 1 else extent)
            )
            terms[value, extent] = halves.from_bits(stored, dtype) if is_half(dtype) else stored
        exact: dict[Value, Term] = {}
        for op in self.ops:
            keys = (x if x in terms else (x, self.read_by(op)) for x in op.inputs)
            m = TracedMath(graph, op.inputs[-1].dtype)
            exact[op.result] = _traced(op, m, [terms[key] for key in keys])
            terms[op.result] = m.cast(exact[op.result], op.result.dtype)
        outputs = [
            halves.to_bits(exact[value], value.dtype) if is_half(value.dtype) else terms[value]
            for value in self.outputs
        ]
        extents = map(self.extents.__getitem__, self.outputs)
        ports = map(Port, (term.position for term in outputs), extents)
        return Description(tuple(graph.positions), tuple(inputs), tuple(ports))


def reduces_rows(op: Op) -> bool:
    return isinstance(op, Fusible) and op.REDUCES_ROWS


def _traced(op: Op, m: TracedMath, operands: list[Term]) -> Term:
    if isinstance(op, View):
        return operands[0]
    if not isinstance(op, Fusible) or op.late_arguments or op.HAS_EFFECT:
        raise NotGenerated
    try:
        result = op.traced(m, operands)
    except Exception as error:  # a user's formula may do anything that works on arrays
        reraise_interruption(error)
        raise NotGenerated from error
    if not isinstance(result, Term):
        raise NotGenerated
    return result


def has_formula(op: Op) -> bool:
    """Whether generated code can compute the op, alone or with others."""
    if not isinstance(op, Fusible | FusionGroup) or op.is_complex:
        return False
    try:
        Members.of(op).describe()
    except NotGenerated:
        return False
    return True


def suits_an_epilogue(op: Op) -> bool:
    """Whether a convolution or a matmul can apply the op to its registers."""
    if not isinstance(op, Broadcasting) or isinstance(op, ExternOp):
        return False
    return all(value.dtype == FLOAT32 for value in op.inputs + op.outputs) and has_formula(op)
