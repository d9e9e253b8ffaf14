"""Helpers for the decompositions of pirlite's own ops. `b` is a builder."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import is_half

Rule = TypeVar("Rule", bound=Callable[..., Value | None])


def in_float32(decomposition: Rule) -> Rule:
    """An op on 16-bit floats rounds once, so all of its decomposition works in float32."""

    @functools.wraps(decomposition)
    def widening(op: Any, b: Any, *operands: Any) -> Value | None:
        def widened(x: Value | None) -> Value | None:
            return b.cast(x, "float32") if x is not None and is_half(x.dtype) else x

        dtype = flatten(operands)[0].dtype
        result = decomposition(op, b, *map_nested(widened, operands))
        return b.cast(result, dtype) if result is not None and is_half(dtype) else result

    return cast(Rule, widening)


def size_of(b: Any, x: Value, axis: int) -> Any:
    """An integer if the program fixes it, and else a value."""
    size = x.shape[axis]
    return b.shape64(x)[axis] if size is None else size


def with_size(b: Any, x: Value, axis: int, size: Any) -> Value:
    """x, and an error unless that axis has that size. It keeps a later op from broadcasting it.

    `canonicalize` drops the check where the sizes are equal by construction.
    """
    if isinstance(size, int) and x.shape[axis] == size:
        return x
    sizes: list[Any] = [known or 0 for known in x.shape]
    sizes[axis] = size
    return cast(Value, b.reshape(x, sizes))


def with_equal_sizes(b: Any, x: Value, y: Value, axes: range) -> tuple[Value, Value]:
    """x and y, and an error unless they agree on those axes. A weight stays as it is."""
    for axis in axes:
        if y.shape[axis] is None:
            y = with_size(b, y, axis, size_of(b, x, axis))
        else:
            x = with_size(b, x, axis, y.shape[axis])
    return x, y
