"""Turns a lowered program into instructions over numbered slots, each with its kernel built."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.devices.interface import Tensor
from pirlite.dialects.builtin import Parameter, Regroup, ShadowOutput
from pirlite.dialects.kernel import Copy, KernelOp
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.interpreter.binding import Binding, bind
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import HOST, VectorType
from pirlite.ir.value import Value
from pirlite.kernels.registry import Tally

Slots: TypeAlias = int | tuple[int, ...]
"""A tensor has a slot. A vector has none of its own: it is the slots of its tensors."""


@attrs.frozen
class Instruction:
    op: Op
    operands: Sequence[Slots]
    results: Sequence[Slots]
    binding: Binding


@attrs.define
class Listing:
    instructions: list[Instruction] = attrs.Factory(list)
    constants: dict[int, Tensor] = attrs.Factory(dict)
    inputs: dict[str, int] = attrs.Factory(dict)
    outputs: dict[str, int] = attrs.Factory(dict)
    variables: dict[str, int] = attrs.Factory(dict)
    """Every slot that has a name in the scope."""
    slot_count: int = 0


def list_instructions(program: Program, tally: Tally) -> Listing:
    listing = Listing()
    slots: dict[Value, Slots] = {}
    numbers = itertools.count()
    for op in program.ops:
        operands = [slots[value] for value in op.inputs]
        if isinstance(op, Regroup):
            results = op.regroup(operands)
        else:
            results = [_new_slots(value, numbers) for value in op.outputs]
            try:
                _add(listing, op, operands, results, tally)
            except (PirliteError, MemoryError) as error:
                raise op.error(error) from error.__cause__
        slots.update(zip(op.outputs, results, strict=True))
    listing.slot_count = next(numbers)
    return listing


def _new_slots(value: Value, numbers: "itertools.count[int]") -> Slots:
    if isinstance(value.type, VectorType):
        return tuple(next(numbers) for _ in value.type.elements)
    return next(numbers)


def _add(listing: Listing, op: Op, operands: list[Any], results: list[Any], tally: Tally) -> None:
    match op:
        case Data():
            listing.inputs[op.name_] = listing.variables[op.name_] = results[0]
        case Fetch():
            place = op.x.tensor_type.place
            expect(place == HOST, f"an operand on {HOST}", f"one on {place}; a copy is missing")
            listing.outputs[op.name_] = operands[0]
            listing.variables.setdefault(op.name_, operands[0])
        case ShadowOutput():
            listing.variables[op.output_name] = operands[0]
        case Parameter() | Literal():
            expect(op.result.tensor_type.place == HOST, f"a result on {HOST}", op.result.type)
            listing.constants[results[0]] = np.asarray(op.constant(), order="C")
        case KernelOp():
            binding = bind(op, tally)
            if isinstance(op, Copy) and operands[0] in listing.constants:  # copied once, now
                assert callable(binding.kernel)
                (copy,) = binding.kernel([listing.constants[operands[0]]])
                listing.constants[results[0]] = copy
            else:
                listing.instructions.append(Instruction(op, operands, results, binding))
