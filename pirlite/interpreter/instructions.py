"""Turns a lowered program into instructions over numbered slots, each with its kernel built."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.devices.cpu import NUMPY
from pirlite.devices.interface import Tensor, find_accelerator, find_device, place_of
from pirlite.dialects.builtin import Parameter, Regroup, ShadowOutput
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import VIEW, Copy, CopyToDevice, KernelOp, source_name
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.engines.interface import find_engine
from pirlite.interpreter.engine_call import EngineCall
from pirlite.interpreter.stats import Stats
from pirlite.ir.errors import PirliteError, expect, unknown
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import HOST, VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.kernels.launch import Schedule
from pirlite.kernels.registry import Routine, Tally

Slots: TypeAlias = int | tuple[int, ...]
"""A tensor has a slot. A vector has none of its own: it is the slots of its tensors."""


def flatten(nested: Iterable[Any]) -> list[Any]:
    return [item for part in nested for item in (part if isinstance(part, tuple) else [part])]


def map_nested(function: Callable[[Any], Any], nested: Iterable[Any]) -> list[Any]:
    return [tuple(map(function, x)) if isinstance(x, tuple) else function(x) for x in nested]


@attrs.frozen
class Instruction:
    op: Op
    operands: Sequence[Slots]
    results: Sequence[Slots]
    kernel: Routine | Schedule | None
    """None for a view."""
    reads_at: str
    writes_at: str
    stats: Stats
    """What one execution adds to a call's figures."""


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
            instruction = Instruction(op, operands, results, *_implement(op, tally))
            if isinstance(op, Copy) and operands[0] in listing.constants:  # copied once, now
                assert callable(instruction.kernel)
                (copy,) = instruction.kernel([listing.constants[operands[0]]])
                listing.constants[results[0]] = copy
            else:
                listing.instructions.append(instruction)


def _implement(op: KernelOp, tally: Tally) -> tuple[Routine | Schedule | None, str, str, Stats]:
    """The kernel, where it reads and writes, and what it counts as."""
    members = members_of(op)
    places = {tensor.place for value in op.outputs for tensor in tensors_in(value.type)}
    if isinstance(op, EngineOp):
        engine = find_engine(op.engine)
        expect(places <= {engine.place}, f"results on {engine.place}", op.result.type)
        stats = Stats(launches=1, ops_by_place={engine.name: len(members)})
        return EngineCall(engine, op), engine.place, engine.place, stats
    place = str(places.pop())
    if isinstance(op, Copy):
        device = find_accelerator(op.key.backend)
        route = (HOST, device.name) if isinstance(op, CopyToDevice) else (device.name, HOST)
        expect(place == route[1], f"a result on {route[1]}", op.result.type)

        def copy(operands: Sequence[Any]) -> list[Tensor]:
            (x,) = operands
            expect(place_of(x) == route[0], f"a tensor on {route[0]}", f"one on {place_of(x)}")
            return [device.to_device(x) if isinstance(op, CopyToDevice) else device.to_host(x)]

        return copy, *route, Stats(copies=1)
    if op.key.backend == VIEW:
        expect(op.views([value.type for value in op.inputs]), "an op that only views", "work")
        return None, place, place, Stats()
    backends = {b.name: b for b in find_device(place).backends(op.key.backend != NUMPY.name)}
    if op.key.backend not in backends:
        raise unknown(f"backend of {place}", op.key.backend, backends)
    kernel = backends[op.key.backend].find(op)
    if kernel is None:
        raise PirliteError(
            f"backend {op.key.backend} has no kernel for it; if its weights have changed, "
            "lower the program with the new ones"
        )
    built = kernel.build(op, tally)
    stats = Stats(launches=int(not isinstance(built, Schedule)), ops_by_place={place: len(members)})
    if op.key.backend == NUMPY.name:
        stats.fallback_ops = list(dict.fromkeys(map(source_name, members)))
    return built, place, place, stats
