"""The second half of planning: native segments, where buffers live, and when they are released."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from pirlite.analysis.lifetimes import lifetimes_of, place_buffers
from pirlite.codegen.launch import ARENA_BASE, FIRST_ARRAY_BASE, Buffer
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import Tensor
from pirlite.interpreter.device_steps import DeviceStep, device_step
from pirlite.interpreter.stats import Stats
from pirlite.interpreter.steps import (
    NativeStep,
    NativeWork,
    NumpyStep,
    Plan,
    Ref,
    RoutineStep,
)
from pirlite.interpreter.timing import Execution, Runner, timed, timed_in_two
from pirlite.ir.nested import flatten
from pirlite.ir.types import HOST
from pirlite.runtime.dtypes import Array
from pirlite.runtime.timeline import Timeline

_Step: TypeAlias = RoutineStep | NativeStep | DeviceStep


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
    on_host = (
        (at, x) for at, x in enumerate(work) if isinstance(x, NativeWork) and x.place == HOST
    )
    offsets, arena_size = place_buffers(lifetimes_of(on_host, seen_by_python))

    segments = _segments(work, each_alone=timeline is not None)
    made_in: dict[int, int] = {}
    needed_elsewhere = set(seen_by_python)
    for number, segment in enumerate(segments) if len(segments) > 1 else ():
        for item in segment if isinstance(segment, list) else ():
            made_in |= dict.fromkeys(item.written, number)
            needed_elsewhere.update(x for x in item.storages if made_in.get(x) != number)

    steps: list[_Step] = []
    for segment in segments:
        if isinstance(segment, RoutineStep):
            steps.append(segment)
        elif accelerator := find_accelerator(segment[0].place):
            steps.append(device_step(accelerator, segment, known, needed_elsewhere))
        else:
            steps.append(_native_step(segment, known, offsets, threads))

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


def _segments(
    work: Sequence[RoutineStep | NativeWork], *, each_alone: bool
) -> list[RoutineStep | list[NativeWork]]:
    """Launches that follow each other at one place go together."""
    segments: list[RoutineStep | list[NativeWork]] = []
    for item in work:
        last = segments[-1] if segments and not each_alone else None
        if isinstance(item, RoutineStep):
            segments.append(item)
        elif isinstance(last, list) and last[0].place == item.place:
            last.append(item)
        else:
            segments.append([item])
    return segments


def _timed(step: _Step, item: RoutineStep | NativeWork, timeline: Timeline) -> Runner:
    execution = Execution.of(item.op, item.operands, item.results)
    if isinstance(step, RoutineStep):
        return timed(_runner(step), execution, timeline)
    return timed_in_two(step, execution, timeline)


def _runner(step: _Step) -> Runner:
    if isinstance(step, RoutineStep) and step.shortcut:
        return NumpyStep(step, step.shortcut).run
    return step.run


def _native_step(
    segment: Sequence[NativeWork],
    known: Mapping[int, Tensor],
    offsets: Mapping[int, int],
    threads: int,
) -> NativeStep:
    from pirlite.codegen.llvm.launch_table import LaunchTable  # loads LLVM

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


def _releases(steps: Sequence[_Step], kept: set[int]) -> list[list[int]]:
    last_use: dict[int, int] = {}
    for index, step in enumerate(steps):
        if not isinstance(step, RoutineStep):
            used = [*step.reads, *step.writes]
        else:
            used = [ref.storage for ref in flatten([*step.operands, *step.results])]
        last_use.update(dict.fromkeys(used, index))
    released = defaultdict(list)
    for storage, index in last_use.items():
        if storage not in kept:
            released[index].append(storage)
    return [released[index] for index in range(len(steps))]
