"""Computes recurrent layers: one matmul projects all steps' inputs, and one kernel runs the steps.

The hidden units are split into strips, with the gates of a strip side by side. So a strip's sums
become its new state while they are in registers. A task is a direction and a few sequences.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.formulas.elementary import exp, tanh
from pirlite.codegen.formulas.graph import Term
from pirlite.codegen.launch import Buffer, KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.elements import Running, TypedVector, Vectors
from pirlite.codegen.llvm.schedules.gemm import RegisterTile
from pirlite.codegen.llvm.schedules.matmul import Matrices, Multiplier
from pirlite.codegen.llvm.values import Bytes, Condition, Index, Int
from pirlite.dialects.builtin import Combine
from pirlite.dialects.pd_op.recurrent import GATES, Rnn, of_cell
from pirlite.ir.sizes import ceil_div, maximum, negated, possible
from pirlite.runtime.dtypes import FLOAT32, Array, DType
from pirlite.runtime.host_memory import aligned_empty

_FLOAT = FLOAT32.itemsize


@attrs.frozen
class _Cell:
    """The compile-time parameters of a recurrent cell."""

    mode: str
    hidden: int
    directions: int
    width: int
    """The number of hidden units in a strip."""

    @property
    def gates(self) -> int:
        return GATES[self.mode]

    @property
    def states(self) -> int:
        return 2 if self.mode == "LSTM" else 1

    @property
    def strips(self) -> int:
        return ceil_div(self.hidden, self.width)

    @property
    def padded(self) -> int:
        return self.strips * self.width

    def in_strips(self, matrices: Sequence[Array]) -> Array:
        """Packs matrices [gates * hidden, depth] into [direction, strip, depth, gate, width]."""
        directions, depth = len(matrices), matrices[0].shape[1]
        padded = np.zeros((directions, self.gates, self.padded, depth), FLOAT32)
        padded[:, :, : self.hidden] = np.reshape(matrices, (directions, self.gates, -1, depth))
        packed = aligned_empty((directions, self.strips, depth, self.gates, self.width), FLOAT32)
        cut = padded.reshape(directions, self.gates, self.strips, self.width, depth)
        packed[...] = cut.transpose(0, 2, 4, 1, 3)
        return packed

    def following(self, *terms: Term) -> list[Term]:
        """Returns the states after one step.

        `terms` holds each gate's input projection, each gate's hidden projection, and the old
        states.
        """
        fed, back, old = (
            terms[: self.gates],
            terms[self.gates : -self.states],
            terms[-self.states :],
        )
        totals = [first + second for first, second in zip(fed, back, strict=True)]
        if self.mode == "LSTM":
            admit, keep, news, emit = totals
            memory = _sigmoid(keep) * old[1] + _sigmoid(admit) * tanh(news)
            return [_sigmoid(emit) * tanh(memory), memory]
        if self.mode == "GRU":
            news = tanh(fed[2] + _sigmoid(totals[0]) * back[2])
            return [(old[0] - news) * _sigmoid(totals[1]) + news]
        (total,) = totals
        return [tanh(total) if self.mode == "RNN_TANH" else (total < 0.0).choose(0.0, total)]


def _sigmoid(x: Term) -> Any:
    return 1.0 / (1.0 + exp(-x))


class _RnnWriter:
    """Emits the parts of the recurrence kernel.

    A sequence's states are double-buffered: each turn of the loop reads one set and fills the
    other.
    """

    def __init__(self, k: KernelBuilder, cell: _Cell, rows: int, lengths: DType | None) -> None:
        self.k, self.cell, self.rows, self.length_dtype = k, cell, rows, lengths
        self.v, self.strip_size = Vectors(k, cell.width), cell.gates * cell.width
        self.fed, self.weights, self.biases = k.memories("fed", "weights", "biases")
        self.out, self.spaces, self.lengths = k.memories("out", "spaces", "lengths")
        self.firsts, self.lasts = (
            [Bytes(k.builder, x.ir) for x in k.buffer_list(name, cell.states)]
            for name in ("firsts", "lasts")
        )
        self.steps, self.batch, self.layer = k.sizes("steps", "batch", "layer")
        self.sums = Bytes(k.builder, k.floats_on_stack(rows * self.strip_size).ir)

    def state(self, direction: Int, row: Int, turn: Index, number: int = 0) -> Bytes:
        """Returns a pointer to a sequence's state as it is before `turn`."""
        at = ((direction * self.batch + row) * 2 + turn % 2) * self.cell.states + number
        return self.spaces + at * (self.cell.padded * _FLOAT)

    def is_live(self, row: Int, step: Int) -> Condition:
        dtype = self.length_dtype
        return step < (self.steps if dtype is None else self.lengths.integer(row, dtype))

    def _given(self, states: Bytes, direction: Int, row: Int) -> Bytes:
        cell = self.layer * self.cell.directions + direction
        return states + (cell * self.batch + row) * (self.cell.hidden * _FLOAT)

    def start(self, direction: Int, row: Int) -> None:
        for number, first in enumerate(self.firsts):
            state = self.state(direction, row, 0, number)
            self.k.zero_bytes(state, self.cell.padded * _FLOAT)
            self.k.copy_bytes(state, self._given(first, direction, row), self.cell.hidden * _FLOAT)

    def multiply(self, direction: Int, top: Int, turn: Int, strip: Int) -> None:
        """Multiplies hidden states by a strip of weights. Past the batch, the last row repeats."""
        k, v, cell = self.k, self.v, self.cell
        states = [
            self.state(direction, k.min(top + n, self.batch - 1), turn) for n in range(self.rows)
        ]
        sums = [Running(k, v.constant(0, FLOAT32)) for _ in range(self.rows * cell.gates)]
        first = (direction * cell.strips + strip) * cell.hidden
        for unit in k.range(0, cell.hidden):
            weights = self._gates(self.weights, first + unit)
            elements = [v.broadcast(state, unit, FLOAT32) for state in states]
            for total, (x, weight) in zip(sums, itertools.product(elements, weights), strict=True):
                total.value = v.apply(Term.fma, x, weight, total.value)
        for at, total in enumerate(sums):
            v.store(self.sums, at * cell.width, total.value, FLOAT32)

    def _gates(self, memory: Bytes, strip: Int) -> list[TypedVector]:
        offsets = range(0, self.strip_size, self.cell.width)
        return [self.v.load(memory, strip * self.strip_size + at, FLOAT32) for at in offsets]

    def advance(self, direction: Int, row: Int, turn: Int, step: Int, strip: Int) -> None:
        """Computes a strip's new states. Past the end of its sequence, a state is unchanged."""
        v, cell, unit = self.v, self.cell, strip * self.cell.width
        own = direction * cell.strips + strip
        products = [
            *self._gates(
                self.fed, (step * self.batch + row) * (cell.directions * cell.strips) + own
            ),
            *self._gates(self.sums, row % self.rows),
        ]
        biases = self._gates(self.biases, own * 2) + self._gates(self.biases, own * 2 + 1)
        shares = [v.apply(operator.add, *pair) for pair in zip(products, biases, strict=True)]
        old = [
            v.load(self.state(direction, row, turn, n), unit, FLOAT32) for n in range(cell.states)
        ]
        for number, new in enumerate(v.apply_all(cell.following, *shares, *old)):
            kept = self.k.builder.select(self.is_live(row, step).ir, new.ir, old[number].ir)
            v.store(
                self.state(direction, row, turn + 1, number),
                unit,
                TypedVector(kept, FLOAT32),
                FLOAT32,
            )

    def put(self, direction: Int, row: Int, turn: Int, step: Int) -> None:
        size = self.cell.hidden * _FLOAT
        target = self.out + ((step * self.batch + row) * self.cell.directions + direction) * size
        for is_live in self.k.either(self.is_live(row, step)):
            if is_live:
                self.k.copy_bytes(target, self.state(direction, row, turn + 1), size)
            else:
                self.k.zero_bytes(target, size)

    def finish(self, direction: Int, row: Int) -> None:
        for number, last in enumerate(self.lasts):
            state = self.state(direction, row, self.steps, number)
            self.k.copy_bytes(self._given(last, direction, row), state, self.cell.hidden * _FLOAT)


def _recurrence(k: KernelBuilder, cell: _Cell, rows: int, lengths: DType | None) -> None:
    parts = _RnnWriter(k, cell, rows, lengths)
    for task in k.tasks():
        group, direction = k.unravel(task, [cell.directions])
        top, end = group * rows, k.min((group + 1) * rows, parts.batch)
        for row in k.range(top, end):
            parts.start(direction, row)
        for turn in k.range(0, parts.steps):
            step = k.select(direction.equals(0), turn, parts.steps - 1 - turn)
            for strip in k.range(0, cell.strips):
                parts.multiply(direction, top, turn, strip)
                for row in k.range(top, end):
                    parts.advance(direction, row, turn, step, strip)
            for row in k.range(top, end):
                parts.put(direction, row, turn, step)
        for row in k.range(top, end):
            parts.finish(direction, row)


class _Layer:
    """The packed weights of one layer, for all its directions."""

    def __init__(self, cell: _Cell, weights: Sequence[Sequence[Array]], compile: Compiler) -> None:
        inputs, hiddens, *biases = zip(*weights, strict=True)
        depth = inputs[0].shape[1]
        matrix = np.moveaxis(cell.in_strips(inputs), 2, 0).reshape(depth, -1)
        tile = RegisterTile.choose(compile.target, matrix.shape[1])
        fixed, steps_and_batch = Matrices(tile, *matrix.shape), (None, None)
        self.multiplier = Multiplier(fixed, steps_and_batch, Epilogue(), compile)
        self.shape, self.packed = matrix.shape, tile.pack(matrix)
        self.weights = cell.in_strips(hiddens)
        self.biases = cell.in_strips([np.stack(pair, 1) for pair in zip(*biases, strict=True)])


def _weights(op: Rnn) -> tuple[Any, ...]:
    """Returns the op's constant weights, with None for any that is computed at run time."""
    vector = op.weight_list.producer
    return tuple(x.constant for x in vector.values) if isinstance(vector, Combine) else (None,)


class RnnSchedule(PlainSchedule):
    def __init__(self, op: Rnn, compile: Compiler) -> None:
        target, weights, directions = compile.target, _weights(op), op.directions
        # With one gate, a wider strip gives enough sums to hide their latency.
        width = target.lanes * (4 if GATES[op.mode] == 1 else 1)
        self.cell = cell = _Cell(op.mode, op.hidden_size, directions, width)
        cells = [of_cell(weights, number) for number in range(op.num_layers * directions)]
        firsts = range(0, len(cells), directions)
        self.layers = [_Layer(cell, cells[at : at + directions], compile) for at in firsts]
        lengths = None if op.sequence_length is None else op.sequence_length.dtype
        self.rows = 3 if target.registers == 16 else 6
        self.kernels = {n: compile(_recurrence, cell, n, lengths) for n in (1, self.rows)}

    @staticmethod
    def accepts(op: Rnn) -> bool:
        return op.x.dtype == FLOAT32 and all(x is not None and x.size for x in _weights(op))

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        x, (out, *lasts), cell = call.inputs[0], call.outputs, self.cell
        steps, batch, _ = x.shape
        fed = call.scratch((steps, batch, self.layers[0].shape[1]), FLOAT32)
        given: dict[str, Any] = {
            "fed": fed,
            "out": out,
            "spaces": call.scratch((cell.directions, batch, 2, cell.states, cell.padded), FLOAT32),
            "lengths": 0 if call.op.sequence_length is None else call.inputs[-1],
            "firsts": list(call.inputs[1 : 1 + cell.states]),
            "lasts": lasts,
            "steps": steps,
            "batch": batch,
        }
        # Sequences share their loads of the weights, unless that would leave a thread idle.
        is_few = batch <= maximum(1, call.threads // cell.directions)
        for number, layer in enumerate(self.layers):
            yield from only_if(
                steps * batch > 0, self._feed(layer, out if number else x, fed, call)
            )
            given |= {"weights": layer.weights, "biases": layer.biases, "layer": number}
            for rows, is_chosen in ((1, is_few), (self.rows, negated(is_few))):
                if possible(is_chosen):
                    tasks = ceil_div(batch, rows) * cell.directions
                    cycles = 50 + steps * rows * cell.strips * (2 * cell.hidden + 100)
                    yield (self.kernels[rows].launch(tasks, cycles, **given).only_if(is_chosen))

    def _feed(self, layer: _Layer, x: Buffer, fed: Buffer, call: KernelCall) -> Iterator[Launch]:
        yield from layer.multiplier.launches(
            x, layer.packed, layer.shape, call._replace(outputs=[fed]), []
        )
