"""Steps that put their time on a timeline. Only a program compiled while recording has them."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pirlite.interpreter.device_steps import DeviceStep
from pirlite.interpreter.steps import Frame, NativeStep, Ref
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.types import TensorType
from pirlite.runtime.arena import Arena
from pirlite.runtime.timeline import Span, Timeline

Runner = Callable[[Frame, Arena], None]


class Execution(NamedTuple):
    """A kernel op at real sizes."""

    op: Op
    operands: Sequence[TensorType]
    results: Sequence[TensorType]

    @staticmethod
    def of(
        op: Op, operands: Sequence[Ref | tuple[Ref, ...]], results: Sequence[Ref]
    ) -> "Execution":
        return Execution(op, [x.type for x in flatten(operands)], [x.type for x in results])


def timed(run: Runner, execution: Execution, timeline: Timeline) -> Runner:
    def run_timed(frame: Frame, arena: Arena) -> None:
        start = time.perf_counter()
        run(frame, arena)
        timeline.append(Span("launch", execution, start, time.perf_counter()))

    return run_timed


def timed_in_two(step: NativeStep | DeviceStep, execution: Execution, timeline: Timeline) -> Runner:
    def run_timed(frame: Frame, arena: Arena) -> None:
        start = time.perf_counter()
        arguments: Any = step.prepare(frame, arena)
        prepared = time.perf_counter()
        step.launch(arguments)
        step.finish()
        end = time.perf_counter()
        timeline.append(Span("prepare", execution, start, prepared))
        timeline.append(Span("launch", execution, prepared, end))

    return run_timed
