"""This op runs recurrent layers."""

from typing import Literal, TypeVar

import numpy as np

from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Indices, Vector
from pirlite.ir.op import Op
from pirlite.ir.types import Type, VectorType, expect_float, expect_one_dtype, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

T = TypeVar("T")

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


class Rnn(Op, name="pd_op.rnn"):
    """Runs layers of LSTM, GRU or plain RNN cells over x, which is [steps, batch, features].

    `pre_state` holds the initial hidden state and, for an LSTM, the initial cell state.
    `weight_list` has the input and the hidden matrix of each layer and direction, and then their
    biases in the same order. The results are the last layer's outputs, and a vector of the final
    states.
    """

    x: Value
    pre_state: Vector
    weight_list: Vector
    sequence_length: Indices | None = None
    dropout_prob: Float32 = 0.0
    is_bidirec: bool = False
    input_size: int = 10
    hidden_size: int = 100
    num_layers: int = 1
    mode: Literal["LSTM", "GRU", "RNN_TANH", "RNN_RELU"] = "RNN_TANH"
    seed: int = 0
    is_test: bool = True

    @property
    def directions(self) -> int:
        return 2 if self.is_bidirec else 1

    def infer(
        self, x: TensorType, states: VectorType, weights: VectorType, lengths: TensorType | None
    ) -> list[Type]:
        is_inference = self.is_test or not self.dropout_prob or self.num_layers == 1
        expect(is_inference, "is_test = true (export the model in eval mode)", "false")
        expect_float(x)
        expect_one_dtype(x, *states.elements, *weights.elements)
        steps, batch, _ = same_shape("x and its layout", x.shape, (None, None, self.input_size))
        cells, hidden = self.num_layers * self.directions, self.hidden_size
        wanted = 2 if self.mode == "LSTM" else 1
        expect(len(states.elements) == wanted, f"{wanted} states", len(states.elements))
        expect(
            0 < 4 * cells == len(weights.elements), f"{4 * cells} weights", len(weights.elements)
        )
        state = same_shape("states", (cells, batch, hidden), *(x.shape for x in states.elements))
        if lengths:
            same_shape("the batch and sequence_length", (batch,), lengths.shape)
        rows = GATES[self.mode] * hidden
        for cell in range(cells):
            inputs = self.input_size if cell < self.directions else hidden * self.directions
            shapes = [(rows, inputs), (rows, hidden), (rows,), (rows,)]
            for given, shape in zip(of_cell(weights.elements, cell), shapes, strict=True):
                same_shape(f"weights of cell {cell} and their layout", given.shape, shape)
        outputs = x.with_shape((steps, state[1], hidden * self.directions))
        return [outputs, VectorType([x.with_shape(state)] * wanted)]

    def reference(
        self, x: Array, states: tuple[Array, ...], weights: tuple[Array, ...], lengths: Array | None
    ) -> list[Array | tuple[Array, ...]]:
        steps = np.arange(len(x))[:, None, None]
        is_live = steps < (len(x) if lengths is None else lengths[:, None])
        flow, final = widened(x), np.stack([widened(state) for state in states], 1)
        for layer in range(self.num_layers):
            halves = []
            for direction in range(self.directions):
                cell = layer * self.directions + direction
                order = slice(None, None, 1 - 2 * direction)
                own = [widened(weight) for weight in of_cell(weights, cell)]
                halves.append(self._sweep(flow[order], is_live[order], final[cell], own)[order])
            flow = np.concatenate(halves, -1)
        return [flow.astype(x.dtype), tuple(final.swapaxes(0, 1).astype(x.dtype))]

    def _sweep(self, x: Array, is_live: Array, state: Array, weights: list[Array]) -> Array:
        """Runs one cell over all steps, updates `state` in place, and returns the outputs.

        Past the end of a sequence, its state is kept and its output is 0.
        """
        input_matrix, hidden_matrix, input_bias, hidden_bias = weights
        outputs = np.empty((*x.shape[:2], self.hidden_size), x.dtype)
        for step, fed_in in enumerate(x @ input_matrix.T + input_bias):
            new = self._step(fed_in, state[0] @ hidden_matrix.T + hidden_bias, state)
            state[...] = np.where(is_live[step], new, state)
            outputs[step] = np.where(is_live[step], new[0], 0)
        return outputs

    def _step(self, fed_in: Array, fed_back: Array, state: Array) -> list[Array]:
        total = fed_in + fed_back
        if self.mode == "LSTM":
            admit, keep, news, emit = np.split(total, 4, -1)
            memory = _sigmoid(keep) * state[1] + _sigmoid(admit) * np.tanh(news)
            return [_sigmoid(emit) * np.tanh(memory), memory]
        if self.mode == "GRU":
            reset, keep, _ = np.split(_sigmoid(total), 3, -1)
            last = slice(2 * self.hidden_size, None)
            news = np.tanh(fed_in[:, last] + reset * fed_back[:, last])
            return [(state[0] - news) * keep + news]
        return [np.tanh(total) if self.mode == "RNN_TANH" else np.maximum(total, 0)]

    @staticmethod
    def samples() -> Samples:
        for mode, gates in GATES.items():
            matrices, biases = [weight(3 * gates, 4), weight(3 * gates, 3)], [weight(3 * gates)] * 4
            yield {
                "x": fed(5, 2, 4),
                "pre_state": [weight(2, 2, 3)] * (2 if mode == "LSTM" else 1),
                "weight_list": matrices * 2 + biases,
                "sequence_length": np.array([5, 3], "int32") if gates > 1 else None,
                "is_bidirec": True,
                "input_size": 4,
                "hidden_size": 3,
                "mode": mode,
            }


def of_cell(weights: tuple[T, ...], cell: int) -> tuple[T, ...]:
    """Returns the input matrix, hidden matrix and two biases of one layer and direction."""
    biases = len(weights) // 2
    return weights[2 * cell :][:2] + weights[biases + 2 * cell :][:2]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))
