"""Turns a lowered program into instructions over numbered slots, each with its kernel built.

Each tensor has a slot. A vector of tensors has none of its own, and is a tuple of their slots.
"""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from xdsl.ir import Block

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.codegen.launch import Schedule
from pirlite.codegen.registry import CompileCounter
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import DeviceTensor, Tensor
from pirlite.dialects.builtin import Parameter, Regroup, SetParameter, ShadowOutput
from pirlite.dialects.cf import Yield
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.extern import ExternOp
from pirlite.dialects.kernel import VIEW, Copy, CopyToHost, KernelOp, backend_of
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.interpreter.binding import LLVM, Binding, bind
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.progress import progress
from pirlite.runtime.tensor_type import HOST
from pirlite.runtime.timeline import current_timeline, span


@attrs.frozen
class Instruction:
    """A kernel op with its built kernel, and the slots that it reads and writes."""

    op: KernelOp
    position: int
    """The op's index in the program's `walk()`."""
    reads: Sequence[int]
    writes: Sequence[int]
    binding: Binding
    is_shape_arithmetic: bool

    @property
    def place(self) -> str:
        return self.binding.writes_at

    @property
    def is_view(self) -> bool:
        return backend_of(self.op) == VIEW

    @property
    def is_generated_for_the_cpu(self) -> bool:
        return isinstance(self.binding.kernel, Schedule) and self.place == HOST

    @property
    def is_pure(self) -> bool:
        """Whether the op is known to have no side effects. User code is never known to be pure."""
        ops = [self.op, *members_of(self.op)]
        is_foreign = any(not x.is_built_in or isinstance(x, EngineOp | ExternOp) for x in ops)
        return not (is_foreign or self.op.has_effect)

    @property
    def gives_new_arrays(self) -> bool:
        return isinstance(self.op, EngineOp | CopyToHost)


@attrs.frozen
class DeviceRun:
    """Generated kernels that follow each other on one device, and the views between them."""

    instructions: Sequence[Instruction]
    reads: Sequence[int]
    constants: Mapping[int, Any]
    """The constants that the run reads, by slot. They are not in `reads`."""
    writes: Sequence[int]
    """The written slots that are needed after the run."""
    is_view = gives_new_arrays = False

    op = property(lambda self: self.instructions[0].op)
    position = property(lambda self: self.instructions[0].position)
    place = property(lambda self: self.instructions[0].place)


@attrs.frozen
class Branching:
    """An `if` or a `while`."""

    op: ControlFlow
    position: int
    operands: Sequence[int]
    writes: Sequence[int]
    blocks: Sequence["BlockCode"]
    reads: Sequence[int]
    """The op's operands, and the slots from outside that its blocks read."""
    gives_new_arrays = False


Item: TypeAlias = Instruction | DeviceRun | Branching


@attrs.define
class BlockCode:
    """The instructions of a block."""

    arguments: list[int]
    instructions: list[Item] = attrs.Factory(list)
    results: list[int] = attrs.Factory(list)


class InstructionList:
    """The instructions of a whole program.

    Slots are numbered across all its blocks. The arguments are the inputs and the state. The
    results are the outputs, the variables that are `kept`, and the values that the program stores
    into parameters.
    """

    def __init__(
        self, program: Program, kept: Sequence[str], counter: CompileCounter, threads: int
    ) -> None:
        self.constants: dict[int, Tensor] = {}
        self.types: list[Any] = []
        """The declared type of each slot."""
        self.state: dict[str, int] = {}
        """The parameters that the program stores into. They are fed, as inputs are."""
        self.stored: dict[str, int] = {}
        self.has_cpu_kernels = False
        self._inputs: list[int] = []
        self._outputs: list[int] = []
        self._variables: dict[str, int] = {}
        self._counter, self._threads, self._shape_ops = counter, threads, shape_arithmetic(program)
        self._positions = {op: position for position, op in enumerate(program.walk())}
        self._slots: dict[Value, Any] = {}
        self.code = code = self._code_of(program.block)
        code.arguments = [*self._inputs, *self.state.values()]
        code.results = [
            *self._outputs,
            *map(self._variables.__getitem__, kept),
            *self.stored.values(),
        ]
        self._join_device_runs(code)

    def _code_of(self, block: Block) -> BlockCode:
        code = BlockCode(self._new_slots(list(map(Value, block.args))))
        for op in progress(ops_of(block), "binding"):
            operands = [self._slots[value] for value in op.inputs]
            if isinstance(op, Regroup):
                self._slots.update(zip(op.outputs, op.regroup(operands), strict=True))
                continue
            try:
                self._add(code, op, operands, self._new_slots(op.outputs))
            except (PirliteError, MemoryError) as error:
                raise op.error(error) from error.__cause__
        return code

    def _join_device_runs(self, code: BlockCode) -> None:
        """Groups consecutive device kernels into runs. When ops are timed, each is its own run."""
        is_timed, needed, items = current_timeline() is not None, set(code.results), list[Item]()
        for place, found in itertools.groupby(reversed(code.instructions), _device_of):
            group: list[Any] = list(found)
            for run in ([item] for item in group) if is_timed or not place else [group[::-1]]:
                is_run = place and not all(item.is_view for item in run)
                items += [self._device_run(run, needed, is_timed)] if is_run else run[::-1]
                needed.update(slot for item in run for slot in item.reads)
        code.instructions = items[::-1]
        for item in items:
            for block in item.blocks if isinstance(item, Branching) else ():
                self._join_device_runs(block)

    def _device_run(self, run: list[Instruction], needed: set[int], is_timed: bool) -> DeviceRun:
        if is_timed:  # its time is noted with all its operands and results
            return DeviceRun(run, run[0].reads, {}, run[0].writes)
        made = dict.fromkeys(slot for item in run for slot in item.writes)
        read = dict.fromkeys(slot for item in run for slot in item.reads if slot not in made)
        constants = {slot: self.constants[slot] for slot in read if slot in self.constants}
        reads = [slot for slot in read if slot not in constants]
        return DeviceRun(run, reads, constants, [slot for slot in made if slot in needed])

    def _constant_at(self, slot: int, place: str) -> Tensor:
        """Returns a constant at `place`. It is copied to a device once, and then stays there."""
        array, accelerator = np.asarray(self.constants[slot]), find_accelerator(place)
        return DeviceTensor.of(accelerator, array, is_constant=True) if accelerator else array

    def _new_slots(self, values: list[Value]) -> list[Any]:
        for value in values:
            first, type = len(self.types), value.type
            self.types += type.elements if isinstance(type, VectorType) else [type]
            is_vector = isinstance(type, VectorType)
            self._slots[value] = tuple(range(first, len(self.types))) if is_vector else first
        return [self._slots[value] for value in values]

    def _add(self, code: BlockCode, op: Op, operands: list[Any], results: list[Any]) -> None:
        if isinstance(op, Fetch | SetParameter | Yield | ControlFlow | Parameter | Literal):
            for value in op.inputs + op.outputs:
                is_on_host = value.type == value.type.at(HOST)
                expect(is_on_host, f"tensors on {HOST}", f"{value.type}; a copy is missing")
        match op:
            case Data():
                self._inputs += results
                self._variables[op.name_] = results[0]
            case Fetch():
                self._outputs += operands
                self._variables.setdefault(op.name_, operands[0])
            case ShadowOutput():
                self._variables[op.output_name] = operands[0]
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
                code.instructions.append(
                    Branching(op, self._positions[op], operands, results, blocks, reads)
                )
            case KernelOp():
                # The CPU's generated kernels are compiled later, with the host function.
                with contextlib.nullcontext() if backend_of(op) == LLVM else span("compile", op):
                    binding = bind(op, self._counter, self._threads)
                if isinstance(op, Copy) and operands[0] in self.constants:
                    self.constants[results[0]] = self._constant_at(operands[0], binding.writes_at)
                else:
                    if isinstance(op, EngineOp):  # the engine got its weights when it was built
                        operands = operands[:1]
                    slots = flatten(operands), flatten(results)
                    item = Instruction(
                        op, self._positions[op], *slots, binding, op in self._shape_ops
                    )
                    self.has_cpu_kernels |= item.is_generated_for_the_cpu
                    code.instructions.append(item)


def _device_of(item: Item) -> str | None:
    """Returns the item's device if the item can be part of a `DeviceRun`, or else None."""
    if not isinstance(item, Instruction) or item.place == HOST or item.op.late_arguments:
        return None
    return item.place if item.is_view or isinstance(item.binding.kernel, Schedule) else None
