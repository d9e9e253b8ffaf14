"""This module converts the legacy ops that read or write slices."""

import math
from typing import Any

from pirlite.formats.paddle_legacy.converters.creation import listed_values
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.ir.types import ArrayType, normal_axes
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.errors import expect

_BEFORE_THE_FIRST = -(2**31)


def _bounds(op: Operation, name: str) -> list[Any]:
    """Returns the op's starts, ends or steps: an integer or an int64 scalar for each axis."""
    slot, count = f"{name.title()}Tensor", len(op.get("axes"))
    given = op.argument(f"{slot} {slot}List[] {name}", [])
    entries = op.b.unstack(given.flatten(), 0, count) if isinstance(given, Value) else given
    entries = entries or [1] * count * (name == "steps")
    expect(len(entries) == count, f"{name} for each of {count} axes", len(entries))
    return list(map(_scalar, entries))


def _scalar(entry: Any) -> Any:
    if not isinstance(entry, Value):
        return entry
    if entry.literal is not None:
        return entry.literal.item()
    entry = entry.reshape([]) if entry.ndim else entry
    return entry if entry.dtype == INT64 else entry.astype(INT64)


def _ranges(op: Operation, x: Value, steps: list[Any]) -> tuple[list[Any], list[Any]]:
    """Returns the starts and ends, with those of backward slices in Python's convention."""
    starts, ends = _bounds(op, "starts"), _bounds(op, "ends")

    def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
        if isinstance(condition, Value):
            return op.b.where(condition, op.b.full([], 0, INT64) + chosen, otherwise)
        return chosen if condition else otherwise

    def clipped(bound: Any, at: int) -> Any:
        """Paddle 2.6 takes a bound before the first element as that element."""
        if op.release < (2, 6) or (isinstance(bound, int) and bound >= -1):
            return bound
        return choose(bound + op.b.shape64(x)[op.get("axes")[at]] < 0, 0, bound)

    for at in range(len(steps)):
        if op.release.major > 2 or (is_backward := steps[at] < 0) is False:
            continue
        start, end = starts[at], ends[at]
        other = clipped(end, at) if op.type == "strided_slice" else end
        starts[at] = choose(is_backward, clipped(start, at), start)
        ends[at] = choose(is_backward, choose(end + 1 == 0, _BEFORE_THE_FIRST, other), end)
    return starts, ends


@converts("slice")
def slice_(op: Operation) -> Any:
    x, starts, ends = op.input("Input"), _bounds(op, "starts"), _bounds(op, "ends")
    dropped = op.get("decrease_axis", [])
    if isinstance(x.type, ArrayType):
        is_one = op.declared("Out").kind != op.declared("Input").kind
        expect(is_one, "one element of a tensor array", "a range of them")
        return op.b.array_read(x, starts[0])
    return op.b.slice(x, op.get("axes"), starts, ends, decrease_axis=dropped)


@converts("strided_slice")
def strided_slice(op: Operation) -> Any:
    b, x, axes, steps = op.b, op.input("Input"), op.get("axes"), _bounds(op, "strides")
    (starts, ends), dropped = _ranges(op, x, steps), op.get("decrease_axis", [])
    # An axis that is dropped has an index, whatever its end and its step say.
    is_index = [axis in normal_axes(dropped, x.ndim) for axis in normal_axes(axes, x.ndim)]

    def part(entries: list[Any], wanted: bool) -> list[Any]:
        return [entry for entry, found in zip(entries, is_index, strict=True) if found == wanted]

    if not all(is_index):
        x = b.strided_slice(x, *(part(entries, False) for entries in (axes, starts, ends, steps)))
    if indexed := part(axes, True):
        indices = part(starts, True)
        x = b.slice(x, indexed, indices, [index + 1 for index in indices], decrease_axis=indexed)
    return x


@converts("set_value")
def set_value(op: Operation) -> Any:
    op.ignore("dtype")
    x, steps = op.input("Input"), _bounds(op, "steps")
    ranges = *_ranges(op, x, steps), steps, op.get("axes")
    changes = op.get("decrease_axes", []), op.get("none_axes", [])
    values, shape = listed_values(op), op.get("shape", [])
    if (tensor := op.optional("ValueTensor")) is not None:
        return op.b.set_value_with_tensor(x, tensor, *ranges, *changes)
    return op.b.set_value(x, *ranges, values, shape if math.prod(shape) > 1 else [1], *changes)
