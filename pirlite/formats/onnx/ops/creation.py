"""This module exports the ops that make constant, range or random tensors to ONNX."""

from typing import Any

from pirlite.dialects.pd_op.creation import as_element
from pirlite.formats.onnx.converters import Fields, converts, need
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.runtime.dtypes import FLOAT64, INT64


def _element(g: OnnxGraph, value: Any, a: Fields) -> OnnxValue:
    dtype = a.op.result.dtype
    if isinstance(value, OnnxValue):
        cast: OnnxValue = OnnxMath(g).cast(value.reshape(), dtype)
        return cast
    return g.constant(as_element(value, dtype))


@converts("full_with_tensor", computed="value shape")
def _full(g: OnnxGraph, a: Fields) -> OnnxValue:
    return _element(g, a.value, a).expand(a.shape)


@converts("full_like", computed="value")
def _full_like(g: OnnxGraph, a: Fields) -> OnnxValue:
    return _element(g, a.value, a).expand(a.x.sizes())


@converts("arange", computed="start end step")
def _arange(g: OnnxGraph, a: Fields) -> Any:
    bounds = a.start, a.end, a.step
    is_whole = all(x.dtype.kind != "f" if isinstance(x, OnnxValue) else x == int(x) for x in bounds)
    start, end, step = (g.scalar(x, INT64 if is_whole else FLOAT64) for x in bounds)
    if is_whole:
        return g("Range", start, end, step)
    steps = g.range(g("Ceil", (end - start) / step)).astype(FLOAT64)
    return OnnxMath(g).cast(start + steps * step, a.op.result.dtype)


@converts("linspace", computed="start stop number")
def _linspace(g: OnnxGraph, a: Fields) -> Any:
    start, stop = (_element(g, x, a).astype(FLOAT64) for x in (a.start, a.stop))
    at, last = g.range(a.number).astype(FLOAT64), g.scalar(a.number, FLOAT64) - 1
    step = (stop - start) / g("Max", last, last.like(1))
    is_first_half = (at == 0) | (at < g("Floor", (last + 1) / 2))
    points = g.where(is_first_half, start + step * at, stop - step * (last - at))
    return OnnxMath(g).cast(points, a.op.result.dtype)


@converts("eye", computed="num_rows num_columns")
def _eye(g: OnnxGraph, a: Fields) -> Any:
    rows, columns = g.scalar(a.num_rows), g.scalar(a.num_columns)
    return g.range(rows).unsqueeze(1) == g.range(g.where(columns == -1, rows, columns))


def _drawn(g: OnnxGraph, kind: str, shape: Any) -> OnnxValue:
    """Draws random float64s. They come from the ONNX runtime's generator, not from pirlite's."""
    return g(f"Random{kind}Like", g.scalar(0, FLOAT64).expand(shape))


@converts("uniform", computed="shape min max")
def _uniform(g: OnnxGraph, a: Fields) -> Any:
    need(not a.seed, "with a seed")
    low, high = g.scalar(a.min, FLOAT64), g.scalar(a.max, FLOAT64)
    return low + _drawn(g, "Uniform", a.shape) * (high - low)


@converts("gaussian", computed="shape")
def _gaussian(g: OnnxGraph, a: Fields) -> Any:
    need(not a.seed, "with a seed")
    return _drawn(g, "Normal", a.shape) * a.std + a.mean


@converts("randint", computed="shape")
def _randint(g: OnnxGraph, a: Fields) -> Any:
    return g("Floor", _drawn(g, "Uniform", a.shape) * (a.high - a.low)).astype(INT64) + a.low


@converts("randperm")
def _randperm(g: OnnxGraph, a: Fields) -> OnnxValue:
    return g.several("TopK", [_drawn(g, "Uniform", [a.n]), [a.n]], [None, INT64])[1]


@converts("bernoulli")
def _bernoulli(g: OnnxGraph, a: Fields) -> Any:
    return _drawn(g, "Uniform", a.x.sizes()) < a.x.astype(FLOAT64)
