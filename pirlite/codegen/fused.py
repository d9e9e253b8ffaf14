"""For any target: elementwise ops, views and row reductions, alone or in a group."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.layout import Layout, Sizes, lay_out, shapes_in
from pirlite.codegen.formulas.members import Members
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule
from pirlite.dialects.pd_op.fusion import operands_inside
from pirlite.ir.op import Op
from pirlite.ir.value import Value


class RowKernel(Protocol):
    def launch(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], layout: Layout
    ) -> Launch: ...


MakeRows: TypeAlias = Callable[[Description, int, Any], RowKernel]
"""Takes a description, the number of axes, and the target's compiler."""


class FusedLaunches:
    """Runs ops in one launch or, at sizes that no single walk serves, one by one."""

    def __init__(self, members: Members, compile: Any, rows: MakeRows) -> None:
        self.members, self.compile, self.rows = members, compile, rows
        self.kernel = rows(members.describe(), members.rank, compile)
        self.operands = list(dict.fromkeys(use.value for use in members.uses))
        self.at_sizes = functools.lru_cache(1)(self._at_sizes)

    def _at_sizes(self, inputs: tuple[Sizes, ...]) -> tuple[dict[Value, Sizes], Layout | None]:
        shapes = shapes_in(self.members, dict(zip(self.operands, inputs, strict=True)))
        return shapes, lay_out(self.members, shapes)

    def launches(self, given: Mapping[Value, Buffer], call: KernelCall) -> Iterator[Launch]:
        members = self.members
        shapes, layout = self.at_sizes(tuple(given[value].shape for value in self.operands))
        if layout:
            yield self.kernel.launch(
                [given[use.value] for use in members.uses], call.outputs, layout
            )
            return
        assert len(members.ops) > 1, "a walk can follow any single op"
        buffers = {**given, **dict(zip(members.outputs, call.outputs, strict=True))}
        for op, alone in zip(members.ops, self._one_by_one, strict=True):
            if op.result not in buffers:
                buffers[op.result] = call.scratch(shapes[op.result], op.result.dtype)
            if buffers[op.result].size:
                operands = {value: buffers[value] for value in op.inputs}
                yield from alone.launches(
                    operands, KernelCall([], [buffers[op.result]], call.scratch)
                )

    @functools.cached_property
    def _one_by_one(self) -> Sequence["FusedLaunches"]:
        return [FusedLaunches(Members.of(op), self.compile, self.rows) for op in self.members.ops]


class FusedSchedule(Schedule):
    def __init__(self, op: Op, compile: Any, rows: MakeRows) -> None:
        self.operands, self.together = (
            operands_inside(op),
            FusedLaunches(Members.of(op), compile, rows),
        )

    def result_shapes(self, inputs: tuple[Sizes, ...]) -> list[Sizes]:
        given, together = dict(zip(self.operands, inputs, strict=True)), self.together
        shapes, _ = together.at_sizes(tuple(map(given.__getitem__, together.operands)))
        return [shapes[value] for value in together.members.outputs]

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        return self.together.launches(dict(zip(self.operands, call.inputs, strict=True)), call)
