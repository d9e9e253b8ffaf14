"""Schedules an anchor op, such as a convolution, with its epilogue, for any target.

The epilogue is the elementwise ops that follow the anchor, and runs as its results are stored.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import attrs

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.layout import Sizes
from pirlite.codegen.formulas.members import Members, suits_an_epilogue
from pirlite.codegen.fused import FusedLaunches, MakeRows
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule, only_if
from pirlite.dialects.pd_op.fusion import (
    FusionGroup,
    Reach,
    anchor_in,
    members_of,
    operands_inside,
    outside,
    reach_of,
)
from pirlite.ir.op import Op
from pirlite.ir.sizes import all_of, negated
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import TensorType


@attrs.frozen
class Epilogue:
    """The elementwise formula that a kernel applies to its results. The default is none."""

    description: Description | None = None
    reaches: tuple[Reach | None, ...] = ()
    """How each input of the description covers the anchor's result. None is that result itself."""

    @property
    def extra_inputs(self) -> list[int]:
        """The positions of the inputs that are read from memory."""
        return [index for index, reach in enumerate(self.reaches) if reach]


class EpilogueSchedule(ABC):
    """The schedule of an anchor op, which applies an epilogue.

    The operands are passed separately, because inside a group the op's own are block arguments.
    """

    TAKES_A_PROLOGUE: ClassVar[bool] = False
    """Whether ops may precede the anchor. The operands then start with those of the prologue."""

    @abstractmethod
    def __init__(
        self, op: Any, operands: Sequence[Value], epilogue: Epilogue, compile: Any
    ) -> None: ...

    @staticmethod
    def accepts(op: Any, operands: Sequence[Value]) -> bool:
        return True

    @abstractmethod
    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterable[Launch]: ...


class Parts:
    """The members of a group, or a lone op, split into the ops up to the anchor and the rest."""

    def __init__(self, members: Sequence[Op]) -> None:
        self.anchor = anchor_in(members)
        end = members.index(self.anchor) + 1
        self.head, self.rest = members[:end], Members(members[end:], members[-1].outputs)
        self.operands = list(map(outside, self.read_by(self.head)))
        self.extras = [use.value for use in self.rest.uses if use.value != self.anchor.result]
        self.reaches = {x: reach_of(x.shape, self.anchor.result.shape) for x in self.extras}

    @staticmethod
    def read_by(ops: Sequence[Op]) -> list[Value]:
        """Returns the ops' operands in order, without the values that these ops produce."""
        return [value for op in ops for value in op.inputs if value.producer not in ops]

    @property
    def epilogue(self) -> Epilogue:
        reaches = tuple(self.reaches.get(use.value) for use in self.rest.uses)
        return Epilogue(self.rest.describe() if self.rest.ops else None, reaches)


def prologue_of(anchor: Op) -> list[Op]:
    """Returns the ops that precede the anchor in its fusion group."""
    group = anchor.parent_op()
    members = group.members if isinstance(group, FusionGroup) else [anchor]
    return members[: members.index(anchor)]


class GroupWithEpilogue(Schedule):
    """Runs an anchor and its epilogue together, or apart where the sizes do not allow that."""

    def __init__(self, kind: type[EpilogueSchedule], op: Op, compile: Any, rows: MakeRows) -> None:
        self.kind, self.compile, self.rows = kind, compile, rows
        self.parts, self.inside = Parts(members_of(op)), operands_inside(op)
        parts = self.parts
        self.fused = kind(parts.anchor, parts.operands, parts.epilogue, compile)
        self._operands = list(map(self.inside.index, parts.read_by(parts.head)))
        self._extras = list(map(self.inside.index, parts.extras))
        self._reaches = [(self.inside.index(x), reach) for x, reach in parts.reaches.items()]

    @staticmethod
    def accepts(kind: type[EpilogueSchedule], op: Op) -> bool:
        parts = Parts(members_of(op))
        if len(parts.head) > 1 and not kind.TAKES_A_PROLOGUE:
            return False
        if not kind.accepts(parts.anchor, parts.operands):
            return False
        is_epilogue = parts.anchor.takes_epilogue() and all(map(suits_an_epilogue, parts.rest.ops))
        is_epilogue &= all(x.producer is None and reach for x, reach in parts.reaches.items())
        return not parts.rest.ops or is_epilogue

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        inputs, out = call.inputs, call.output
        own = call._replace(inputs=[inputs[index] for index in self._operands])
        result = self._anchor_result(inputs)
        fits = Reach.FULL.fits(out.shape, result.shape)
        fits &= all_of(
            r is not None and r.fits(inputs[i].shape, result.shape) for i, r in self._reaches
        )
        yield from only_if(fits, self.fused.launches(own, [inputs[at] for at in self._extras]))
        yield from only_if(negated(fits), self._apart(own, result.sizes, call))

    def _anchor_result(self, inputs: Sequence[Buffer]) -> TensorType:
        pairs = zip(self.inside, inputs, strict=True)
        types: dict[Value, Any] = {x: TensorType(given.shape, x.dtype) for x, given in pairs}
        for op in self.parts.head:
            (types[op.result],) = op.infer_results([types[x] for x in op.inputs])
        result: TensorType = types[self.parts.anchor.result]
        return result

    def _apart(self, own: KernelCall, shape: Sizes, call: KernelCall) -> Iterator[Launch]:
        """Runs the anchor, then the epilogue, for a call in which an unknown size broadcasts."""
        (bare, rest), between = self._halves, call.scratch(shape, FLOAT32)
        yield from only_if(between.size > 0, bare.launches(own._replace(outputs=[between]), []))
        given = dict(zip(self.inside, call.inputs, strict=True))
        yield from rest.launches(given | {self.parts.anchor.result: between}, call)

    @functools.cached_property
    def _halves(self) -> tuple[EpilogueSchedule, FusedLaunches]:
        bare = self.kind(self.parts.anchor, self.parts.operands, Epilogue(), self.compile)
        return bare, FusedLaunches(self.parts.rest, self.compile, self.rows)
