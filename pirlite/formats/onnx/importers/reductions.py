"""This module imports ONNX's reductions and cumulative ops, whose axes may be computed."""

from typing import Any

import numpy as np

from pirlite.formats.onnx.importers.elementwise import is_float
from pirlite.formats.onnx.importers.shapes import listed
from pirlite.formats.onnx.known import are_constant
from pirlite.formats.onnx.node import Node, imports, need
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, FLOAT64, DType


def lowest(dtype: DType) -> Any:
    """Returns the identity of `max` for the dtype."""
    return False if dtype == BOOL else int(np.iinfo(dtype).min) if dtype.kind in "iu" else -np.inf


def _highest(dtype: DType) -> Any:
    return True if dtype == BOOL else int(np.iinfo(dtype).max) if dtype.kind in "iu" else np.inf


class _Reducer:
    """Applies reductions with a node's axes, `keepdims` and `noop_with_empty_axes`."""

    def __init__(self, n: Node, axes: Value | None) -> None:
        self.n, self.axes, self.keeps = n, listed(n, "axes", axes) or [], bool(n["keepdims"])
        self.is_idle = bool(n.get("noop_with_empty_axes")) and not self.axes

    def __call__(self, name: str, x: Value, *, keeps: bool = False) -> Any:
        if self.is_idle:
            return x
        b, keeps = self.n.b, keeps or self.keeps
        if name in ("max", "min") and 0 in x.shape:
            total = b.sum(x, self.axes, keepdim=keeps)
            return b.full_like(total, (lowest if name == "max" else _highest)(x.dtype), x.dtype)
        keeps_dtype = {"dtype": x.dtype} if name == "sum" and not is_float(x) else {}
        return getattr(b, name)(x, self.axes, keepdim=keeps, **keeps_dtype)


@imports("ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin")
def reduce(n: Node, x: Value, axes: Value | None = None) -> Any:
    return _Reducer(n, axes)(n.kind.removeprefix("Reduce").lower(), x)


@imports("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum")
def reduce_by_sum(n: Node, x: Value, axes: Value | None = None) -> Any:
    has_root_or_log = n.kind in ("ReduceL2", "ReduceLogSum") and not is_float(x)
    wide = x.astype(FLOAT64) if has_root_or_log else x
    terms = {"ReduceL1": abs, "ReduceLogSum": n.b.assign}.get(n.kind, n.b.square)(wide)
    finish = {"ReduceL2": n.b.sqrt, "ReduceLogSum": n.b.log}.get(n.kind, n.b.assign)
    return finish(_Reducer(n, axes)("sum", terms)).astype(x.dtype)


@imports("ReduceLogSumExp")
def reduce_log_sum_exp(n: Node, x: Value, axes: Value | None = None) -> Any:
    over, wide = _Reducer(n, axes), x if is_float(x) else x.astype(FLOAT64)
    if are_constant(over.axes):
        return over("logsumexp", wide).astype(x.dtype)
    largest = over("max", wide, keeps=True)
    shift = n.b.where(n.b.isfinite(largest), largest, 0)
    return (n.b.log(over("sum", n.b.exp(wide - shift))) + over("sum", shift)).astype(x.dtype)


@imports("ArgMax ArgMin")
def arg_extreme(n: Node, x: Value) -> Any:
    axis, pick = n["axis"], getattr(n.b, n.kind.lower())
    if not n.get("select_last_index"):
        return pick(x, axis, bool(n["keepdims"]))
    return n.known.size(x, axis) - 1 - pick(n.b.flip(x, axis), axis, bool(n["keepdims"]))


@imports("CumSum")
def cum_sum(n: Node, x: Value, axis: Value) -> Any:
    return n.b.cumsum(x, n.known.entry(axis), False, bool(n["exclusive"]), bool(n["reverse"]))


@imports("CumProd")
def cum_prod(n: Node, x: Value, axis: Value) -> Any:
    """Imports `CumProd`. `cumprod` needs a constant axis, so a computed axis selects a branch."""
    chosen = n.known.entry(axis)
    need(x.ndim, "of a single number")

    def along(first: int) -> Any:
        def own() -> Any:
            return n.b.cumprod(x, first, bool(n["exclusive"]), bool(n["reverse"]))

        if isinstance(chosen, int) or first == x.ndim - 1:
            return own()
        return n.b.if_(chosen % x.ndim == first, own, lambda: along(first + 1))

    return along(chosen if isinstance(chosen, int) else 0)
