"""Turns `value[key]` into ops."""

from typing import Any

import numpy as np

from pirlite.ir.value import Value
from pirlite.runtime.errors import expect

_END = 2**63 - 1


def indexed(whole: Value, key: Any) -> Value:
    x, parts = whole, _spelt_out(key, len(whole.shape))
    # From the last axis to the first, so that a dropped axis moves none that is still to come.
    for axis, part in reversed(list(enumerate(part for part in parts if part is not None))):
        x = _sliced(x, axis, part) if isinstance(part, slice) else _picked(x, axis, part)
    kept = [part for part in parts if part is None or isinstance(part, slice)]
    new_axes = [axis for axis, part in enumerate(kept) if part is None]
    # The result is never the value itself, which a later write in place would change.
    return _add("unsqueeze", x, new_axes) if new_axes or x == whole else x


def _add(name: str, x: Value, *args: Any, **kwargs: Any) -> Value:
    result: Value = x.program.add(f"pd_op.{name}", x, *args, **kwargs).result
    return result


def _spelt_out(key: Any, rank: int) -> list[Any]:
    parts = list(key) if isinstance(key, tuple) else [key]
    dots = [index for index, part in enumerate(parts) if part is ...]
    used = sum(part is not None for part in parts) - len(dots)
    expect(len(dots) <= 1 and used <= rank, f"at most {rank} indices and one '...'", repr(key))
    at = dots[0] if dots else len(parts)
    return [*parts[:at], *[slice(None)] * (rank - used), *parts[at + 1 :]]


def _sliced(x: Value, axis: int, part: slice) -> Value:
    if part.start is part.stop is part.step is None:
        return x
    step = 1 if part.step is None else part.step
    expect(isinstance(step, int | np.integer), "an integer as the step", repr(step))
    first, last = (0, _END) if step > 0 else (_END, -_END)
    start = first if part.start is None else part.start
    end = last if part.stop is None else part.stop
    if step == 1:
        return _add("slice", x, [axis], [start], [end])
    return _add("strided_slice", x, [axis], [start], [end], [step])


def _picked(x: Value, axis: int, index: Any) -> Value:
    if isinstance(index, Value) and not index.shape:
        return _add("gather", x, index, axis)
    is_integer = isinstance(index, int | np.integer) and not isinstance(index, bool)
    expect(is_integer, "an integer, a slice, None or '...' (for more, see `gather`)", repr(index))
    end = _END if index == -1 else int(index) + 1
    return _add("slice", x, [axis], [index], [end], decrease_axis=[axis])
