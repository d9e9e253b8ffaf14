"""Serves a host function's calls into Python: NumPy kernels, shape rules and error messages."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.codegen.registry import CompileCounter
from pirlite.devices.registry import find_accelerator
from pirlite.dialects.kernel import KernelOp, backend_of
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.interpreter.binding import LLVM, bind, on_numpy
from pirlite.interpreter.checks import condition_error, rule_error
from pirlite.interpreter.device_steps import DeviceStep
from pirlite.interpreter.instructions import DeviceRun, Instruction
from pirlite.interpreter.steps import OpStep, Step, apply_rule, step_for
from pirlite.interpreter.timing import Execution, timed
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import tensors_in
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.executable import PythonStep
from pirlite.runtime.stats import CallStats
from pirlite.runtime.timeline import Span, current_timeline


def step_of(item: Instruction | DeviceRun, *, counts_shape_arithmetic: bool = False) -> Step:
    """Returns the Python step that runs an instruction, timed if a timeline is recording."""
    step: Step
    if isinstance(item, DeviceRun):
        accelerator = find_accelerator(item.place)
        assert accelerator
        step = DeviceStep(item, accelerator)
    elif item.is_shape_arithmetic and not counts_shape_arithmetic:
        return OpStep(item.op, item.binding.uncounted()).run
    else:
        step = step_for(
            item.op, on_numpy(item.op) if item.is_generated_for_the_cpu else item.binding
        )
    timeline = current_timeline()
    return step if timeline is None or item.is_view else timed(item.op, step, timeline)


class PythonSteps:
    """The callback that answers a host function's `PythonStep` requests."""

    def __init__(self, kernels: Program, steps: dict[int, Step] | None = None) -> None:
        """`steps` is by op position. A step that is missing is built when it first runs."""
        self._ops, self._steps = kernels.walk(), steps or {}
        self._timeline, self._times = current_timeline(), dict[str, float]()

    def __call__(self, request: PythonStep, operands: list[Any], stats: CallStats) -> Sequence[Any]:
        op = self._ops[request.op]
        match request.kind:
            case "run":
                step = self._steps.get(request.op) or self._steps.setdefault(request.op, _step(op))
                with np.errstate(all="ignore"):  # an overflow or a NaN is a result, not a warning
                    return step(operands, stats)
            case "infer":
                return flatten(apply_rule(op, operands)[2])
            case "start" | "prepared" | "end":
                self._note_time(request.kind, op, operands)
                return ()
        raise _failure(request, op, operands)

    def _note_time(self, moment: str, op: Op, tensors: list[Any]) -> None:
        times = self._times
        times[moment] = time.perf_counter()
        if moment == "end" and self._timeline is not None:
            count = sum(len(tensors_in(value.type)) for value in op.outputs)
            execution = Execution.of(op, tensors[:-count], tensors[-count:])
            self._timeline.append(Span("prepare", execution, times["start"], times["prepared"]))
            self._timeline.append(Span("launch", execution, times["prepared"], times["end"]))


def _failure(request: PythonStep, op: Op, operands: list[Any]) -> PirliteError:
    """Returns the error for a failed check in the host function.

    The op's shape rule or reference kernel runs first, as it should raise the precise reason.
    """
    if isinstance(op, ControlFlow):
        return condition_error(op, *operands)
    if request.kind == "bad data":
        *operands, status = operands
        if status > 1:
            from pirlite.codegen.llvm.own.schedule import fault_numbered  # loads LLVM

            return op.error(f"in its kernel: {fault_numbered(int(status))}")
        OpStep(op, on_numpy(op)).run(operands, CallStats())
    apply_rule(op, operands)
    return rule_error(op, PirliteError("its sizes or arguments are too large for its kernel"))


def _step(op: Op) -> Step:
    assert isinstance(op, KernelOp)
    return step_for(op, on_numpy(op) if backend_of(op) == LLVM else bind(op, CompileCounter(), 1))
