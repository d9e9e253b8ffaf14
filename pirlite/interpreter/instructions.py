"""Turns a lowered program into instructions over numbered slots, each with its kernel built."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from xdsl.ir import Block

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.codegen.registry import CompileCounter
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import DeviceTensor, Tensor
from pirlite.dialects.builtin import Parameter, Regroup, SetParameter, ShadowOutput
from pirlite.dialects.cf import Yield
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import Copy, KernelOp
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.interpreter.binding import Binding, bind
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import HOST, VectorType
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.progress import progress
from pirlite.runtime.timeline import span

Slots: TypeAlias = int | tuple[int, ...]
"""A tensor has a slot. A vector has none of its own: it is the slots of its tensors."""


@attrs.frozen
class Instruction:
    op: Op
    operands: Sequence[Slots]
    results: Sequence[Slots]
    binding: Binding
    is_shape_arithmetic: bool
    recent_work: dict[Any, Any] = attrs.Factory(dict)
    """What has been worked out for it, by the operands that it was for."""

    def remember(self, key: Hashable, work: Any, most: int) -> None:
        if len(self.recent_work) >= most:
            self.recent_work.clear()
        self.recent_work[key] = work

    @functools.cached_property
    def reads(self) -> list[int]:
        return flatten(self.operands)

    @functools.cached_property
    def writes(self) -> list[int]:
        return flatten(self.results)


@attrs.define
class BlockCode:
    """The instructions of a block."""

    arguments: list[int]
    instructions: "list[Instruction | Branching]" = attrs.Factory(list)
    results: list[int] = attrs.Factory(list)


@attrs.frozen
class Branching:
    """An `if` or a `while`."""

    op: ControlFlow
    operands: Sequence[int]
    writes: Sequence[int]
    blocks: Sequence[BlockCode]
    reads: Sequence[int]
    """Its operands, and the slots from outside that its blocks read."""


class InstructionList:
    """The whole program. Slots are numbered across all its blocks."""

    def __init__(self, program: Program, counter: CompileCounter, threads: int) -> None:
        self.constants: dict[int, Tensor] = {}
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}
        self.variables: dict[str, int] = {}
        """Every slot that has a name in the scope."""
        self.state: dict[str, int] = {}
        """The parameters that the program stores into. They are fed, as inputs are."""
        self.stored: dict[str, int] = {}
        self._counter, self._threads, self._planned = counter, threads, shape_arithmetic(program)
        self._slots: dict[Value, Any] = {}
        self._numbers = itertools.count()
        self.code = self._code_of(program.block)
        self.spare_storages = self._numbers
        """Numbers for scratch buffers."""

    def _code_of(self, block: Block) -> BlockCode:
        code = BlockCode(self._new_slots(list(map(Value, block.args))))
        for op in progress(ops_of(block), "compiling"):
            operands = [self._slots[value] for value in op.inputs]
            if isinstance(op, Regroup):
                self._slots.update(zip(op.outputs, op.regroup(operands), strict=True))
                continue
            try:
                self._add(code, op, operands, self._new_slots(op.outputs))
            except (PirliteError, MemoryError) as error:
                raise op.error(error) from error.__cause__
        return code

    def _constant_at(self, slot: int, place: str) -> Tensor:
        """It is copied once, and then stays there."""
        array, accelerator = np.asarray(self.constants[slot]), find_accelerator(place)
        return DeviceTensor.of(accelerator, array, is_constant=True) if accelerator else array

    def _new_slots(self, values: list[Value]) -> list[Any]:
        for value in values:
            if isinstance(value.type, VectorType):
                self._slots[value] = tuple(next(self._numbers) for _ in value.type.elements)
            else:
                self._slots[value] = next(self._numbers)
        return [self._slots[value] for value in values]

    def _add(self, code: BlockCode, op: Op, operands: list[Any], results: list[Any]) -> None:
        if isinstance(op, Fetch | SetParameter | Yield | ControlFlow | Parameter | Literal):
            for value in op.inputs + op.outputs:
                is_on_host = value.type == value.type.at(HOST)
                expect(is_on_host, f"tensors on {HOST}", f"{value.type}; a copy is missing")
        match op:
            case Data():
                self.inputs[op.name_] = self.variables[op.name_] = results[0]
            case Fetch():
                self.outputs[op.name_] = operands[0]
                self.variables.setdefault(op.name_, operands[0])
            case ShadowOutput():
                self.variables[op.output_name] = operands[0]
            case SetParameter():
                self.stored[op.parameter_name] = operands[0]
            case Yield():
                code.results = operands
            case Parameter() if not op.is_constant:
                self.state[op.parameter_name] = results[0]
            case Parameter() | Literal():
                self.constants[results[0]] = np.asarray(op.constant(), order="C")
            case ControlFlow():
                blocks = list(map(self._code_of, op.blocks))
                reads = operands + flatten(self._slots[value] for value in op.captured)
                code.instructions.append(Branching(op, operands, results, blocks, reads))
            case KernelOp():
                with span("compile", op):
                    binding = bind(op, self._counter, self._threads)
                if isinstance(op, Copy) and operands[0] in self.constants:
                    self.constants[results[0]] = self._constant_at(operands[0], binding.writes_at)
                else:
                    if isinstance(op, EngineOp):  # it has its weights already
                        operands = operands[:1]
                    code.instructions.append(
                        Instruction(op, operands, results, binding, op in self._planned)
                    )
