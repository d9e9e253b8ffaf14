"""Emits the kernel of a fused formula, which works a row at a time.

The kernel sweeps a row once for each round of reductions, and then writes the row's results.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.formulas.description import Description, Extent, Port, Sweep
from pirlite.codegen.formulas.graph import FormulaNode, neutral_of
from pirlite.codegen.formulas.layout import Layout
from pirlite.codegen.launch import Buffer, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Emitter, Lanes
from pirlite.codegen.llvm.function import Variable
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.strided import Rows
from pirlite.codegen.llvm.values import Emitted, Index, Int
from pirlite.dialects.extern import find_extern
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import DType

_REGISTERS_AT_ONCE = 4
"""How many vectors are interleaved, to hide the latency of a long formula or a running sum."""
_INTERLEAVED_COSTS = range(8, 64)
"""The formula costs to interleave. Less is bound by memory, and more would be slow to compile."""


def _rows(k: KernelBuilder, description: Description, rank: int) -> None:
    inputs = k.buffer_list("inputs", len(description.inputs))
    outputs = k.buffer_list("outputs", len(description.outputs))
    strides = [k.size_list(f"strides_{index}", rank) for index in range(len(inputs + outputs))]
    addresses = k.size_list("addresses", len(description.externs))
    for start, length in Rows(k, rank):
        row = _VectorRow(
            k, description, length, dict(zip(description.externs, addresses, strict=True))
        )
        ports = description.inputs + description.outputs
        for port, buffer, own in zip(ports, inputs + outputs, strides, strict=True):
            first = row.narrow.element(buffer.ir, dot(start, own), row.dtype(port.node))
            if buffer in outputs:
                row.targets.append(first)
            else:
                row.add_input(port, first, own[-1])
        for sweep in description.sweeps:
            row.reduce(sweep)
        row.write()


class _VectorRow:
    """Emits the vectorised passes over one row."""

    def __init__(
        self, k: KernelBuilder, description: Description, length: Int, addresses: dict[str, Int]
    ) -> None:
        self.k, self.description, self.length, self.addresses = k, description, length, addresses
        cost = max(description.cost, _INTERLEAVED_COSTS.start * bool(description.sweeps))
        self.narrow = Lanes(k, k.lanes)
        self.wide = Lanes(k, k.lanes * (_REGISTERS_AT_ONCE if cost in _INTERLEAVED_COSTS else 1))
        self.sources: dict[int, tuple[Any, Int]] = {}
        self.targets: list[Any] = []
        self.spilled: int | None = None
        self.uniform = Emitter(self.narrow, description, NotImplemented, 1, {}, addresses)
        """Emits the values that are constant along the row, broadcast to every lane."""
        for position, node in enumerate(description.nodes):
            if node.primitive == "length":
                self.uniform.known[position] = self.narrow.spread(length.ir)

    def dtype(self, position: int) -> DType:
        return self.description.nodes[position].dtype

    def add_input(self, port: Port, first: Any, step: Int) -> None:
        k, wide, dtype = self.k, self.wide, self.dtype(port.node)
        if port.extent < Extent.ELEMENT:
            self.uniform.known[port.node] = self.narrow.load_one(first, dtype)
            return
        # An input that is broadcast along the row is read from a repeated copy, with no branch.
        repeated = k.on_stack(wide.type(dtype, in_memory=True))
        with k.when(step.equals(0)):
            wide.store(repeated, wide.load_one(first, dtype), dtype, wide.width)
        self.sources[port.node] = k.builder.select(step.equals(0).ir, repeated, first), step

    def read(self, lanes: Lanes, at: Index, count: Index, index: int) -> Any:
        position = self.description.inputs[index].node
        (source, step), dtype = self.sources[position], self.dtype(position)
        return lanes.load(lanes.element(source, at * step, dtype), dtype, count)

    def store(self, emit: Emitter, position: int, output: int, at: Index) -> None:
        dtype = self.dtype(position)
        target = emit.lanes.element(self.targets[output], at, dtype)
        emit.lanes.store(target, emit(position), dtype, emit.count)

    def walk(self, roots: Sequence[int]) -> Iterator[tuple[Emitter, Index]]:
        """Yields an emitter and an offset for the row's wide vectors, then for the narrow rest."""
        k, description, length = self.k, self.description, self.length
        uniform = {x: self.uniform(x) for x in description.uniform_operands(roots)}
        whole = length - length % self.wide.width
        for lanes, start, stop in ((self.wide, k.integer(0), whole), (self.narrow, whole, length)):
            spread = {x: lanes.shuffle(vector, lambda lane: 0) for x, vector in uniform.items()}
            for at in k.range(start, stop, lanes.width):
                count = lanes.width if lanes is self.wide else k.min(length - at, lanes.width)
                read = functools.partial(self.read, lanes, at, count)
                emit = Emitter(lanes, description, read, count, dict(spread), self.addresses)
                if self.spilled is not None:
                    dtype = self.dtype(self.spilled)
                    source = lanes.element(self.targets[description.spill_output or 0], at, dtype)
                    emit.known[self.spilled] = lanes.load(source, dtype, count)
                yield emit, at

    def reduce(self, sweep: Sweep) -> None:
        k, nodes = self.k, self.description.nodes
        totals: dict[tuple[int, bool], Variable[Emitted]] = {
            (x, lanes is self.wide): k.variable(Emitted(k.builder, _neutral(lanes, nodes[x])))
            for x in sweep.reductions
            for lanes in (self.wide, self.narrow)
        }
        for emit, at in self.walk([nodes[x].operands[0] for x in sweep.reductions]):
            lanes = emit.lanes
            for x in sweep.reductions:
                vector, total = emit(nodes[x].operands[0]), totals[x, lanes is self.wide]
                if lanes is self.narrow:
                    neutral = _neutral(lanes, nodes[x])
                    vector = k.builder.select(lanes.first(emit.count), vector, neutral)
                total.value = Emitted(k.builder, self.combine(nodes[x], total.value.ir, vector))
            if sweep.spilled is not None and sweep.spilled != self.spilled:
                self.store(emit, sweep.spilled, self.description.spill_output or 0, at)
        self.spilled = self.spilled if sweep.spilled is None else sweep.spilled
        for x in sweep.reductions:
            wide, narrow = totals[x, True].value.ir, totals[x, False].value.ir
            self.uniform.known[x] = self.across_lanes(nodes[x], wide, narrow)

    def across_lanes(self, reduction: FormulaNode, wide: Any, total: Any) -> Any:
        lanes = self.narrow
        for offset in range(0, self.wide.width, lanes.width):
            total = self.combine(reduction, total, lanes.shuffle(wide, offset.__add__))
        distance = lanes.width
        while distance := distance // 2:
            total = self.combine(reduction, total, lanes.shuffle(total, distance.__xor__))
        return lanes.shuffle(total, lambda lane: 0)

    def combine(self, reduction: FormulaNode, total: Any, vector: Any) -> Any:
        if reduction.detail == "add":
            return self.narrow.instruction(reduction.detail, reduction.dtype, total, vector)
        relation = ">" if reduction.detail == "max" else "<"
        is_better = self.narrow.compare(relation, reduction.dtype, vector, total)
        return self.k.builder.select(is_better, vector, total)

    def write(self) -> None:
        along = {}
        for output, (position, extent) in enumerate(self.description.outputs):
            if extent is Extent.ROW:
                vector = self.uniform(position)
                self.narrow.store_one(self.targets[output], vector, self.dtype(position))
            else:
                along[output] = position
        for emit, at in self.walk(list(along.values())) if along else ():
            for output, position in along.items():
                self.store(emit, position, output, at)


def _neutral(lanes: Lanes, reduction: FormulaNode) -> Any:
    return lanes.constant(neutral_of(reduction), reduction.dtype)


class VectorRowKernel:
    """Compiles and launches the row kernel of a fused formula's description."""

    def __init__(self, description: Description, rank: int, compile: Compiler) -> None:
        self.description, self.lanes = description, compile.target.lanes
        self.kernel = compile(_rows, description, rank)
        self.addresses = [find_extern(name).address for name in description.externs]

    def launch(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], layout: Layout) -> Launch:
        sweeps = len(self.description.sweeps)
        tasks, elements, arguments = Rows.divide(layout.shape, whole_rows=sweeps > 0)
        arguments |= {f"strides_{i}": each for i, each in enumerate(layout.inputs + layout.outputs)}
        cycles = ceil_div(elements, self.lanes) * (self.description.cost + sweeps)
        buffers = {"inputs": inputs, "outputs": outputs}
        return self.kernel.launch(tasks, cycles, **buffers, addresses=self.addresses, **arguments)
