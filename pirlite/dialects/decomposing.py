"""These helpers are shared by the decompositions of built-in ops. `b` is always a builder."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import is_half

Rule = TypeVar("Rule", bound=Callable[..., Value | None])


def in_float32(decomposition: Rule) -> Rule:
    """Makes a decomposition compute 16-bit floats in float32, and cast the result back.

    The op itself rounds only once, so its decomposition must not round after each step.
    """

    @functools.wraps(decomposition)
    def widening(op: Any, b: Any, *operands: Any) -> Value | None:
        def widened(x: Value | None) -> Value | None:
            return b.cast(x, "float32") if x is not None and is_half(x.dtype) else x

        dtype = flatten(operands)[0].dtype
        result = decomposition(op, b, *map_nested(widened, operands))
        return b.cast(result, dtype) if result is not None and is_half(dtype) else result

    return cast(Rule, widening)


def size_of(b: Any, x: Value, axis: int) -> Any:
    """Returns the size of an axis: an int if it is static, or else a value read at run time."""
    size = x.shape[axis]
    return b.shape64(x)[axis] if size is None else size


def with_size(b: Any, x: Value, axis: int, size: Any) -> Value:
    """Returns x, with a run-time check that `axis` has `size`.

    The check keeps a later op from broadcasting that axis. `canonicalize` drops the check where the
    sizes are equal by construction.
    """
    if isinstance(size, int) and x.shape[axis] == size:
        return x
    sizes: list[Any] = [known or 0 for known in x.shape]
    sizes[axis] = size
    return cast(Value, b.reshape(x, sizes))


def with_equal_sizes(b: Any, x: Value, y: Value, axes: range) -> tuple[Value, Value]:
    """Returns x and y, with run-time checks that their sizes agree on `axes`.

    A weight is returned unchanged.
    """
    for axis in axes:
        if y.shape[axis] is None:
            y = with_size(b, y, axis, size_of(b, x, axis))
        else:
            x = with_size(b, x, axis, y.shape[axis])
    return x, y
