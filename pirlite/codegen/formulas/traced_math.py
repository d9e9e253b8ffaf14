"""Defines the `m` with which an op's formula is traced. It has NumPy's names and builds a graph."""

import functools
import math
from typing import Any

import numpy as np

from pirlite.codegen.formulas import elementary, halves
from pirlite.codegen.formulas.graph import Graph, NotGenerated, Term, require
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64, DType, converted, is_half


class TracedMath:
    def __init__(self, graph: Graph, dtype: DType) -> None:
        self._graph, self._dtype = graph, FLOAT32 if is_half(dtype) else dtype

    def __getattr__(self, name: str) -> Any:
        if name in elementary.FUNCTIONS:
            return functools.partial(self._elementary, name)
        if name in ("sqrt", "floor", "ceil", "trunc", "rint"):
            return lambda x: _floats(x)[0].apply(name)
        raise NotGenerated

    def _elementary(self, name: str, *operands: Any) -> Any:
        first, *rest = terms = _floats(*operands)
        if first.dtype == FLOAT32:
            return elementary.FUNCTIONS[name](*terms)
        return first.apply("libm", *rest, detail=name.replace("power", "pow"))

    def where(self, condition: Any, x: Any, y: Any) -> Term:
        require(isinstance(condition, Term))
        if not isinstance(x, Term) and not isinstance(y, Term):
            # NumPy makes two floats float64. The op's own dtype does as well, if it holds them.
            numbers = np.array([x, y])
            dtype = self._dtype if numbers.dtype == FLOAT64 else numbers.dtype
            require((np.isfinite(converted(numbers, dtype)) == np.isfinite(numbers)).all())
            x = self._graph.constant(x, dtype)
        chosen: Term = condition.choose(x, y)
        return chosen

    def cast(self, x: Term, dtype: DType) -> Term:
        """Converts to `dtype`. A 16-bit float is held as a float32 that has been rounded."""
        return halves.from_bits(halves.to_bits(x, dtype), dtype) if is_half(dtype) else x.to(dtype)

    def abs(self, x: Term) -> Term:
        return abs(x)

    def sign(self, x: Term) -> Any:
        negative = x.like(-1) if x.dtype.kind != "u" else x
        return (x > 0).choose(1, (x < 0).choose(negative, (x == 0).choose(0, x)))

    def isnan(self, x: Term) -> Any:
        return x != x

    def isinf(self, x: Term) -> Any:
        return abs(x) == math.inf if x.dtype.kind == "f" else x != x

    def isfinite(self, x: Term) -> Any:
        return abs(x) < math.inf if x.dtype.kind == "f" else x == x

    def floor_divide(self, x: Term, y: Term) -> Any:
        return _divided(x, y)[0]

    def remainder(self, x: Term, y: Term) -> Any:
        return _divided(x, y)[1]

    def extern(self, name: str, result: DType, *arguments: Term) -> Term:
        return self._graph.add("extern", result, *arguments, detail=name)

    # Along the row.

    def row_length(self) -> Term:
        return self._graph.add("length", INT64)

    def row_sum(self, x: Term) -> Term:
        """Sums along the row, in float64 or int64."""
        return _wide(x).apply("reduce", detail="add")

    def row_mean(self, x: Term) -> Any:
        return (self.row_sum(*_floats(x)) / self.row_length().to(FLOAT64)).to(x.dtype)

    def row_max(self, x: Term) -> Term:
        """Returns the maximum along the row, skipping NaN."""
        return x.apply("reduce", detail="max")

    def row_min(self, x: Term) -> Term:
        return x.apply("reduce", detail="min")


def _floats(*operands: Any) -> list[Term]:
    model = next((x for x in operands if isinstance(x, Term)), None)
    if model is None or model.dtype.kind != "f":
        raise NotGenerated
    return list(map(model.like, operands))


def _wide(x: Term) -> Term:
    return x.to(FLOAT64 if x.dtype.kind == "f" else INT64)


def _divided(x: Term, y: Any) -> tuple[Any, Any]:
    """Returns the floored quotient and the remainder.

    Divisors of 0 and -1 are handled apart: the processor traps on 0, and may trap on -1.
    """
    require(isinstance(x, Term) and x.dtype.kind in "iu")
    y = x.like(y)
    is_minus_one = y == -1 if x.dtype.kind == "i" else y != y
    safe = ((y == 0) | is_minus_one).choose(1, y)
    truncated = x.apply("div", safe)
    left = x - truncated * safe
    is_over = (left != 0) & ((left < 0) ^ (y < 0))
    quotient = is_minus_one.choose(-x, is_over.choose(truncated - 1, truncated))
    return (y == 0).choose(0, quotient), is_over.choose(left + y, left)
