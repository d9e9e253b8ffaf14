"""Planning: applies the shape rules to real sizes, and decides what each instruction becomes."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pirlite.codegen.launch import Buffer, KernelCall, Schedule
from pirlite.devices.backends import NUMPY
from pirlite.devices.tensor import Tensor
from pirlite.dialects.kernel import Feeding, KernelOp, backend_of
from pirlite.interpreter.binding import copier
from pirlite.interpreter.checks import as_declared, misplaced, run_checked
from pirlite.interpreter.instructions import Instruction, InstructionList
from pirlite.interpreter.segments import assemble_plan
from pirlite.interpreter.stages import Stage
from pirlite.interpreter.stats import Stats
from pirlite.interpreter.steps import NativeWork, Plan, Ref, RoutineStep
from pirlite.ir.fields import Role
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import HOST, TensorType, Type, VectorType, expect_sane_size
from pirlite.runtime.dtypes import DType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.timeline import Timeline

_MOST_RECENT = 64


class PlanningError(PirliteError):
    """The sizes that go into a stage do not suit one of its ops."""


def plan_stage(
    listing: InstructionList,
    stage: Stage,
    inputs: Mapping[int, Tensor],
    threads: int,
    timeline: Timeline | None,
) -> Plan:
    planner = _Planner(listing, stage, inputs, threads)
    for instruction in stage.instructions:
        try:
            planner.add(instruction)
        except PirliteError as error:
            raise PlanningError(instruction.op.error(error)) from None
    outputs = [planner.refs[slot] for slot in stage.writes]
    return assemble_plan(planner.work, planner.known, outputs, planner.stats, threads, timeline)


def _inferred(instruction: Instruction, op: Op, types: list[Type], given: list[Ref]) -> list[Type]:
    kernel = instruction.binding.kernel
    shapes = None
    if isinstance(kernel, Schedule):
        with contextlib.suppress(PirliteError):  # the rule itself says which member failed
            shapes = kernel.result_shapes(tuple(x.type.sizes for x in given))
    if shapes:
        results = [TensorType(shape, x.dtype) for shape, x in zip(shapes, op.outputs, strict=True)]
        for result in results:
            expect_sane_size(result)
        return list(results)
    return op.infer_results(types)


class _Planner:
    def __init__(
        self, listing: InstructionList, stage: Stage, inputs: Mapping[int, Tensor], threads: int
    ) -> None:
        self.stage, self.threads = stage, threads
        self.known = {slot: listing.constants[slot] for slot in stage.constants}
        self.known.update((slot, np.array(inputs[slot])) for slot in stage.shape_operands)
        self.refs = stage.constants | {slot: Ref.to(slot, x) for slot, x in inputs.items()}
        self.work: list[RoutineStep | NativeWork] = []
        self.stats = Stats()
        self._spare_storages = listing.spare_storages

    def add(self, instruction: Instruction) -> None:
        """Caches launches by operand shapes: different input sizes often match after strides."""
        if not isinstance(instruction.binding.kernel, Schedule) or instruction.op.late_arguments:
            self.plan_instruction(instruction)
            return
        given, count = map(self.refs.__getitem__, instruction.reads), len(self.work)
        key = tuple((x.storage, x.type.shape) for x in given)
        if work := instruction.recent_work.get(key):
            self.append_work(work, instruction)
            self.refs.update(zip(instruction.writes, work.results, strict=True))
            return
        self.plan_instruction(instruction)
        if len(self.work) > count:  # a view adds none
            instruction.remember(key, self.work[-1], _MOST_RECENT)

    def append_work(self, work: NativeWork, instruction: Instruction) -> None:
        self.work.append(work)
        self.stats.add(instruction.binding.stats)
        self.stats.launches += len(work.launches)

    def plan_instruction(self, instruction: Instruction) -> None:
        binding, slots = instruction.binding, instruction.writes
        op, operands = self.with_late_arguments(instruction)
        given = flatten(operands)
        if isinstance(op, Feeding):
            for ref, slot in zip(given, slots, strict=True):
                self.refs[slot] = self.place_feed(
                    op, ref, Ref(slot, ref.type.at(binding.writes_at))
                )
            return
        for ref in () if op.READS_ONLY_SHAPES else given:
            if ref.type.place != binding.reads_at:
                raise misplaced(binding.reads_at, ref.type.place)
        types = [
            VectorType(each.type for each in x) if isinstance(x, tuple) else x.type
            for x in operands
        ]
        inferred = as_declared(_inferred(instruction, op, types, given), instruction.op)
        for type in inferred:
            expect(None not in type.shape, "known sizes, or SIZES_DEPEND_ON_DATA = True", type)
        results = [Ref(s, t.at(binding.writes_at)) for s, t in zip(slots, inferred, strict=True)]

        if slots and slots[0] in self.stage.planned:
            values = run_checked(instruction.op, op.evaluate, self.values(op, operands), inferred)
            self.known.update(zip(slots, values, strict=True))
        elif binding.kernel is None or op.views(types):
            results = [Ref(given[0].storage, results[0].type)]
        elif isinstance(binding.kernel, Schedule):
            self.append_work(self.launch(op, binding.kernel, given, results), instruction)
        else:
            # Of the routines, only the reference kernel takes late arguments.
            routine = binding.kernel if op is instruction.op else op.evaluate
            shortcut = (
                op.kernel_for(types) if self.suits_a_shortcut(op, operands, results) else None
            )
            self.work.append(RoutineStep(instruction.op, routine, operands, results, shortcut))
            self.stats.add(binding.stats)
        self.refs.update(zip(slots, results, strict=True))

    def place_feed(self, op: Op, given: Ref, wanted: Ref) -> Ref:
        """Shared if it is there already, and only allocated if it is empty."""
        if given.type == wanted.type:
            return given
        self.work.append(RoutineStep(op, copier(wanted.type.place or HOST), [given], [wanted]))
        places = {given.type.place, wanted.type.place} - {HOST}
        self.stats.copies += 0 if 0 in given.type.shape else len(places)
        return wanted

    def suits_a_shortcut(self, op: Op, operands: list[Any], results: list[Ref]) -> bool:
        fields = [field for field in op.FIELDS.values() if field.is_operand]
        is_plain = len(operands) == len(fields) and all(x.role is Role.OPERAND for x in fields)
        is_as_stored = all(isinstance(x, Ref) and x == self.refs.get(x.storage) for x in operands)
        is_numpy = isinstance(op, KernelOp) and backend_of(op) == NUMPY.name
        is_pure = op.is_built_in and not op.HAS_EFFECT
        # NumPy gives a scalar, not an array, for a result without axes.
        is_one_array = len(results) == 1 and results[0].type.rank > 0
        return is_plain and is_as_stored and is_numpy and is_pure and is_one_array

    def with_late_arguments(self, instruction: Instruction) -> tuple[Op, list[Any]]:
        """The op with its late arguments as constants, and the operands that remain."""
        op = instruction.op
        operands = map_nested(self.refs.__getitem__, instruction.operands)
        if not op.late_arguments:
            return op, operands
        operands, late = op.split_late(operands)
        return op.with_late_values([np.asarray(ref.read(self.known)) for ref in late]), operands

    def values(self, op: Op, operands: list[Any]) -> list[Any]:
        if op.READS_ONLY_SHAPES:
            return [np.broadcast_to(0, ref.type.sizes) for ref in operands]
        return map_nested(lambda ref: ref.read(self.known), operands)

    def launch(
        self, op: Op, schedule: Schedule, operands: list[Ref], results: list[Ref]
    ) -> NativeWork:
        written, place = {x.storage: x.type for x in results}, results[0].type.place or HOST

        def scratch(shape: tuple[int, ...], dtype: DType) -> Buffer:
            buffer = Buffer(next(self._spare_storages), shape)
            written[buffer.storage] = TensorType(shape, dtype, place)
            return buffer

        inputs = [Buffer(x.storage, x.type.sizes) for x in operands]
        outputs = [Buffer(x.storage, x.type.sizes) for x in results]
        is_empty = all(0 in output.shape for output in outputs)
        call = KernelCall(inputs, outputs, scratch, self.threads, op)
        launches = [] if is_empty else list(schedule.launches(call))
        used = [x.storage for launch in launches for x in launch.arguments if type(x) is Buffer]
        return NativeWork(op, operands, results, place, launches, written, [*written, *used])
