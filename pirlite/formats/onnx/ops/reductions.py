"""This module exports reductions, cumulative ops and sorting to ONNX."""

import math
from typing import Any

import numpy as np

from pirlite.dialects.pd_op.reductions import accumulator
from pirlite.formats.onnx.converters import Fields, converts
from pirlite.formats.onnx.graph import OnnxGraph, OnnxValue
from pirlite.formats.onnx.math import OnnxMath
from pirlite.runtime.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, is_half, kind_of
from pirlite.runtime.tensor_type import TensorType


def _axes(a: Fields) -> tuple[int, ...]:
    axes: tuple[int, ...] = a.op.axes(a.x.rank)
    return axes


def _count(g: OnnxGraph, x: OnnxValue, axes: Any) -> OnnxValue:
    return g.reduce("Prod", x.sizes().take(np.array(axes, INT64)), [0])


def _whole_sum(g: OnnxGraph, x: OnnxValue, axes: Any, keep: bool) -> Any:
    """Sums integers exactly.

    ONNX Runtime sums int64 as floats, so the high and low 32 bits are summed separately.
    """
    if x.dtype != INT64:
        return g.reduce("Sum", x.astype(INT64), axes, keep)
    low = x & (2**32 - 1)
    high_sum = g.reduce("Sum", (x - low) // 2**32, axes, keep) * 2**32
    return high_sum + g.reduce("Sum", low, axes, keep)


@converts("sum")
def _sum(g: OnnxGraph, a: Fields) -> Any:
    x = OnnxMath(g).cast(a.x, np.dtype(a.dtype)) if a.dtype else a.x
    if kind_of(x.dtype) != "f":
        return _whole_sum(g, x, _axes(a), a.keepdim)
    return g.reduce("Sum", x.astype(FLOAT32) if is_half(x.dtype) else x, _axes(a), a.keepdim)


@converts("mean")
def _mean(g: OnnxGraph, a: Fields) -> Any:
    x, axes = a.x, _axes(a)
    if x.dtype.kind != "f":
        total = _whole_sum(g, x, axes, a.keepdim)
        return total if x.dtype == BOOL else total // g("Max", _count(g, x, axes), g.scalar(1))
    if all(x.shape[axis] for axis in axes):
        return g.reduce("Mean", x, axes, a.keepdim)
    return g.reduce("Sum", x, axes, a.keepdim) / _count(g, x, axes).astype(x.dtype)


@converts("prod")
def _prod(g: OnnxGraph, a: Fields) -> OnnxValue:
    wide = a.x.astype(accumulator(a.x.dtype))
    return g.reduce("Prod", wide, _axes(a), a.keepdim)


def _any(g: OnnxGraph, x: OnnxValue, axes: Any, keep: bool) -> Any:
    return g.reduce("Sum", x.astype(FLOAT32), axes, keep) > 0


def extreme(g: OnnxGraph, kind: str, x: OnnxValue, axes: Any, keep: bool = False) -> OnnxValue:
    """Reduces with "Max" or "Min", propagating NaN."""
    if x.dtype.kind != "f":
        return g.reduce(kind, x.astype(INT32) if x.dtype == BOOL else x, axes, keep)
    return g.where(_any(g, x != x, axes, keep), math.nan, g.reduce(kind, x, axes, keep))


@converts("max min amax amin")
def _extreme(g: OnnxGraph, a: Fields) -> OnnxValue:
    return extreme(g, "Max" if a.op.IS_LARGEST else "Min", a.x, _axes(a), a.keepdim)


@converts("all any")
def _all_or_any(g: OnnxGraph, a: Fields) -> Any:
    if a.op.name == "pd_op.any":
        return _any(g, a.x != 0, _axes(a), a.keepdim)
    return ~_any(g, a.x == 0, _axes(a), a.keepdim)


@converts("logsumexp")
def _logsumexp(g: OnnxGraph, a: Fields) -> Any:
    x, axes = a.x.astype(FLOAT64), _axes(a)
    largest = g.reduce("Max", x, axes, keep=True)
    shift = g.where(OnnxMath(g).isfinite(largest), largest, 0)
    result = g("Log", g.reduce("Sum", g("Exp", x - shift), axes, keep=True)) + shift
    return result if a.keepdim else result.squeeze(*axes)


@converts("p_norm")
def _p_norm(g: OnnxGraph, a: Fields) -> OnnxValue:
    sizes, axes, m = g("Abs", a.x.astype(FLOAT64)), _axes(a), OnnxMath(g)
    if math.isinf(a.porder):
        found = extreme(g, "Max" if a.porder > 0 else "Min", sizes, axes, a.keepdim)
        return g.where(found < 0, 0, found)  # an empty maximum is 0
    if a.porder == 0:
        return g.reduce("Sum", (sizes != 0).astype(FLOAT64), axes, a.keepdim)
    return m.power(g.reduce("Sum", m.power(sizes, a.porder), axes, a.keepdim), 1 / a.porder)


def _with_an_axis(x: OnnxValue) -> OnnxValue:
    return x if x.rank else OnnxValue(x.g, x.reshape(1).name, x.dtype, (1,))


@converts("cumsum", computed="axis")
def _cumsum(g: OnnxGraph, a: Fields) -> OnnxValue:
    x = a.x.reshape(-1) if a.flatten or not a.x.rank else a.x
    wide = x.astype(accumulator(x.dtype))
    sums = g("CumSum", wide, g.scalar(a.axis), exclusive=int(a.exclusive), reverse=int(a.reverse))
    return sums if a.flatten or a.x.rank else sums.reshape()


@converts("cumprod")
def _cumprod(g: OnnxGraph, a: Fields) -> OnnxValue:
    """Scans in logarithmic steps: each iteration multiplies by elements twice as far back."""
    x = _with_an_axis(a.x)
    size, axis, sign = x.size(a.dim), a.dim % x.rank, 1 if a.reverse else -1
    wide = x.astype(accumulator(x.dtype))

    def shifted(term: OnnxValue, distance: Any) -> OnnxValue:
        at = g.range(size) + distance * sign
        is_inside = (at >= 0) & (at < size)
        moved = term.take(g.where(is_inside, at, 0), axis)
        return g.where(is_inside.unsqueeze(*range(1, x.rank - axis)), moved, 1)

    def step(turn: OnnxValue, given: list[OnnxValue]) -> tuple[OnnxValue, list[OnnxValue]]:
        products, distance = given
        return distance * 2 < size, [products * shifted(products, distance), distance * 2]

    types = [TensorType([None] * x.rank, wide.dtype), TensorType([1], INT64)]
    start = shifted(wide, 1) if a.exclusive else wide
    return g.loop(None, None, [start, g.ints(1)], types, step)[0].reshape(a.x.sizes())


def sort_key(g: OnnxGraph, x: OnnxValue, nan: float = math.inf) -> OnnxValue:
    """Returns a sort key in which NaN becomes `nan`, an infinity.

    For float32 input, real infinities of that sign become finite, so that NaN sorts beyond them.
    """
    if x.dtype.kind != "f":
        return x.astype(INT32) if x.dtype == BOOL else x
    wide = x.astype(FLOAT64)
    inside = g.where(wide == nan, math.copysign(1e300, nan), wide) if x.dtype == FLOAT32 else wide
    return g.where(x != x, nan, inside)


@converts("argmax argmin")
def _arg_extreme(g: OnnxGraph, a: Fields) -> OnnxValue:
    x, is_max = a.x.reshape(-1) if a.flatten else _with_an_axis(a.x), a.op.name.endswith("max")
    key, axis = sort_key(g, x, math.inf if is_max else -math.inf), 0 if a.flatten else a.axis
    found = g("ArgMax" if is_max else "ArgMin", key, axis=axis, keepdims=int(a.keepdims), to=INT64)
    return found.reshape(a.op.result.shape) if a.flatten else found


def _best(g: OnnxGraph, given: OnnxValue, count: Any, axis: int, largest: bool) -> list[OnnxValue]:
    x = _with_an_axis(given)
    inputs = [sort_key(g, x), g.ints(count)]
    _, order = g.several("TopK", inputs, [None, INT64], axis=axis, largest=int(largest))
    results = [g("GatherElements", x, order, axis=axis), order]
    return results if given.rank else [result.reshape() for result in results]


@converts("argsort")
def _argsort(g: OnnxGraph, a: Fields) -> list[OnnxValue]:
    return _best(g, a.x, a.x.size(a.axis) if a.x.rank else 1, a.axis, a.descending)


@converts("topk", computed="k")
def _topk(g: OnnxGraph, a: Fields) -> list[OnnxValue]:
    return _best(g, a.x, a.k if a.x.rank else 1, a.axis, a.largest)


@converts("unique")
def _unique(g: OnnxGraph, a: Fields) -> list[OnnxValue]:
    x = a.x.astype(INT64) if a.x.dtype.kind != "f" else a.x
    x, axis = (x, {"axis": a.axis[0]}) if a.axis else (x.reshape(-1), {})
    results = g.several("Unique", [x], [None, INT64, INT64, INT64], **axis)
    return [result for result, is_asked in zip(results, a.op.asked, strict=True) if is_asked]
