"""This module imports the ONNX ops that make constants, ranges and random numbers."""

import struct
from typing import Any

import numpy as np

from pirlite.formats.onnx.known import are_constant
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.formats.onnx.tensors import dtype_called, supported
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT64, kind_of
from pirlite.runtime.errors import expect


@imports("Constant")
def constant(n: Node) -> Any:
    expect(len(n.attributes) == 1, "one attribute with the value", len(n.attributes))
    (name,) = n.attributes
    need("string" not in name, "of strings")
    return (
        n[name]
        if name.endswith("value")
        else np.array(n[name], INT64 if "int" in name else FLOAT32)
    )


def filled(n: Node, shape: list[Any], number: Any, dtype: Any) -> Value:
    """Returns a tensor filled with `number`. The sizes in `shape` may be computed."""
    is_fixed = are_constant(shape) and min(shape, default=0) >= 0
    result: Value = (
        n.b.full(shape, number, dtype) if is_fixed else n.b.full_with_tensor(number, shape, dtype)
    )
    return result


@imports("ConstantOfShape")
def constant_of_shape(n: Node, shape: Value) -> Any:
    value = n.get("value", np.zeros(1, FLOAT32))
    return filled(n, n.known.entries(shape), value.item(), supported(value.dtype))


@imports("Range", ignoring="stash_type", takes_halves=True)
def range_(n: Node, *bounds: Value) -> Any:
    dtype = bounds[0].dtype
    if kind_of(dtype) != "f":
        start, end, step = map(n.known.entry, bounds)
    else:
        start, end, step = (n.known.number(x) or x.astype("float64") for x in bounds)
    return n.b.arange(start, end, step, dtype)


@imports("EyeLike", takes_halves=True)
def eye_like(n: Node, x: Value) -> Any:
    rows, columns = (n.b.arange(0, size) for size in n.known.sizes(x))
    return (rows[:, None] + n["k"] == columns).astype(_dtype(n, x))


def _dtype(n: Node, like: Value | None) -> Any:
    return like.dtype if like is not None and n.get("dtype") is None else dtype_called(n["dtype"])


@imports("RandomNormal RandomNormalLike RandomUniform RandomUniformLike", takes_halves=True)
def random(n: Node, like: Value | None = None) -> Any:
    shape, given = n["shape"] if like is None else n.known.sizes(like), n.get("seed")
    seed = 0 if given is None else struct.unpack("<i", struct.pack("<f", given))[0] or 1
    if "Normal" in n.kind:
        return n.b.gaussian(shape, n["mean"], n["scale"], seed, _dtype(n, like))
    return n.b.uniform(shape, n["low"], n["high"], _dtype(n, like), seed)


@imports("Bernoulli", takes_halves=True)
def bernoulli(n: Node, x: Value) -> Any:
    """Imports `Bernoulli` directly, because ONNX's function body reverses the comparison."""
    return (n.b.uniform(n.known.sizes(x), dtype=x.dtype) < x).astype(_dtype(n, x))
