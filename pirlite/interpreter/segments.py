"""The second half of planning: native segments, where buffers live, and when they are released."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pirlite.devices.interface import Tensor
from pirlite.interpreter.memory import Lifetime, place_buffers
from pirlite.interpreter.stats import Stats
from pirlite.interpreter.steps import (
    NativeStep,
    NumpyStep,
    Plan,
    Ref,
    RoutineStep,
)
from pirlite.interpreter.timing import Execution, Runner, timed, timed_in_two
from pirlite.ir.dtypes import Array
from pirlite.ir.nested import flatten
from pirlite.ir.types import TensorType
from pirlite.kernels.launch import ARENA_BASE, FIRST_ARRAY_BASE, Buffer, Launch
from pirlite.monitor.timeline import Timeline


@attrs.frozen
class NativeWork:
    """The launches of one op."""

    execution: Execution
    launches: Sequence[Launch]
    written: Mapping[int, TensorType]
    """Its result and its scratch, by storage."""

    @property
    def storages(self) -> list[int]:
        arguments = (argument for launch in self.launches for argument in launch.arguments)
        return [*self.written, *(x.storage for x in arguments if isinstance(x, Buffer))]


def assemble_plan(
    work: Sequence[RoutineStep | NativeWork],
    known: Mapping[int, Tensor],
    outputs: Sequence[Ref],
    stats: Stats,
    threads: int,
    timeline: Timeline | None,
) -> Plan:
    """A buffer that only native kernels touch goes in the arena. Every other one is an array.

    With a timeline, each op is a step of its own, so that it can be timed.
    """
    routines = [item for item in work if isinstance(item, RoutineStep)]
    exported = {ref.storage for ref in outputs}
    seen_by_python = exported | {ref.storage for x in routines for ref in flatten(x.operands)}
    offsets, arena_size = place_buffers(_arena_lifetimes(work, seen_by_python))

    steps: list[RoutineStep | NativeStep] = []
    for is_native, items in itertools.groupby(work, lambda item: isinstance(item, NativeWork)):
        if is_native:
            run = [item for item in items if isinstance(item, NativeWork)]
            segments = [run] if timeline is None else [[item] for item in run]
            steps += [_native_step(segment, known, offsets, threads) for segment in segments]
        else:
            steps += [item for item in items if isinstance(item, RoutineStep)]

    # What a native kernel wrote is new on each call, so the caller can have it without a copy.
    new = {storage for step in steps if isinstance(step, NativeStep) for storage in step.writes}
    fresh = {ref.storage: index for index, ref in enumerate(outputs) if ref.storage in new}
    runners = list(map(_runner, steps))
    if timeline is not None:
        runners = [_timed(step, item, timeline) for step, item in zip(steps, work, strict=True)]
    return Plan(
        list(zip(runners, _releases(steps, exported), strict=True)),
        {storage: known[storage] for storage in seen_by_python if storage in known},
        outputs,
        list(fresh.values()),
        arena_size,
        stats,
        uses_numpy=any(routine.shortcut for routine in routines),
    )


def _runner(step: RoutineStep | NativeStep) -> Runner:
    if isinstance(step, RoutineStep) and step.shortcut:
        return NumpyStep(step, step.shortcut).run
    return step.run


def _timed(
    step: RoutineStep | NativeStep, item: RoutineStep | NativeWork, timeline: Timeline
) -> Runner:
    if isinstance(step, RoutineStep):
        return timed(_runner(step), Execution.of(step.op, step.operands, step.results), timeline)
    assert isinstance(item, NativeWork)
    return timed_in_two(step, item.execution, timeline)


def _arena_lifetimes(
    work: Sequence[RoutineStep | NativeWork], seen_by_python: set[int]
) -> dict[int, Lifetime]:
    lifetimes: dict[int, Lifetime] = {}
    for moment, item in enumerate(work):
        if isinstance(item, NativeWork):
            for storage, type in item.written.items():
                if storage not in seen_by_python:
                    size = math.prod(type.sizes) * type.dtype.itemsize
                    lifetimes[storage] = Lifetime(size, moment, moment)
            for storage in lifetimes.keys() & item.storages:
                lifetimes[storage].last = moment
    return lifetimes


def _native_step(
    segment: Sequence[NativeWork],
    known: Mapping[int, Tensor],
    offsets: Mapping[int, int],
    threads: int,
) -> NativeStep:
    from pirlite.devices.cpu_table import LaunchTable  # loads LLVM

    writes = {s: type for item in segment for s, type in item.written.items() if s not in offsets}
    used = dict.fromkeys(storage for item in segment for storage in item.storages)
    reads = [s for s in used if s not in offsets and s not in writes and s not in known]
    bases = {storage: base for base, storage in enumerate([*reads, *writes], FIRST_ARRAY_BASE)}

    def locate(buffer: Buffer) -> tuple[int, int] | Array:
        if buffer.storage in known:
            return np.asarray(known[buffer.storage], order="C")
        if buffer.storage in offsets:
            return ARENA_BASE, offsets[buffer.storage]
        return bases[buffer.storage], 0

    launches = [launch for item in segment for launch in item.launches]
    return NativeStep(LaunchTable(launches, locate, threads), reads, writes)


def _releases(steps: Sequence[RoutineStep | NativeStep], kept: set[int]) -> list[list[int]]:
    last_use: dict[int, int] = {}
    for index, step in enumerate(steps):
        if isinstance(step, NativeStep):
            used = [*step.reads, *step.writes]
        else:
            used = [ref.storage for ref in flatten([*step.operands, *step.results])]
        last_use.update(dict.fromkeys(used, index))
    released = defaultdict(list)
    for storage, index in last_use.items():
        if storage not in kept:
            released[index].append(storage)
    return [released[index] for index in range(len(steps))]
