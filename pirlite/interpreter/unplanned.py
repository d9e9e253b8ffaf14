"""Runs an instruction whose sizes depend on data. Its shape rule is applied each time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pirlite.devices.tensor import place_of
from pirlite.interpreter.checks import as_declared, run_checked, type_of
from pirlite.interpreter.instructions import Instruction
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.nested import flatten, map_nested


def run_unplanned(instruction: Instruction, values: Mapping[int, Any]) -> list[Any]:
    op, kernel = instruction.op, instruction.binding.kernel
    operands, late = op.split_late(map_nested(values.__getitem__, instruction.operands))
    try:
        for tensor in () if op.READS_ONLY_SHAPES else flatten(operands):
            place, wanted = place_of(tensor), instruction.binding.reads_at
            expect(place == wanted, f"operands on {wanted}", f"one on {place}; a copy is missing")
        bound = op.with_late_values(list(map(np.asarray, late))) if late else op
        types = as_declared(bound.infer_results(list(map(type_of, operands))), op)
    except PirliteError as error:
        raise op.error(error) from None
    if kernel is None:
        return [operands[0].reshape(types[0].sizes)]
    # Lowering gives an op whose arguments come from data its reference kernel.
    routine = bound.evaluate if late else kernel
    assert callable(routine)
    return run_checked(op, routine, operands, types)
