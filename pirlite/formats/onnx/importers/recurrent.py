"""This module imports ONNX's RNN, GRU and LSTM.

A node becomes an `rnn` op if that op supports its cell, and otherwise a `while` over the steps.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pirlite.formats.onnx.importers.creation import filled
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT64
from pirlite.runtime.errors import expect

_DEFAULT_ACTIVATIONS = {
    "RNN": ["Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
}
_RNN_MODES = {"RNN": ("RNN_TANH", [0]), "GRU": ("GRU", [1, 0, 2]), "LSTM": ("LSTM", [0, 2, 3, 1])}
"""For each ONNX op, the mode of `rnn` and the indices of ONNX's gates in `rnn`'s order."""
_MOST_STEPS_FROM_A_WEIGHT = 8
_Activation = Callable[[Value], Any]


class _DirectionWeights(NamedTuple):
    """One direction's weights. `recurrent` is [hidden, gates * hidden]."""

    recurrent: Value
    recurrent_bias: Value | None
    peepholes: Value | None
    activations: list[_Activation]


@imports("RNN GRU LSTM", ignoring="hidden_size")
def recurrent(
    n: Node,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_hidden: Value | None = None,
    first_memory: Value | None = None,
    peepholes: Value | None = None,
) -> Any:
    orders = n.choice("direction", {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]})
    expect(w.shape[0] in (None, len(orders)), f"weights for {len(orders)} directions", w.type)
    is_batch_first, activations = bool(n.get("layout")), list(_activations(n, len(orders)))
    steps = x.swapaxes(0, 1) if is_batch_first else x
    zeros = filled(n, [len(orders), n.known.size(steps, 1), n.known.size(r, 2)], 0, steps.dtype)
    states = [
        zeros if given is None else (given.swapaxes(0, 1) if is_batch_first else given)
        for given in (first_hidden, first_memory)[: 1 + (n.kind == "LSTM")]
    ]
    if orders[0] > 0 and peepholes is None and _suits_rnn(n, [w, r, bias]):
        outputs, *finals = _as_rnn(n, steps, w, r, bias, states, lengths)
    else:
        count, results = len(activations) // len(orders), []
        for at, order in enumerate(orders):
            fed = n.b.matmul(steps, w[at], transpose_y=True)
            biases = [None, None] if bias is None else n.b.split_with_num(bias[at], 2)
            own = None if peepholes is None else peepholes[at]
            cell = _DirectionWeights(r[at].T, biases[1], own, activations[at * count :][:count])
            fed = fed if bias is None else fed + biases[0]
            results.append(_sweep(n, cell, fed, [state[at] for state in states], lengths, order))
        sweeps, *lasts = zip(*results, strict=True)
        outputs, finals = n.b.stack(list(sweeps), 1), [n.b.stack(list(last)) for last in lasts]
    if lengths is not None:
        # In ONNX Runtime, an empty sequence's final states are zero, not its initial states.
        finals = [n.b.where(lengths[:, None] > 0, final, 0) for final in finals]
    if is_batch_first:
        return [outputs.transpose(2, 0, 1, 3), *(final.swapaxes(0, 1) for final in finals)]
    return [outputs, *finals]


def _suits_rnn(n: Node, weights: list[Value | None]) -> bool:
    """Whether `rnn` applies: it has only the standard cells, and prepacks float32 weights."""
    usual = _DEFAULT_ACTIVATIONS[n.kind]
    is_usual = list(n.get("activations") or usual) in (usual, usual * 2) and n.get("clip") is None
    if not is_usual or n.get("input_forget") or (n.kind == "GRU" and not n["linear_before_reset"]):
        return False
    given = [x for x in weights if x is not None]
    return all(x.dtype == FLOAT32 and all(x.shape) and _is_fixed(x) for x in given)


def _is_fixed(value: Value) -> bool:
    """Whether the value derives only from constants. Exporters often reorder gates with ops."""
    values = {value}
    for _ in range(_MOST_STEPS_FROM_A_WEIGHT):
        makers = [x.producer for x in values if not (x.producer and x.producer.is_constant)]
        if not all(op and op.inputs and not (op.has_effect or op.regions) for op in makers):
            return False
        values = {x for op in makers if op for x in op.inputs}
    return not values


def _as_rnn(
    n: Node,
    steps: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    states: list[Value],
    lengths: Value | None,
) -> list[Value]:
    (mode, gates), (directions, rows, hidden) = _RNN_MODES[n.kind], r.tensor_type.sizes
    both = filled(n, [directions, 2 * rows], 0, FLOAT32) if bias is None else bias

    def in_order(x: Value) -> Any:
        return n.b.concat([x[gate * hidden : (gate + 1) * hidden] for gate in gates])

    expect(rows == w.shape[1] == len(gates) * hidden, f"weights of {len(gates)} gates", w.type)
    expect(both.shape == (directions, 2 * rows), f"two biases for each of {rows} rows", both.type)
    matrices = [in_order(x[at]) for at in range(directions) for x in (w, r)]
    biases = [in_order(both[at, start:]) for at in range(directions) for start in (0, rows)]
    sizes = {"input_size": w.shape[2], "hidden_size": hidden, "is_bidirec": directions == 2}
    joined, *finals = n.b.rnn(steps, states, matrices + biases, lengths, mode=mode, **sizes)
    outputs = n.b.stack(
        [joined[..., at * hidden : (at + 1) * hidden] for at in range(directions)], 1
    )
    return [outputs, *finals]


def _sweep(
    n: Node,
    cell: _DirectionWeights,
    fed: Value,
    states: list[Value],
    lengths: Value | None,
    order: int,
) -> list[Value]:
    """Runs one direction as a loop, and returns each step's output and the final states.

    Past the end of a sequence the output is 0.
    """
    b, (count, batch, _) = n.b, n.known.sizes(fed)
    advance: Any = {"RNN": _plain_step, "GRU": _gru_step, "LSTM": _lstm_step}[n.kind]

    def step(turn: Value, outputs: Value, *states: Value) -> list[Value]:
        at = turn if order > 0 else count - 1 - turn
        following = advance(n, cell, fed[at], *states)
        output = following[0]
        if lengths is not None:
            is_live = at < lengths.astype(INT64)[:, None]
            output = b.where(is_live, output, 0)
            following = [b.where(is_live, *pair) for pair in zip(following, states, strict=True)]
        return [
            turn + 1,
            b.set_value_with_tensor(outputs, output, [at], [at + 1], [1], [0]),
            *following,
        ]

    empty = filled(n, [count, batch, n.known.size(cell.recurrent, 0)], 0, fed.dtype)
    results: list[Value] = b.while_(lambda turn, *_: turn < count, step, [0, empty, *states])
    return results[1:]


def _fed_back(cell: _DirectionWeights, hidden: Value, columns: slice = slice(None)) -> Value:
    product = hidden @ cell.recurrent[:, columns]
    return product if cell.recurrent_bias is None else product + cell.recurrent_bias[columns]


def _plain_step(n: Node, cell: _DirectionWeights, fed: Value, hidden: Value) -> list[Value]:
    return [cell.activations[0](fed + _fed_back(cell, hidden))]


def _gru_step(n: Node, cell: _DirectionWeights, fed: Value, hidden: Value) -> list[Value]:
    (gate, squash), edge = cell.activations, 2 * n.known.size(cell.recurrent, 0)
    update, reset = n.b.split_with_num(
        gate(fed[:, :edge] + _fed_back(cell, hidden, slice(edge))), 2, 1
    )
    if n["linear_before_reset"]:
        fed_back = reset * _fed_back(cell, hidden, slice(edge, None))
    else:
        fed_back = _fed_back(cell, reset * hidden, slice(edge, None))
    return [(1 - update) * squash(fed[:, edge:] + fed_back) + update * hidden]


def _lstm_step(
    n: Node, cell: _DirectionWeights, fed: Value, hidden: Value, memory: Value
) -> list[Value]:
    gate, squash, finish = cell.activations
    admit, emit, keep, news = n.b.split_with_num(fed + _fed_back(cell, hidden), 4, 1)
    if cell.peepholes is not None:
        of_admit, of_emit, of_keep = n.b.split_with_num(cell.peepholes, 3)
        admit, keep = admit + of_admit * memory, keep + of_keep * memory
    admitted = gate(admit)
    memory = (1 - admitted if n["input_forget"] else gate(keep)) * memory + admitted * squash(news)
    emit = emit if cell.peepholes is None else emit + of_emit * memory
    return [gate(emit) * finish(memory), memory]


def _activations(n: Node, directions: int) -> Iterator[_Activation]:
    """Yields the node's activations, which consume the alpha and beta lists in order."""
    b, usual, limit = n.b, _DEFAULT_ACTIVATIONS[n.kind], n.get("clip")
    names = (n.get("activations") or usual * directions)[: len(usual) * directions]
    expect(len(names) == len(usual) * directions, f"{len(usual)} activations a direction", names)
    alphas, betas = iter(n.get("activation_alpha", ())), iter(n.get("activation_beta", ()))
    known: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
        "relu": (b.relu, ()),
        "tanh": (b.tanh, ()),
        "sigmoid": (b.sigmoid, ()),
        "softsign": (b.softsign, ()),
        "softplus": (b.softplus, ()),
        "leakyrelu": (b.leaky_relu, (0.01,)),
        "thresholdedrelu": (b.thresholded_relu, (1.0,)),
        "elu": (b.elu, (1.0,)),
        "hardsigmoid": (b.hardsigmoid, (0.2, 0.5)),
        "affine": (b.scale, (1.0, 0.0)),
        "scaledtanh": (lambda x, alpha, beta: b.tanh(x * beta) * alpha, (1.0, 1.0)),
    }
    for position, name in enumerate(names):
        need(name.lower() in known, f"with the activation {name}")
        function, defaults = known[name.lower()]
        numbers = list(map(next, (alphas, betas), defaults))
        # ONNX Runtime does not clip an LSTM's memory before its last activation.
        yield functools.partial(
            _activated, function, numbers, None if position % len(usual) == 2 else limit
        )


def _activated(
    function: Callable[..., Any], numbers: list[float], limit: float | None, x: Value
) -> Any:
    return function(x if limit is None else x.clip(-limit, limit), *numbers)
