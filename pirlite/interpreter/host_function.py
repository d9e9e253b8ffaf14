"""Builds the host function of a lowered program: the way each op runs, and `if` and `while`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pirlite.codegen.host.assembler import assemble
from pirlite.codegen.host.statements import (
    Assign,
    Block,
    Check,
    Choose,
    Finish,
    HostValue,
    Memory,
    Rename,
    Repeat,
    Step,
)
from pirlite.codegen.launch import Schedule
from pirlite.codegen.llvm.backend import BACKEND
from pirlite.codegen.llvm.machine import machine_code
from pirlite.codegen.registry import CompileCounter
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.pd_op.control_flow import If
from pirlite.dialects.pd_op.shapes import Shape64
from pirlite.interpreter import scalars, steps
from pirlite.interpreter.host_ops import OpWriter
from pirlite.interpreter.host_values import HostWriter, constant_value
from pirlite.interpreter.instructions import Branching, Instruction, InstructionList, Item
from pirlite.interpreter.python_steps import step_of
from pirlite.ir.sizes import Undecided, is_symbolic, proven
from pirlite.ir.types import ArrayType, product
from pirlite.runtime import target
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.executable import Executable
from pirlite.runtime.progress import progress
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST
from pirlite.runtime.timeline import span

_Way = tuple[Callable[[OpWriter], list[HostValue]], Stats]
"""A way to run an op without Python, and what it adds to a call's figures."""


class HostFunction:
    def __init__(self, listing: InstructionList, counter: CompileCounter) -> None:
        self.listing, self.counter, self.host = listing, counter, HostWriter()
        self.threads = self.host.graph.symbol(1, 2**20)
        self.values = {slot: constant_value(x) for slot, x in listing.constants.items()}
        self.steps: dict[int, steps.Step] = {}
        """What Python runs, by the op's position."""
        self._changing: set[tuple[int, int]] = set()
        """The slots and axes of the loop values' sizes that may change from turn to turn."""

    def build(self) -> Executable:
        host, code, types = self.host, self.listing.code, self.listing.types
        arguments = [
            host.held_value(types[x], types[x].place, is_lasting=True) for x in code.arguments
        ]
        self.values.update(zip(code.arguments, arguments, strict=True))
        for item in progress(code.instructions, "compiling"):
            self.add(item)
        taken: set[Memory | None] = set()
        host.add(Finish([self.result(self.values[slot], taken) for slot in code.results]))
        with span("compile", "host function"):
            return assemble(host.block, arguments, self.threads, machine_code(target.host()))

    def result(self, value: HostValue, taken: set[Memory | None]) -> HostValue:
        """Its memory is the caller's, and no other result's."""
        value = self.host.in_memory(value)
        assert value.memory
        if value.place == HOST and (not value.memory.is_new or value.memory in taken):
            value = self.host.allocate(value.shape, value.dtype, value.memory)
        taken.add(value.memory)
        return self.host.held(value)

    def add(self, item: Item) -> None:
        if isinstance(item, Branching):
            results = self.choose(item) if isinstance(item.op, If) else self.repeat(item)
        else:
            operands = [self.values[slot] for slot in item.reads]
            found = self.natively(item, operands) if isinstance(item, Instruction) else None
            results = self.in_python(item, operands) if found is None else found
        self.values.update(zip(item.writes, results, strict=True))

    # Ops.

    def natively(self, item: Instruction, operands: list[HostValue]) -> list[HostValue] | None:
        """An op that is sure to fail is left to Python too, which fails if a call gets there."""
        block = self.host.block
        for write, stats in self.ways(item, operands):
            count = len(block.statements)
            with contextlib.suppress(Undecided, PirliteError), span("compile", item.op):
                results = write(OpWriter(self.host, item, operands))
                block.stats.add(stats)
                return results
            del block.statements[count:]
        return None

    def ways(self, item: Instruction, operands: Sequence[HostValue]) -> Iterator[_Way]:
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
        """Such as a counter's step, or a list of bounds that is put together from counters."""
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
        host.add(Step("run", item.position, list(map(host.held, operands)), results))
        return results

    # Control flow.

    def condition(self, item: Branching, slot: int) -> int:
        value = self.values[slot]
        if not proven(is_single := value.size == 1):
            self.host.add(
                Check(is_single, Step("bad sizes", item.position, [value.without_data()]))
            )
            value = HostValue((), value.dtype, self.host.in_memory(value).memory)
        if value.memory and value.memory.constant is not None and not value.memory.constant.size:
            return False
        return (self.host.with_elements(value).elements or (False,))[0]

    def variable(self, slot: int, shape: Sequence[int]) -> HostValue:
        """For a value that a block hands on. A single integer goes in a register."""
        type = self.listing.types[slot]
        if isinstance(type, ArrayType):
            return HostValue((), None, Memory(is_held=True, is_carried=True))
        if product(type.shape) == 1 and type.dtype in scalars.SCALAR_DTYPES:
            symbol = self.host.graph.symbol(*scalars.range_of(type.dtype))
            return HostValue(type.sizes, type.dtype, elements=(symbol,))
        return HostValue(tuple(shape), type.dtype, Memory(is_carried=True))

    def parts(
        self, value: HostValue, axes: Sequence[int], model: HostValue | None = None
    ) -> list[Any]:
        """A variable's memory or element, and its sizes on some axes. With `model`, a source's."""
        if model is None:
            first = value.memory or (value.elements or ())[0]
        elif model.memory:
            first = self.host.in_memory(value)  # type: ignore[assignment]
        else:
            first = (self.host.with_elements(value).elements or ())[0]
        return [first, *(value.shape[axis] for axis in axes)]

    def flat(
        self,
        variables: Sequence[HostValue],
        axes: Sequence[Sequence[int]],
        sources: Sequence[HostValue] = (),
    ) -> list[Any]:
        triples = zip(
            sources or variables, axes, variables if sources else [None] * len(axes), strict=True
        )
        return [part for triple in triples for part in self.parts(*triple)]

    def choose(self, item: Branching) -> list[HostValue]:
        host, condition = self.host, self.condition(item, item.operands[0])
        blocks, yielded = (Block(), Block()), []
        for block, code in zip(blocks, item.blocks, strict=True):
            with host.inside(block):
                for each in code.instructions:
                    self.add(each)
            yielded.append([self.values[slot] for slot in code.results])
        results, axes = [], []
        for slot, first, second in zip(item.writes, *yielded, strict=True):
            pairs = list(zip(first.shape, second.shape, strict=True))
            axes.append([axis for axis, (a, b) in enumerate(pairs) if not proven(a == b)])
            results.append(self.variable(slot, self.with_symbols(first.shape, axes[-1])))
        for block, sources in zip(blocks, yielded, strict=True):
            with host.inside(block):
                host.add(Assign(self.flat(results, axes), self.flat(results, axes, sources)))
        host.add(Choose(condition, blocks, self.flat(results, axes)))
        return results

    def with_symbols(self, shape: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
        return self.host.sizes(tuple(None if axis in axes else n for axis, n in enumerate(shape)))

    def repeat(self, item: Branching) -> list[HostValue]:
        """A loop value's sizes are taken to stay, and the body is written again if they do not."""
        host, (code,) = self.host, item.blocks
        condition, first = (
            self.condition(item, item.operands[0]),
            [self.values[x] for x in item.operands[1:]],
        )
        fixed, varying = _split_invariants(item)
        with host.inside(Block()) as entered:  # what is hoisted must not run if the body does not
            for each in fixed:
                self.add(each)
        while True:
            axes = [
                [a for a in range(len(x.shape)) if (slot, a) in self._changing]
                for slot, x in zip(code.arguments, first, strict=True)
            ]
            carried = self.variables(code.arguments, first, axes)
            self.values.update(zip(code.arguments, carried, strict=True))
            variables = [host.graph.symbol(0, 1), *self.flat(carried, axes)]
            with host.inside(Block(variables)) as body:
                for each in varying:
                    self.add(each)
                following = [self.values[slot] for slot in code.results[1:]]
                sources = [
                    self.condition(item, code.results[0]),
                    *self.flat(carried, axes, following),
                ]
                host.add(Assign(variables, sources))
            changing = {
                (slot, axis)
                for slot, old, new in zip(code.arguments, carried, following, strict=True)
                for axis, size in enumerate(old.shape)
                if not proven(size == new.shape[axis])
            }
            if changing <= self._changing:
                break
            self._changing |= changing
        entered.statements.append(Repeat(body))
        results = self.variables(item.writes, first, axes)
        host.add(Assign(variables[1:], self.flat(carried, axes, first)))
        host.add(Choose(condition, (entered, Block()), ()))
        host.add(Rename(self.flat(results, axes), variables[1:]))
        return results

    def variables(
        self, slots: Sequence[int], like: Sequence[HostValue], axes: Sequence[Sequence[int]]
    ) -> list[HostValue]:
        shapes = map(self.with_symbols, (value.shape for value in like), axes)
        return list(map(self.variable, slots, shapes))


def _split_invariants(loop: Branching) -> tuple[list[Item], list[Item]]:
    """The ops of a loop's body that give the same in every turn, and the others."""
    (code,), fixed, varying = loop.blocks, list[Item](), list[Item]()
    changing = set(code.arguments)
    for item in code.instructions:
        is_pure = isinstance(item, Instruction) and not (
            item.op.has_effect or isinstance(item.op, EngineOp)
        )
        if is_pure and changing.isdisjoint(item.reads):
            fixed.append(item)
        else:
            varying.append(item)
            changing.update(item.writes)
    return fixed, varying
