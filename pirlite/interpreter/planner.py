"""Planning: applies the shape rules to real sizes, and decides what each instruction becomes."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from pirlite.devices.interface import Tensor, place_of
from pirlite.interpreter.instructions import Instruction, Listing, flatten, map_nested
from pirlite.interpreter.layout import Launches, lay_out
from pirlite.interpreter.stages import Stage
from pirlite.interpreter.stats import Stats
from pirlite.interpreter.steps import Plan, Ref, RoutineStep
from pirlite.ir.errors import PirliteError, mismatch
from pirlite.ir.op import Op
from pirlite.ir.types import HOST, TensorType, VectorType, tensors_in
from pirlite.kernels.launch import Buffer, Call, Schedule


def plan_stage(
    listing: Listing, stage: Stage, inputs: Mapping[int, Tensor], threads: int, is_last: bool
) -> Plan:
    planner = _Planner(listing, stage, inputs)
    for instruction in stage.instructions:
        try:
            planner.add(instruction)
        except PirliteError as error:
            # An error from inside a group names its own op and location already.
            is_located = instruction.op.HAS_BODY and "\n" in str(error)
            raise error if is_located else instruction.op.error(error) from None
    outputs = [planner.refs[slot] for slot in stage.outputs]
    return lay_out(planner.work, planner.known, outputs, planner.stats, threads, is_last)


class _Planner:
    def __init__(self, listing: Listing, stage: Stage, inputs: Mapping[int, Tensor]) -> None:
        self.stage = stage
        self.known: dict[int, Tensor] = dict(listing.constants)
        self.known.update((slot, np.array(inputs[slot])) for slot in stage.deciding)
        self.refs = {
            slot: Ref(slot, TensorType(tensor.shape, tensor.dtype, place_of(tensor)))
            for slot, tensor in {**self.known, **inputs}.items()
        }
        self.work: list[RoutineStep | Launches] = []
        self.stats = Stats()
        self._spare_storages = itertools.count(listing.slot_count)

    def add(self, instruction: Instruction) -> None:
        op, operands = self.bind_late_arguments(instruction)
        given = flatten(operands)
        for ref in () if op.READS_ONLY_SHAPES else given:
            if ref.type.place != instruction.reads_at:
                found = f"one on {ref.type.place}; a copy is missing"
                raise mismatch(f"operands on {instruction.reads_at}", found)
        types = [
            VectorType(x) if isinstance(x, tuple) else x
            for x in map_nested(lambda ref: ref.type, operands)
        ]
        inferred = [tensor for type in op.infer_results(types) for tensor in tensors_in(type)]
        slots = flatten(instruction.results)
        results = [
            Ref(s, t.at(instruction.writes_at)) for s, t in zip(slots, inferred, strict=True)
        ]

        if slots and slots[0] in self.stage.planned:
            self.known.update(zip(slots, op.evaluate(self.values(op, operands)), strict=True))
        elif instruction.kernel is None or op.views(types):
            results = [Ref(given[0].storage, results[0].type)]
        elif isinstance(instruction.kernel, Schedule):
            self.launch(instruction.kernel, given, results[0])
            self.stats.add(instruction.stats)
        else:
            self.work.append(RoutineStep(instruction.op, instruction.kernel, operands, slots))
            self.stats.add(instruction.stats)
        self.refs.update(zip(slots, results, strict=True))

    def bind_late_arguments(self, instruction: Instruction) -> tuple[Op, list[Any]]:
        """The op with its late arguments as constants, and the operands that remain."""
        op, operands = instruction.op, map_nested(self.refs.__getitem__, instruction.operands)
        if not (names := op.late_arguments):
            return op, operands
        lists = (np.asarray(ref.read(self.known)).tolist() for ref in operands[-len(names) :])
        return op.detached(**dict(zip(names, map(tuple, lists), strict=True))), operands[
            : -len(names)
        ]

    def values(self, op: Op, operands: list[Any]) -> list[Any]:
        if op.READS_ONLY_SHAPES:
            return [np.broadcast_to(0, ref.type.sizes) for ref in operands]
        return map_nested(lambda ref: ref.read(self.known), operands)

    def launch(self, schedule: Schedule, operands: list[Ref], result: Ref) -> None:
        written = {result.storage: result.type}

        def scratch(shape: tuple[int, ...]) -> Buffer:
            buffer = Buffer(next(self._spare_storages), shape)
            written[buffer.storage] = TensorType(shape, np.dtype("float32"), HOST)
            return buffer

        *inputs, output = (Buffer(ref.storage, ref.type.sizes) for ref in [*operands, result])
        launches = list(schedule.launches(Call(inputs, output, scratch))) if output.size else []
        self.stats.launches += len(launches)
        self.work.append(Launches(launches, written))
