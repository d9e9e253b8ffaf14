"""Generates the device kernel for a `Description` of fused ops.

A team of threads takes a row or, if there are no reductions, a piece of a row.
"""

import functools
import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.c.builder import Pointer, SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.emitter import SourceEmitter, arithmetic, constant
from pirlite.codegen.c.expressions import Expression
from pirlite.codegen.formulas.description import Description, Extent
from pirlite.codegen.formulas.graph import FormulaNode, neutral_of
from pirlite.codegen.formulas.layout import Layout
from pirlite.codegen.launch import Buffer, Launch
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import INT32, INT64

_ELEMENTS_PER_THREAD = 8
"""Enough to hide the wait for memory, and to pay for the divisions that find the row."""


def _rows(k: SourceBuilder, description: Description, rank: int) -> None:
    row = _DeviceRow(k, description, rank)
    nodes = description.nodes
    scratches = {nodes[x].dtype: None for sweep in description.sweeps for x in sweep.reductions}
    shared = {dtype: k.shared(k.threads, dtype) for dtype in scratches}
    for sweep in description.sweeps:
        reductions = {x: nodes[x] for x in sweep.reductions}
        totals = {x: k.let(constant(k, neutral_of(y), y.dtype)) for x, y in reductions.items()}
        for emit, _ in row.walk([node.operands[0] for node in reductions.values()]):
            for x, node in reductions.items():
                k.assign(totals[x], _combine(node, totals[x], emit(node.operands[0])))
        for x, node in reductions.items():
            combine, team = functools.partial(_combine, node), (row.lane, row.lanes, 1)
            row.uniform.known[x] = k.across(totals[x], combine, shared[node.dtype], team)
    row.write()


def _combine(reduction: FormulaNode, total: Expression, x: Expression) -> Expression:
    if reduction.detail == "add":
        return arithmetic("add", total, x)
    return (x > total if reduction.detail == "max" else x < total).choose(x, total)


class _DeviceRow:
    def __init__(self, k: SourceBuilder, description: Description, rank: int) -> None:
        self.k, self.description, nodes = k, description, description.nodes
        self.inputs, self.outputs = (
            [declare(name, nodes[port.node].dtype, index) for index, port in enumerate(ports)]
            for declare, name, ports in (
                (k.input, "inputs", description.inputs),
                (k.output, "outputs", description.outputs),
            )
        )
        *outer, length = k.size_list("shape", rank)
        teams, pieces, piece_length = k.sizes("teams", "pieces", "piece_length")
        shift = k.let(k.size("lane_bits"), INT32)
        self.lanes = k.let(k.let(1) << shift)
        self.lane = k.let(k.thread & (self.lanes - 1))
        team = k.let((k.block * k.threads + k.thread) >> shift)
        # Threads past the end walk nothing, but read the first row's constants like the others.
        self.is_live = k.let(team < teams)
        *coordinates, piece = k.unravel(self.is_live.choose(team, 0), [*outer[1:], pieces])
        self.start = k.let(piece * piece_length)
        end = k.let(self.start + piece_length)
        self.end = k.let(self.is_live.choose((end < length).choose(end, length), 0))
        self.walks: dict[Pointer, tuple[Expression, Expression]] = {}
        for index, memory in enumerate(self.inputs + self.outputs):
            *strides, step = k.size_list(f"strides_{index}", rank)
            self.walks[memory] = k.let(dot(coordinates, strides), INT64), step
        self.uniform = SourceEmitter(k, description, lambda index: self.read(index, None))
        self.uniform.known |= {
            x: length for x, node in enumerate(nodes) if node.primitive == "length"
        }

    def read(self, index: int, at: Expression | None) -> Expression:
        memory = self.inputs[index]
        first, step = self.walks[memory]
        return memory[first if at is None else first + at * step]

    def walk(self, roots: Sequence[int]) -> Iterator[tuple[SourceEmitter, Expression]]:
        known = {x: self.uniform(x) for x in self.description.uniform_operands(roots)}
        for at in self.k.range(self.start + self.lane, self.end, self.lanes, "UNROLL_4"):
            yield (
                SourceEmitter(self.k, self.description, functools.partial(self.read, at=at), known),
                at,
            )

    def write(self) -> None:
        along = {}
        for memory, (position, extent) in zip(self.outputs, self.description.outputs, strict=True):
            if extent is Extent.ROW:
                value = self.uniform(position)
                with self.k.when(self.is_live & self.lane.equals(0)):
                    memory[self.walks[memory][0]] = value
            else:
                along[memory] = position
        for emit, at in self.walk(list(along.values())) if along else ():
            for memory, position in along.items():
                memory[self.walks[memory][0] + at] = emit(position)


class DeviceRowKernel:
    def __init__(self, description: Description, rank: int, compile: DeviceCompiler) -> None:
        self.reduces, self.kernel = bool(description.sweeps), compile(_rows, description, rank)

    def launch(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], layout: Layout) -> Launch:
        (*outer, length), threads = layout.shape, self.kernel.threads
        wanted = max(1, ceil_div(length, _ELEMENTS_PER_THREAD))
        bits = (min(wanted, threads) - 1).bit_length()
        piece_length = length if self.reduces else _ELEMENTS_PER_THREAD << bits
        pieces = 1 if self.reduces else ceil_div(length, piece_length)
        teams = math.prod(outer) * pieces
        return self.kernel.launch(
            ceil_div(teams << bits, threads),
            inputs=inputs,
            outputs=outputs,
            shape=layout.shape,
            teams=teams,
            pieces=pieces,
            piece_length=piece_length,
            lane_bits=bits,
            **{f"strides_{i}": each for i, each in enumerate(layout.inputs + layout.outputs)},
        )
