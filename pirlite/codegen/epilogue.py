"""For any target: an op such as a convolution, and the elementwise ops that follow it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.layout import Sizes
from pirlite.codegen.formulas.members import Members, suits_an_epilogue
from pirlite.codegen.fused import FusedLaunches, MakeRows
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule, only_if
from pirlite.dialects.pd_op.fusion import Reach, members_of, operands_inside, reach_of
from pirlite.ir.op import Op
from pirlite.ir.sizes import all_of, negated
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import TensorType


@attrs.frozen
class Epilogue:
    description: Description | None = None
    reaches: tuple[Reach | None, ...] = ()
    """For each input of the description. None is the anchor's result."""

    @property
    def extra_inputs(self) -> list[int]:
        """The positions of the inputs that are read from memory."""
        return [index for index, reach in enumerate(self.reaches) if reach]


class EpilogueSchedule(ABC):
    """The schedule of the op that an epilogue follows.

    It gets its operands apart from the op: inside a group the op's own are only block arguments.
    """

    @abstractmethod
    def __init__(
        self, op: Any, operands: Sequence[Value], epilogue: Epilogue, compile: Any
    ) -> None: ...

    @staticmethod
    def accepts(op: Any, operands: Sequence[Value]) -> bool:
        return True

    @abstractmethod
    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterable[Launch]: ...


class _Parts:
    """An op taken apart. A lone op is an anchor with nothing after it."""

    def __init__(self, op: Op) -> None:
        self.inside = operands_inside(op)
        self.anchor, *rest = members_of(op)
        outside = dict(zip(self.inside, op.inputs, strict=True))
        self.operands = [outside[value] for value in self.anchor.inputs]
        self.rest = Members(rest, Members.of(op).outputs)
        self.extras = [use.value for use in self.rest.uses if use.value != self.anchor.result]
        self.reaches = {x: reach_of(x.shape, self.anchor.result.shape) for x in self.extras}


def anchor_of(op: Op) -> tuple[Op, list[Value]]:
    """The first op of a group or the lone op, and what its operands are outside."""
    parts = _Parts(op)
    return parts.anchor, parts.operands


class GroupWithEpilogue(Schedule):
    def __init__(self, kind: type[EpilogueSchedule], op: Op, compile: Any, rows: MakeRows) -> None:
        self.kind, self.compile, self.rows = kind, compile, rows
        self.parts = parts = _Parts(op)
        reaches = tuple(parts.reaches.get(use.value) for use in parts.rest.uses)
        epilogue = Epilogue(parts.rest.describe() if parts.rest.ops else None, reaches)
        self.fused = kind(parts.anchor, parts.operands, epilogue, compile)
        self._operands = list(map(parts.inside.index, parts.anchor.inputs))
        self._extras = list(map(parts.inside.index, parts.extras))
        self._reaches = [(parts.inside.index(x), reach) for x, reach in parts.reaches.items()]

    @staticmethod
    def accepts(kind: type[EpilogueSchedule], op: Op) -> bool:
        parts = _Parts(op)
        if not kind.accepts(parts.anchor, parts.operands):
            return False
        is_epilogue = parts.anchor.takes_epilogue() and all(map(suits_an_epilogue, parts.rest.ops))
        return not parts.rest.ops or (is_epilogue and all(parts.reaches.values()))

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        inputs, out = call.inputs, call.output
        own = call._replace(inputs=[inputs[index] for index in self._operands])
        anchor = self.parts.anchor
        types = [
            TensorType(x.shape, y.dtype) for x, y in zip(own.inputs, anchor.inputs, strict=True)
        ]
        (result,) = anchor.infer_results(types)
        assert isinstance(result, TensorType)
        fits = Reach.FULL.fits(out.shape, result.shape)
        fits &= all_of(
            r is not None and r.fits(inputs[i].shape, result.shape) for i, r in self._reaches
        )
        yield from only_if(fits, self.fused.launches(own, [inputs[at] for at in self._extras]))
        yield from only_if(negated(fits), self._apart(own, result.sizes, call))

    def _apart(self, own: KernelCall, shape: Sizes, call: KernelCall) -> Iterator[Launch]:
        """For a call in which a size that was unknown is 1, and broadcasts."""
        (bare, rest), between = self._halves, call.scratch(shape, FLOAT32)
        yield from only_if(between.size > 0, bare.launches(own._replace(outputs=[between]), []))
        given = dict(zip(self.parts.inside, call.inputs, strict=True))
        yield from rest.launches(given | {self.parts.anchor.result: between}, call)

    @functools.cached_property
    def _halves(self) -> tuple[EpilogueSchedule, FusedLaunches]:
        bare = self.kind(self.parts.anchor, self.parts.operands, Epilogue(), self.compile)
        return bare, FusedLaunches(self.parts.rest, self.compile, self.rows)
