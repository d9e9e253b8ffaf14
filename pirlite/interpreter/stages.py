"""Cuts a block into stages, whose shapes all follow from what goes into them.

Most programs are one stage. Between stages lie the instructions that cannot be planned, since
their sizes or their course depend on data.
"""

from collections.abc import Collection, Mapping, Sequence

import attrs

from pirlite.devices.tensor import Tensor
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import Feeding
from pirlite.interpreter.instructions import BlockCode, Branching, Instruction
from pirlite.interpreter.steps import Ref
from pirlite.ir.nested import flatten


@attrs.define(eq=False)
class Stage:
    instructions: list[Instruction] = attrs.Factory(list)
    planned: set[int] = attrs.Factory(set)
    """The slots that shape arithmetic fills while planning."""
    constants: dict[int, Ref] = attrs.Factory(dict)
    reads: list[int] = attrs.Factory(list)
    shape_operands: list[int] = attrs.Factory(list)
    """Of those, the ones whose values, and not only shapes, the plan depends on."""
    fed: list[int] = attrs.Factory(list)
    """And the inputs that may be at any place."""
    writes: list[int] = attrs.Factory(list)
    """The slots that something later needs."""


Part = Stage | Instruction | Branching


def cut_into_stages(
    code: BlockCode, constants: Mapping[int, Tensor], from_shapes: set[int]
) -> list[Part]:
    """`from_shapes` gathers the slots whose values follow from shapes and constants alone."""
    parts: list[Part] = []
    for item in code.instructions:
        if isinstance(item, Branching) or not _can_be_planned(item, constants, from_shapes):
            parts.append(item)
            continue
        if not (parts and isinstance(stage := parts[-1], Stage)):
            parts.append(stage := Stage())
        stage.instructions.append(item)
        if item.is_shape_arithmetic:
            stage.planned.update(item.writes)
            from_shapes.update(item.writes)

    needed = set(code.results)
    for part in reversed(parts):
        if isinstance(part, Stage):
            _connect(part, needed, constants)
        needed.update(part.reads)
    return parts


def _connect(stage: Stage, needed_later: set[int], constants: Mapping[int, Tensor]) -> None:
    read, made, valued = set[int](), set[int](), set[int]()
    for item in stage.instructions:
        read.update(item.reads)
        made.update(item.writes)
        is_evaluated = stage.planned.intersection(item.writes) and not item.op.READS_ONLY_SHAPES
        valued.update(item.reads if is_evaluated else _late_slots(item))
    stage.constants = {slot: Ref.to(slot, constants[slot]) for slot in read if slot in constants}
    stage.reads = sorted(slot for slot in read - made if slot not in constants)
    stage.shape_operands = sorted(valued.intersection(stage.reads))
    feeding = (item for item in stage.instructions if isinstance(item.op, Feeding))
    stage.fed = sorted({slot for item in feeding for slot in item.reads}.intersection(stage.reads))
    stage.writes = sorted(made & needed_later)


def _late_slots(item: Instruction) -> Sequence[int]:
    return flatten(item.op.split_late(item.operands)[1])


def _can_be_planned(item: Instruction, constants: Collection[int], from_shapes: set[int]) -> bool:
    op = item.op
    if isinstance(op, EngineOp):
        return False
    is_bound = all(slot in from_shapes or slot in constants for slot in _late_slots(item))
    return is_bound and not op.SIZES_DEPEND_ON_DATA
