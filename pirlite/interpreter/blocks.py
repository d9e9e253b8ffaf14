"""Runs a block: its stages by their plans, and what lies between them one instruction at a time."""

import functools
import operator
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.devices.tensor import Tensor, place_of
from pirlite.dialects.pd_op.control_flow import If
from pirlite.dialects.pd_op.tensor_arrays import Elements
from pirlite.interpreter.checks import type_of
from pirlite.interpreter.engine_call import EngineCall
from pirlite.interpreter.instructions import BlockCode, Branching, Instruction, InstructionList
from pirlite.interpreter.planner import plan_stage
from pirlite.interpreter.stages import Part, Stage, cut_into_stages
from pirlite.interpreter.stats import CallStats
from pirlite.interpreter.steps import Plan
from pirlite.interpreter.timing import Execution
from pirlite.interpreter.unplanned import run_unplanned
from pirlite.ir.types import TensorType
from pirlite.runtime.arena import Arena
from pirlite.runtime.timeline import Span, Timeline, current_timeline, span

_MOST_PLANS = 128
_SHAPE = operator.attrgetter("shape")


class CallFrame(dict[int, Any]):
    """One call of a program: its live values, by slot."""

    def __init__(self, constants: Mapping[int, Tensor], arena: Arena) -> None:
        self.constants, self.arena = constants, arena
        self.stats = CallStats()
        self.fresh: set[int] = set()
        """The slots whose memory is new, and no other slot's."""

    def __missing__(self, slot: int) -> Tensor:
        return self.constants[slot]


@attrs.frozen
class BlockContext:
    """What the blocks of a program share."""

    listing: InstructionList
    threads: int
    from_shapes: set[int] = attrs.Factory(set)
    timeline: Timeline | None = attrs.Factory(current_timeline)


class BlockRunner:
    def __init__(self, code: BlockCode, context: BlockContext) -> None:
        self.arguments, self.results = code.arguments, code.results
        parts = cut_into_stages(code, context.listing.constants, context.from_shapes)
        last_use = dict.fromkeys(code.arguments, 0)  # only this block's own slots are released
        for index, part in enumerate(parts):
            last_use |= dict.fromkeys([*(last_use.keys() & part.reads), *part.writes], index)
        last_use |= dict.fromkeys(last_use.keys() & code.results, len(parts))
        released: list[list[int]] = [[] for _ in range(len(parts) + 1)]
        for slot, index in last_use.items():
            released[index].append(slot)
        self.released_last = released.pop()
        self.steps = list(zip([_runner(part, context) for part in parts], released, strict=True))
        self.only_stage: _StageRunner | None = None
        """Goes from the arguments straight to the results, if one stage does."""
        if (
            len(parts) == 1
            and isinstance(parts[0], Stage)
            and set(parts[0].writes) == set(code.results)
        ):
            self.only_stage = _StageRunner(attrs.evolve(parts[0], writes=code.results), context)

    def __call__(self, call: CallFrame, arguments: Sequence[Any]) -> list[Any]:
        call.update(zip(self.arguments, arguments, strict=True))
        for run, released in self.steps:
            run(call)
            for slot in released:
                del call[slot]
        results = [call[slot] for slot in self.results]
        for slot in self.released_last:
            del call[slot]
        return results


def _runner(part: Part, context: BlockContext) -> Callable[[CallFrame], None]:
    if isinstance(part, Stage):
        return _StageRunner(part, context)
    if isinstance(part, Branching):
        return _BranchingRunner(part, context)
    is_engine = isinstance(part.binding.kernel, EngineCall)
    run = _engine_runner(part) if is_engine else functools.partial(_run_instruction, part)
    if (timeline := context.timeline) is not None:
        return lambda call: _time_instruction(part, run, call, timeline)
    return run


def _engine_runner(instruction: Instruction) -> Callable[[CallFrame], None]:
    engine: Any = instruction.binding.kernel
    reads, writes, stats = instruction.reads, instruction.writes, instruction.binding.stats

    def run(call: CallFrame) -> None:
        call.update(zip(writes, engine([call[slot] for slot in reads]), strict=True))
        call.fresh.update(writes)
        call.stats.count(stats)

    return run


def _run_instruction(instruction: Instruction, call: CallFrame) -> None:
    call.update(zip(instruction.writes, run_unplanned(instruction, call), strict=True))
    call.stats.count(instruction.binding.stats)


def _time_instruction(
    instruction: Instruction, run: Callable[[CallFrame], None], call: CallFrame, timeline: Timeline
) -> None:
    def tensors(slots: list[int]) -> list[TensorType]:
        return [x for slot in slots if isinstance(x := type_of(call[slot]), TensorType)]

    start = time.perf_counter()
    run(call)
    end = time.perf_counter()
    execution = Execution(instruction.op, tensors(instruction.reads), tensors(instruction.writes))
    timeline.append(Span("launch", execution, start, end))


class _StageRunner:
    def __init__(self, stage: Stage, context: BlockContext) -> None:
        self.stage, self.context = stage, context
        self.plans: dict[Hashable, Plan] = {}

    def __call__(self, call: CallFrame) -> None:
        stage = self.stage
        frame = {slot: call[slot] for slot in stage.reads}
        plan = self.plan_for(frame)
        call.update(zip(stage.writes, plan.run(frame, call.arena), strict=True))
        call.fresh.update(map(stage.writes.__getitem__, plan.fresh))
        call.stats.count(plan.stats)

    def plan_for(self, frame: Mapping[int, Tensor]) -> Plan:
        key: tuple[Hashable, ...] = tuple(map(_SHAPE, frame.values()))
        for slot in self.stage.shape_operands:
            key += (np.asarray(frame[slot]).tobytes(),)
        for slot in self.stage.fed:
            key += (place_of(frame[slot]),)
        return self.plans.get(key) or self._plan(key, frame)

    def _plan(self, key: Hashable, frame: Mapping[int, Tensor]) -> Plan:
        # No lock: two threads may make the same plan, and either will do.
        context = self.context
        with span("plan", "plan"):
            plan = plan_stage(context.listing, self.stage, frame, context.threads, context.timeline)
        self.plans[key] = plan
        for oldest in list(self.plans)[:-_MOST_PLANS]:
            self.plans.pop(oldest, None)
        return plan


class _BranchingRunner:
    def __init__(self, branching: Branching, context: BlockContext) -> None:
        self.op, self.operands, self.writes = branching.op, branching.operands, branching.writes
        self.is_loop = not isinstance(branching.op, If)
        self.blocks = [BlockRunner(code, context) for code in branching.blocks]

    def __call__(self, call: CallFrame) -> None:
        condition, *values = map(_passed_on, (call[slot] for slot in self.operands))
        if self.is_loop:
            while self._holds(condition):
                condition, *following = self.blocks[0](call, values)
                pairs = zip(values, following, strict=True)
                values = [old if new is old else _passed_on(new) for old, new in pairs]
        else:
            values = list(
                map(_passed_on, self.blocks[0 if self._holds(condition) else 1](call, ()))
            )
        call.update(zip(self.writes, values, strict=True))

    def _holds(self, condition: Any) -> bool:
        if condition.size != 1:
            raise self.op.error(
                f"expected a single bool as the condition, found {type_of(condition)}"
            )
        return bool(condition)


def _passed_on(value: Any) -> Any:
    """As in Paddle, an array that goes into or out of a block is a copy."""
    return value.copy() if isinstance(value, Elements) else value
