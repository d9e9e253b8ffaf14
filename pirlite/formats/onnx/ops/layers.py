"""This module exports matrix products, normalisations and recurrent layers to ONNX."""

from typing import Any

import numpy as np

from pirlite.formats.onnx.converters import Fields, converts
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.runtime.dtypes import FLOAT32, INT32, INT64


def _swapped(x: OnnxValue, is_transposed: bool) -> OnnxValue:
    last = x.rank - 1
    return x.transpose(*range(last - 1), last, last - 1) if is_transposed and last else x


@converts("matmul bmm")
def _matmul(g: OnnxGraph, a: Fields) -> OnnxValue:
    flags = (getattr(a, name, False) for name in ("transpose_x", "transpose_y"))
    x, y = map(_swapped, (a.x, a.y), flags)
    if x.rank > y.rank == 1:  # ONNX Runtime fuses a transpose with a product by a vector wrongly
        return g("MatMul", x, y.unsqueeze(-1)).squeeze(-1)
    return g("MatMul", x, y)


@converts("addmm")
def _addmm(g: OnnxGraph, a: Fields) -> Any:
    product = g("MatMul", a.x, a.y) * a.alpha
    return a.input * a.beta + product if a.beta else product


@converts("dot")
def _dot(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("MatMul", a.x.unsqueeze(-2), a.y.unsqueeze(-1)).squeeze(-2, -1)


@converts("einsum")
def _einsum(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g("Einsum", *a.x, equation=a.op.spelt_out([x.rank for x in a.x]))


@converts("softmax log_softmax")
def _softmax(g: OnnxGraph, a: Fields) -> OnnxValue:
    kind = "Softmax" if a.op.name == "pd_op.softmax" else "LogSoftmax"
    return g(kind, a.x, axis=a.axis) if a.x.rank else g(kind, a.x.reshape(1)).reshape()


def _moments(g: OnnxGraph, x: OnnxValue, axes: Any) -> tuple[OnnxValue, OnnxValue]:
    mean = g.reduce("Mean", x, axes, keep=True)
    centred = x - mean
    return mean, g.reduce("Mean", centred * centred, axes, keep=True)


@converts("batch_norm")
def _batch_norm(g: OnnxGraph, a: Fields) -> Any:
    x, vectors = a.x, [each.astype(a.x.dtype) for each in (a.scale, a.bias, a.mean, a.variance)]
    shape = a.op.channel_shape(x.rank)
    is_plain = all(each.rank == 1 for each in vectors) and x.rank - len(shape) == 1
    if is_plain and not a.op.measures_the_batch:
        return g("BatchNormalization", x, *vectors, epsilon=a.epsilon)
    scale, bias, mean, variance = (each.reshape(shape) for each in vectors)
    if a.op.measures_the_batch:
        mean, variance = _moments(g, x, [i for i in range(x.rank) if i != x.rank - len(shape)])
    return (x - mean) * (scale / g("Sqrt", variance + a.epsilon)) + bias


def _standardized(g: OnnxGraph, x: OnnxValue, axes: Any, epsilon: float) -> Any:
    mean, variance = _moments(g, x, axes)
    return (x - mean) / g("Sqrt", variance + epsilon)


def _affine(x: OnnxValue, a: Fields, shape: Any) -> OnnxValue:
    x = x if a.scale is None else x * a.scale.astype(x.dtype).reshape(shape)
    return x if a.bias is None else x + a.bias.astype(x.dtype).reshape(shape)


@converts("layer_norm")
def _layer_norm(g: OnnxGraph, a: Fields) -> OnnxValue:
    x, first = a.x, a.begin_norm_axis % a.x.rank
    shape = x.sizes(first) if None in x.shape[first:] else x.shape[first:]
    if x.dtype != FLOAT32:
        return _affine(_standardized(g, x, range(first, x.rank), a.epsilon), a, shape)
    scale = x.like(1).expand(shape) if a.scale is None else a.scale.astype(x.dtype).reshape(shape)
    bias = [] if a.bias is None else [a.bias.astype(x.dtype).reshape(shape)]
    return g("LayerNormalization", x, scale, *bias, axis=first, epsilon=a.epsilon)


@converts("instance_norm")
def _instance_norm(g: OnnxGraph, a: Fields) -> OnnxValue:
    result = _standardized(g, a.x, range(2, a.x.rank), a.epsilon)
    return _affine(result, a, [-1] + [1] * (a.x.rank - 2))


@converts("group_norm")
def _group_norm(g: OnnxGraph, a: Fields) -> OnnxValue:
    x, is_first = a.x, a.data_format == "NCHW"
    before, after = (x.sizes(0, 1), x.sizes(2)) if is_first else (x.sizes(0, -1), [])
    grouped = x.reshape(before, a.groups, x.size(1 if is_first else -1) // a.groups, after)
    axes = [axis for axis in range(1, x.rank + 1) if axis != (1 if is_first else x.rank - 1)]
    result = _standardized(g, grouped, axes, a.epsilon).reshape(x.sizes())
    return _affine(result, a, [-1] + [1] * (x.rank - 2) * is_first)


_CELLS = {
    # ONNX's op, the order in which it wants Paddle's gates, and its attributes.
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {}),
    "RNN_RELU": ("RNN", (0,), {}),
}


@converts("rnn")
def _rnn(g: OnnxGraph, a: Fields) -> list[Any]:
    (kind, gates, attributes), ways, hidden = _CELLS[a.mode], 1 + a.is_bidirec, a.hidden_size
    settings: dict[str, Any] = {"hidden_size": hidden, **attributes}
    settings |= {"direction": "bidirectional"} if a.is_bidirec else {}
    settings |= {"activations": ["Relu"] * ways} if a.mode == "RNN_RELU" else {}
    rows = np.concatenate([np.arange(hidden) + gate * hidden for gate in gates])
    lengths = a.sequence_length
    if lengths is not None:
        lengths = g("Min", g("Max", lengths.astype(INT64), [0]), a.x.size(0)).astype(INT32)

    def stacked(start: int) -> OnnxValue:
        """Stacks one of a layer's weights over the directions, in ONNX's gate order."""
        own = a.weight_list[start : start + 2 * ways : 2]
        return g.concat([weight.take(rows).unsqueeze(0) for weight in own], 0)

    flow, finals, biases = a.x, [], len(a.weight_list) // 2
    for first in range(0, a.num_layers * ways, ways):
        w, r, w_bias, r_bias = (stacked(2 * first + at) for at in (0, 1, biases, biases + 1))
        states = [state.part(first, first + ways) for state in a.pre_state]
        inputs = [flow, w, r, g.concat([w_bias, r_bias], 1), lengths, *states]
        flow, *last = g.several(kind, inputs, [None] * (1 + len(states)), **settings)
        flow = g("Reshape", flow.transpose(0, 2, 1, 3), [0, 0, ways * hidden])
        if lengths is not None:  # an empty sequence keeps its first state
            is_empty = (lengths == 0).unsqueeze(1)
            last = [g.where(is_empty, *pair) for pair in zip(states, last, strict=True)]
        finals.append(last)
    return [flow, tuple(g.concat(layers, 0) for layers in zip(*finals, strict=True))]
