"""Runs an instruction whose sizes depend on data. Its shape rule is applied as it runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pirlite.devices.tensor import place_of
from pirlite.interpreter.checks import as_declared, misplaced, run_checked, type_of
from pirlite.interpreter.instructions import Instruction
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import Type
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError

_MOST_RECENT = 1024
"""A loop meets the same counters on every call."""


def run_unplanned(instruction: Instruction, values: Mapping[int, Any]) -> list[Any]:
    op, kernel = instruction.op, instruction.binding.kernel
    operands, late = op.split_late(map_nested(values.__getitem__, instruction.operands))
    try:
        for tensor in () if op.READS_ONLY_SHAPES else flatten(operands):
            if (place := place_of(tensor)) != (wanted := instruction.binding.reads_at):
                raise misplaced(wanted, place)
        bound, types = _bound(
            instruction, list(map(type_of, operands)), list(map(np.asarray, late))
        )
    except PirliteError as error:
        raise op.error(error) from None
    if kernel is None:
        return [operands[0].reshape(types[0].sizes)]
    # Lowering gives an op whose arguments come from data its reference kernel.
    routine = bound.evaluate if late else kernel
    assert callable(routine)
    return run_checked(op, routine, operands, types)


def _bound(
    instruction: Instruction, operands: list[Type], late: list[Array]
) -> tuple[Op, list[Any]]:
    """The op with its late arguments as constants, and the types of its results."""
    op, key = instruction.op, (*operands, *(array.tobytes() for array in late))
    found: tuple[Op, list[Any]] | None = instruction.recent_work.get(key)
    if found is None:
        bound = op.with_late_values(late) if late else op
        found = bound, as_declared(bound.infer_results(operands), op)
        instruction.remember(key, found, _MOST_RECENT)
    return found
