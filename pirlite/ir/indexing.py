"""This module turns `value[key]` into ops, by NumPy's rules."""

from typing import Any

import numpy as np

from pirlite.ir.literals import as_operand
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, INT64
from pirlite.runtime.errors import expect

_END = 2**63 - 1


def indexed(whole: Value, key: Any) -> Value:
    """Adds the ops of `whole[key]`, and returns the result."""
    given = [_as_part(whole, part) for part in (key if isinstance(key, tuple) else (key,))]
    x, parts = whole, _spelt_out(given, whole, key)
    if any(map(_is_an_array, parts)):
        return _indexed_by_arrays(x, parts, _are_adjacent(given))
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


def _as_part(x: Value, part: Any) -> Any:
    """Normalises one index to None, `...`, a slice, an integer, or a value of integers or bools."""
    is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
    if is_integer or part is None or part is ... or isinstance(part, slice):
        return part
    wanted = "an integer, a slice, None, '...', or an array of integers or bools"
    expect(isinstance(part, Value | np.ndarray | list | tuple | range), wanted, repr(part))
    part = list(part) if isinstance(part, range) else part
    is_empty_list = isinstance(part, list | tuple) and not part
    index = as_operand(x.program, part, INT64 if is_empty_list else None)
    expect(index.dtype.kind in "iu" or (index.dtype == BOOL and index.shape), wanted, index.type)
    return index if index.dtype == BOOL or index.dtype.itemsize >= 4 else index.astype(INT64)


def _is_an_array(part: Any) -> bool:
    return isinstance(part, Value) and bool(part.shape)


def _is_a_mask(part: Any) -> bool:
    return isinstance(part, Value) and part.dtype == BOOL


def _spelt_out(parts: list[Any], x: Value, key: Any) -> list[Any]:
    """Expands a key to one index per axis of `x`, keeping each None.

    A mask becomes an array of coordinates for each of its axes.
    """
    dots = [index for index, part in enumerate(parts) if part is ...]
    used = sum(part.ndim if _is_a_mask(part) else part is not None for part in parts) - len(dots)
    expect(len(dots) <= 1 and used <= x.ndim, f"at most {x.ndim} indices and one '...'", repr(key))
    at = dots[0] if dots else len(parts)
    spelt: list[Any] = []
    whole_axes: list[Any] = [slice(None)] * (x.ndim - used)
    for part in [*parts[:at], *whole_axes, *parts[at + 1 :]]:
        axis = sum(earlier is not None for earlier in spelt)
        spelt += _coordinates_in(part, x, axis) if _is_a_mask(part) else [part]
    return spelt


def _coordinates_in(mask: Value, x: Value, first_axis: int) -> list[Value]:
    sizes = x.shape[first_axis : first_axis + mask.ndim]
    expect(mask.tensor_type.admits(sizes), f"a mask that fits the axes {list(sizes)}", mask.type)
    for axis, size in enumerate(sizes):
        if size is None or mask.shape[axis] is None:  # a reshape is the check at run time
            wanted = _add("shape64", x)[first_axis + axis] if size is None else size
            mask = mask.reshape([wanted if each == axis else 0 for each in range(mask.ndim)])
    coordinates = _add("nonzero", mask)
    return [coordinates[:, axis] for axis in range(mask.ndim)]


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
    if isinstance(index, Value):
        return _add("gather", x, index, axis)
    end = _END if index == -1 else int(index) + 1
    return _add("slice", x, [axis], [index], [end], decrease_axis=[axis])


# NumPy calls this advanced indexing.


def _picks(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice))


def _are_adjacent(parts: list[Any]) -> bool:
    """Whether no other index separates the arrays and integers. Even an empty `...` separates."""
    positions = [position for position, part in enumerate(parts) if _picks(part)]
    return positions[-1] - positions[0] < len(positions)


def _indexed_by_arrays(x: Value, parts: list[Any], are_adjacent: bool) -> Value:
    """Indexes by arrays, which broadcast together.

    The broadcast axes take the arrays' place if those are adjacent, or else come first.
    """
    place = next(position for position, part in enumerate(parts) if _picks(part))
    basic = tuple(slice(None) if _is_an_array(part) else part for part in parts)
    if any(not isinstance(part, slice) or part != slice(None) for part in basic):
        x = indexed(x, basic)
    kept = [part for part in parts if _is_an_array(part) or not _picks(part)]
    axes = [axis for axis, part in enumerate(kept) if _is_an_array(part)]
    arrays, place = [kept[axis] for axis in axes], place if are_adjacent else 0
    if len(arrays) == 1 and arrays[0].ndim == 1 and place == axes[0]:
        return _add("gather", x, arrays[0], place)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    picked = _add("gather_nd", _in_order(x, axes + others), _stacked(arrays))
    count = picked.ndim - len(others)
    own, rest = list(range(count)), list(range(count, picked.ndim))
    return _in_order(picked, rest[:place] + own + rest[place:])


def _stacked(arrays: list[Value]) -> Value:
    """Broadcasts index arrays together, and stacks them as coordinates along a new last axis."""
    if len(arrays) == 1:
        return _add("unsqueeze", arrays[0], -1)
    program, wide = arrays[0].program, [array.astype(INT64) for array in arrays]
    spread = program.add("pd_op.broadcast_tensors", wide).result
    stacked: Value = program.add("pd_op.stack", spread, -1).result
    return stacked


def _in_order(x: Value, axes: list[int]) -> Value:
    return x if axes == sorted(axes) else x.transpose(axes)
