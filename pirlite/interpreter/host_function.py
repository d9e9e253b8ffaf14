"""Builds the host function of a lowered program, choosing how each op runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pirlite.analysis import scalars
from pirlite.codegen.host.assembler import assemble
from pirlite.codegen.host.statements import (
    Finish,
    HostValue,
    Memory,
    Step,
)
from pirlite.codegen.launch import Schedule
from pirlite.codegen.llvm.backend import BACKEND
from pirlite.codegen.llvm.compiler import compiling_in_parallel
from pirlite.codegen.llvm.machine import machine_code
from pirlite.codegen.registry import CompileCounter
from pirlite.dialects.pd_op.control_flow import If
from pirlite.dialects.pd_op.shapes import Shape64
from pirlite.interpreter import steps
from pirlite.interpreter.host_control_flow import ControlFlowWriter
from pirlite.interpreter.host_ops import OpWriter
from pirlite.interpreter.host_values import HostWriter, constant_value
from pirlite.interpreter.instructions import Branching, Instruction, InstructionList, Item
from pirlite.interpreter.python_steps import step_of
from pirlite.ir.sizes import Undecided, is_symbolic
from pirlite.ir.types import product
from pirlite.runtime import target
from pirlite.runtime.cpu_count import usable_processors
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.executable import Executable
from pirlite.runtime.progress import progress
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST
from pirlite.runtime.timeline import span

_Way = tuple[Callable[[OpWriter], list[HostValue]], Stats]
"""A way to run an op without Python, and what it adds to a call's statistics."""


class HostFunction:
    """Translates an instruction list into host statements, and assembles an `Executable`."""

    def __init__(self, listing: InstructionList, counter: CompileCounter) -> None:
        self.listing, self.counter, self.host = listing, counter, HostWriter()
        self.threads = self.host.graph.symbol(1, 2**20)
        self.values = {slot: constant_value(x) for slot, x in listing.constants.items()}
        self.steps: dict[int, steps.Step] = {}
        """The steps that Python runs, by the op's position."""
        self._control = ControlFlowWriter(self.host, listing.types, self.values, self.add)

    def build(self, threads: int) -> Executable:
        host, code = self.host, self.listing.code
        with compiling_in_parallel(self.counter, min(threads, usable_processors())):
            arguments = self.write()
            machine = machine_code(self.counter.target or target.host())
        taken: set[Memory | None] = set()
        host.add(Finish([self.result(self.values[slot], taken) for slot in code.results]))
        with span("compile", "host function"):
            return assemble(host.block, arguments, self.threads, machine)

    def write(self) -> list[HostValue]:
        """Adds the statements of every op, and returns the function's arguments."""
        code, types = self.listing.code, self.listing.types
        arguments = [
            self.host.held_value(types[x], types[x].place, is_lasting=True) for x in code.arguments
        ]
        self.values.update(zip(code.arguments, arguments, strict=True))
        self.add(progress(code.instructions, "compiling"))
        return arguments

    def result(self, value: HostValue, taken: set[Memory | None]) -> HostValue:
        """Returns the value in memory that the caller may own and that no other result shares."""
        value = self.host.in_memory(value)
        assert value.memory
        if value.place == HOST and (not value.memory.is_new or value.memory in taken):
            value = self.host.allocate(value.shape, value.dtype, value.memory)
        taken.add(value.memory)
        return self.host.held(value)

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Branching):
                is_loop = not isinstance(item.op, If)
                results = self._control.repeat(item) if is_loop else self._control.choose(item)
            else:
                operands = [self.values[slot] for slot in item.reads]
                found = self.natively(item, operands) if isinstance(item, Instruction) else None
                results = self.in_python(item, operands) if found is None else found
            self.values.update(zip(item.writes, results, strict=True))

    def natively(self, item: Instruction, operands: list[HostValue]) -> list[HostValue] | None:
        """Writes the op in the first way that works. Returns None if the op needs Python."""
        block = self.host.block
        for write, stats in self.ways(item, operands):
            count = len(block.statements)
            try:
                with span("compile", item.op):
                    results = write(OpWriter(self.host, item, operands))
            except Undecided:
                del block.statements[count:]
            except PirliteError as error:
                raise item.op.error(error) from error.__cause__
            else:
                block.stats.add(stats)
                return results
        return None

    def ways(self, item: Instruction, operands: Sequence[HostValue]) -> Iterator[_Way]:
        """Yields the ways in which the op might run without Python, in order of preference."""
        op, kernel, stats = item.op, item.binding.kernel, item.binding.stats
        if isinstance(op, Shape64) and op.is_built_in:
            yield OpWriter.shape, Stats()
        if not all(x.place == item.binding.reads_at == HOST for x in operands):
            return
        if item.is_view:
            yield OpWriter.view, Stats()
        elif item.is_shape_arithmetic:
            yield OpWriter.folded, Stats()
            if scalars.is_computable(op):
                yield OpWriter.computed, Stats()
            if found := BACKEND.find(op):
                kernel, stats = found.build(op, self.counter), Stats(ops_by_place={HOST: 1})
        elif item.is_generated_for_the_cpu and self.is_scalar(item, operands):
            yield OpWriter.computed, stats
        if isinstance(schedule := kernel, Schedule):
            yield lambda writer: writer.launched(schedule, self.threads), stats

    def is_scalar(self, item: Instruction, operands: Sequence[HostValue]) -> bool:
        """Whether the op fits in registers, like a counter's step or a short list of bounds."""
        most = 8 if isinstance(item.op, scalars.MOVING) else 1
        shapes = [*(x.shape for x in operands), *(self.listing.types[x].shape for x in item.writes)]
        sizes = list(map(product, shapes))
        is_short = all(n is not None and not is_symbolic(n) and n <= most for n in sizes)
        return is_short and scalars.is_computable(item.op)

    def in_python(self, item: Any, operands: Sequence[HostValue]) -> list[HostValue]:
        host, types = self.host, self.listing.types
        if item.position not in self.steps:
            self.steps[item.position] = step_of(item, counts_shape_arithmetic=True)
        results = [
            host.held_value(types[x], item.place, is_new=item.gives_new_arrays) for x in item.writes
        ]
        # Only a pure host op may borrow its operands. Any other step might keep them.
        may_lend = isinstance(item, Instruction) and item.is_pure and item.place == HOST
        host.add(
            Step("run", item.position, [host.held(x, may_lend=may_lend) for x in operands], results)
        )
        return results
