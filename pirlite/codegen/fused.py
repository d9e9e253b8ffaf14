"""Schedules elementwise ops, views and row reductions, alone or fused, for any target."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.layout import Layout, Sizes, lay_out, shapes_in
from pirlite.codegen.formulas.members import Members
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule, only_if
from pirlite.dialects.pd_op.fusion import operands_inside
from pirlite.ir.op import Op
from pirlite.ir.sizes import negated
from pirlite.ir.types import same_shape
from pirlite.ir.value import Value


class RowKernel(Protocol):
    """A target's compiled kernel for a `Description`."""

    def launch(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], layout: Layout
    ) -> Launch: ...


MakeRows: TypeAlias = Callable[[Description, int, Any], RowKernel]
"""Makes a `RowKernel` from a description, the number of axes, and the target's compiler."""


class FusedLaunches:
    """Runs ops in one launch or, at sizes that no single loop nest serves, one by one."""

    def __init__(self, members: Members, compile: Any, rows: MakeRows) -> None:
        self.members, self.compile, self.rows = members, compile, rows
        self.kernel = rows(members.describe(), members.rank, compile)

    def launches(self, given: Mapping[Value, Buffer], call: KernelCall) -> Iterator[Launch]:
        members = self.members
        shapes = shapes_in(members, {value: given[value].shape for value, _ in members.uses})
        if any(op.has_a_users_rule for op in members.ops):
            for value, output in zip(members.outputs, call.outputs, strict=True):
                same_shape("an elementwise result and its operands", output.shape, shapes[value])
        fits = False
        if layout := lay_out(members, shapes):
            fits = len(members.ops) == 1 or layout.holds
            inputs = [given[use.value] for use in members.uses]
            yield self.kernel.launch(inputs, call.outputs, layout).only_if(fits)
        yield from only_if(negated(fits), self._apart(given, shapes, call))

    def _apart(
        self, given: Mapping[Value, Buffer], shapes: Mapping[Value, Sizes], call: KernelCall
    ) -> Iterator[Launch]:
        members = self.members
        assert len(members.ops) > 1, "a walk can follow any single op"
        buffers = {**given, **dict(zip(members.outputs, call.outputs, strict=True))}
        for op, alone in zip(members.ops, self._one_by_one, strict=True):
            if op.result not in buffers:
                buffers[op.result] = call.scratch(shapes[op.result], op.result.dtype)
            out = buffers[op.result]
            yield from only_if(out.size > 0, alone.launches(buffers, call._replace(outputs=[out])))

    @functools.cached_property
    def _one_by_one(self) -> Sequence["FusedLaunches"]:
        return [FusedLaunches(Members.of(op), self.compile, self.rows) for op in self.members.ops]


class FusedSchedule(Schedule):
    def __init__(self, op: Op, compile: Any, rows: MakeRows) -> None:
        self.operands, self.together = (
            operands_inside(op),
            FusedLaunches(Members.of(op), compile, rows),
        )

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        return self.together.launches(dict(zip(self.operands, call.inputs, strict=True)), call)
