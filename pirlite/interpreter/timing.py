"""Puts each op's time on a timeline. Only a program compiled while recording is timed."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pirlite.devices.tensor import DeviceTensor
from pirlite.interpreter.device_steps import DeviceStep
from pirlite.interpreter.steps import Step
from pirlite.ir.op import Op
from pirlite.runtime.stats import CallStats
from pirlite.runtime.tensor_type import TensorType
from pirlite.runtime.timeline import Span, Timeline


class Execution(NamedTuple):
    """One execution of a kernel op, with the concrete types of its operands and results."""

    op: Op
    operands: Sequence[TensorType]
    results: Sequence[TensorType]

    @staticmethod
    def of(op: Op, operands: Iterable[Any], results: Iterable[Any]) -> "Execution":
        sides = (
            [TensorType.of(x) for x in side if hasattr(x, "shape")] for side in (operands, results)
        )
        return Execution(op, *sides)


def timed(op: Op, step: Step, timeline: Timeline) -> Step:
    """Wraps a step so that it waits for its devices and adds its spans to the timeline."""

    def run(operands: Sequence[Any], stats: CallStats) -> Sequence[Any]:
        start = time.perf_counter()
        launch = step.prepare(operands, stats) if isinstance(step, DeviceStep) else None
        prepared = time.perf_counter()
        results = launch() if launch else step(operands, stats)
        for accelerator in {x.accelerator for x in results if isinstance(x, DeviceTensor)}:
            accelerator.synchronize()
        end, execution = time.perf_counter(), Execution.of(op, operands, results)
        if launch:
            timeline.append(Span("prepare", execution, start, prepared))
        timeline.append(Span("launch", execution, prepared, end))
        return results

    return run
