"""Cuts the instructions into stages, whose shapes all follow from what goes into them.

Most programs are one stage. A new one starts where a size depends on data: after an engine that
does not declare its output sizes, and before an op whose late argument has just been computed.
"""

from collections.abc import Collection, Sequence

import attrs

from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import Copy
from pirlite.interpreter.instructions import Instruction, Listing
from pirlite.ir.nested import flatten
from pirlite.ir.types import HOST, tensors_in


@attrs.define(eq=False)
class Stage:
    instructions: list[Instruction] = attrs.Factory(list)
    inputs: list[int] = attrs.Factory(list)
    outputs: list[int] = attrs.Factory(list)
    deciding: set[int] = attrs.Factory(set)
    """The inputs whose values, and not only shapes, the plan depends on."""
    planned: set[int] = attrs.Factory(set)
    """The slots that shape arithmetic fills while planning."""


def cut_into_stages(listing: Listing, results: Sequence[int]) -> list[Stage]:
    stages = [Stage()]
    computed: set[int] = set()  # by the current stage, at run time
    for instruction in listing.instructions:
        late = flatten(instruction.op.split_late(instruction.operands)[1])
        if computed.intersection(late):
            stages.append(Stage())
            computed = set()
        stage = stages[-1]
        stage.instructions.append(instruction)
        stage.deciding |= set(late) - stage.planned - listing.constants.keys()
        if _is_shape_arithmetic(instruction, stage.planned, listing.constants):
            stage.planned.update(flatten(instruction.results))
        else:
            computed.update(flatten(instruction.results))
        if _has_unknown_sizes(instruction):
            stages.append(Stage())
            computed = set()

    stages[-1].outputs = list(results)
    for stage, earlier in zip(reversed(stages), [*reversed(stages[:-1]), None], strict=True):
        needed = {slot for step in stage.instructions for slot in flatten(step.operands)}
        made = {slot for step in stage.instructions for slot in flatten(step.results)}
        stage.inputs = sorted(needed.union(stage.outputs) - made - listing.constants.keys())
        if earlier:
            earlier.outputs = stage.inputs
    return stages


def _is_shape_arithmetic(
    instruction: Instruction, planned: set[int], constants: Collection[int]
) -> bool:
    op = instruction.op
    if op.READS_ONLY_SHAPES:
        return True
    if op.HAS_BODY or isinstance(op, Copy) or instruction.binding.reads_at != HOST:
        return False
    is_known = all(slot in planned or slot in constants for slot in flatten(instruction.operands))
    return is_known and all(value.dtype.kind == "i" for value in op.outputs)


def _has_unknown_sizes(instruction: Instruction) -> bool:
    op = instruction.op
    return isinstance(op, EngineOp) and any(None in x.shape for x in tensors_in(op.result.type))
