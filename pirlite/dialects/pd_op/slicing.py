"""These ops read or write slices of a tensor. A bound past the end of an axis is clipped."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pirlite.dialects.pd_op.creation import expect_fitting, listed
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Elements, Int64s, Ints
from pirlite.ir.fields import IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import LARGEST_SIZE, ceil_div, ensured, maximum, minimum, select
from pirlite.ir.types import expect_broadcasts_to, expect_one_dtype, may_equal, normal_axes, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Shape, Size, TensorType


class Range(NamedTuple):
    """Evenly spaced positions on an axis. Unlike Python's `range`, the fields may be symbolic."""

    start: int
    length: int
    step: int = 1

    @staticmethod
    def of(part: slice, size: int) -> "Range":
        """Returns the equivalent of `range(size)[part]`."""
        step = 1 if part.step is None else part.step
        is_forward = step > 0
        first, last = select(is_forward, 0, -1), select(is_forward, size, size - 1)

        def position(bound: int | None, default: int) -> int:
            if bound is None:
                return default
            return select(bound < 0, maximum(bound + size, first), minimum(bound, last))

        start = position(part.start, select(is_forward, first, last))
        stop = position(part.stop, select(is_forward, last, first))
        distance = maximum(select(is_forward, stop - start, start - stop), 0)
        stride = minimum(select(is_forward, step, -step), LARGEST_SIZE)
        return Range(start, ceil_div(distance, stride), select(is_forward, stride, -stride))


class Ranges(Op):
    """Base of ops that address a slice of x. A subclass declares `axes`, `starts` and `ends`."""

    x: Value

    def step_list(self) -> Sequence[int | None]:
        return [1] * len(self.settings["axes"])

    def dropped(self) -> Sequence[int]:
        """Returns the axes that were indexed by a single integer, which the slice drops."""
        return ()

    def ranges(self, rank: int) -> dict[int, slice]:
        op: Any = self
        lists = [normal_axes(op.axes, rank), op.starts, op.ends, self.step_list()]
        lengths = list(map(len, lists))
        expect(len(set(lengths)) == 1, "a start, an end and a step for each axis", lengths)
        expect(
            all(ensured(step != 0) for step in self.step_list()),
            "steps that are not 0",
            list(self.step_list()),
        )
        dropped = normal_axes(self.dropped(), rank)
        return {
            # A computed index of -1 has an end of 0.
            axis: slice(
                start, select((axis in dropped) & (start == -1) & (end == 0), 2**63 - 1, end), step
            )
            for axis, start, end, step in zip(*lists, strict=True)
        }

    def subscript(self, rank: int) -> tuple[slice, ...]:
        ranges = self.ranges(rank)
        return tuple(ranges.get(axis, slice(None)) for axis in range(rank))

    def covered(self, x: TensorType) -> Shape:
        """Returns the shape of the slice, without the dropped axes."""
        sizes: list[Size] = list(x.shape)
        for axis, part in self.ranges(x.rank).items():
            is_known = None not in (part.start, part.stop, part.step)
            size = sizes[axis]
            sizes[axis] = Range.of(part, size).length if is_known and size is not None else None
        dropped = normal_axes(self.dropped(), x.rank)
        for axis in dropped:
            if not may_equal(sizes[axis], 1):
                start = self.subscript(x.rank)[axis].start
                raise mismatch(f"an index into axis {axis} of size {x.shape[axis]}", start)
        return tuple(size for axis, size in enumerate(sizes) if axis not in dropped)


class Slicing(Ranges):
    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape(self.covered(x))

    def reference(self, x: Array) -> Array:
        return np.asarray(x[self.subscript(x.ndim)]).squeeze(tuple(self.dropped()))


class Slice(Slicing, name="pd_op.slice"):
    """The range from `starts` to `ends` on each of `axes`.

    The axes in `decrease_axis` must be left with one element, and are dropped.
    """

    axes: Int64s
    starts: IntList
    ends: IntList
    infer_flags: Int64s = ()
    decrease_axis: Int64s = ()

    def dropped(self) -> Sequence[int]:
        return self.decrease_axis

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 6, 7), "axes": [2, 1], "starts": [1, -4], "ends": [2**31, -1]}
        yield {"x": fed(3, 6), "axes": [0], "starts": [1], "ends": [2], "decrease_axis": [0]}
        yield {"x": fed(3, 6), "axes": [1], "starts": [4], "ends": [2]}


class StridedSlice(Slicing, name="pd_op.strided_slice"):
    """The range from `starts` to `ends` on each of `axes`, in `strides` that may be negative."""

    axes: Ints
    starts: IntList
    ends: IntList
    strides: IntList

    def step_list(self) -> Sequence[int | None]:
        return self.strides

    @staticmethod
    def samples() -> Samples:
        bounds = {"starts": [0, 5], "ends": [9, -(2**31)], "strides": [2, -2]}
        yield {"x": fed(3, 6, 7), "axes": [1, 2], **bounds}


class Overwriting(Ranges):
    """Base of ops that assign to a slice, as `x[1, None, ::2] = values` does.

    A subclass also declares `steps`, `decrease_axes` and `none_axes`.
    """

    def step_list(self) -> Sequence[int | None]:
        steps: Sequence[int | None] = getattr(self, "steps")  # noqa: B009
        return steps

    def dropped(self) -> Sequence[int]:
        axes: Sequence[int] = self.settings["decrease_axes"]
        return axes

    def target_axes(self, rank: int) -> list[int | None]:
        """Returns the axis of x for each axis that the values broadcast to. None is a new axis."""
        dropped = normal_axes(self.dropped(), rank)
        axes: list[int | None] = [axis for axis in range(rank) if axis not in dropped]
        # A new axis is numbered by the input's axis that it goes before.
        for axis in sorted(self.settings["none_axes"], reverse=True):
            expect(0 <= axis <= rank, f"none_axes from 0 to {rank}", axis)
            axes.insert(axis - sum(other < axis for other in dropped), None)
        return axes

    def target_shape(self, x: TensorType) -> Shape:
        sizes = iter(self.covered(x))
        return tuple(1 if axis is None else next(sizes) for axis in self.target_axes(x.rank))

    def check_values(self, x: TensorType, values: Shape) -> None:
        target = self.target_shape(x)
        expect_broadcasts_to("values", values, (1,) * (len(values) - len(target)) + target)

    def overwritten(self, x: Array, values: Array) -> Array:
        result = x.copy()
        part = result[self.subscript(x.ndim)] if x.ndim else result
        if self.settings["none_axes"]:
            part = part.reshape(TensorType(self.target_shape(TensorType.of(x)), x.dtype).sizes)
        else:
            part = part.squeeze(tuple(self.dropped()))
        part[...] = values  # only axes of size 1 came or went, so `part` is still a view
        return result


class SetValue(Overwriting, name="pd_op.set_value"):
    """A copy of x with a slice set to constants. `values` lists a tensor of shape `shape`."""

    starts: IntList
    ends: IntList
    steps: IntList
    axes: Int64s
    values: Elements
    shape: Int64s = (1,)
    decrease_axes: Int64s = ()
    none_axes: Int64s = ()

    def infer(self, x: TensorType) -> TensorType:
        is_listed = min(self.shape, default=0) >= 0 and product(self.shape) == len(self.values)
        expect(is_listed, f"values that fill shape {list(self.shape)}", len(self.values))
        expect_fitting(self.values, x.dtype)
        self.check_values(x, tuple(self.shape))
        return x

    def reference(self, x: Array) -> Array:
        return self.overwritten(x, listed(self.values, x.dtype).reshape(self.shape))

    @staticmethod
    def samples() -> Samples:
        bounds = {"starts": [1, 0], "ends": [2, 9], "steps": [1, 2], "axes": [0, 1]}
        yield {"x": fed(3, 5), **bounds, "values": [7.0], "decrease_axes": [0]}
        yield {"x": fed(3, 5), **bounds, "values": [1, 2, 3], "shape": [3]}


class SetValueWithTensor(Overwriting, name="pd_op.set_value_with_tensor"):
    """A copy of x with a slice set to `values`, which broadcast."""

    values: Value
    starts: IntList
    ends: IntList
    steps: IntList
    axes: Int64s
    decrease_axes: Int64s = ()
    none_axes: Int64s = ()

    def infer(self, x: TensorType, values: TensorType) -> TensorType:
        expect_one_dtype(x, values)
        self.check_values(x, values.shape)
        return x

    def reference(self, x: Array, values: Array) -> Array:
        return self.overwritten(x, values)

    @staticmethod
    def samples() -> Samples:
        bounds = {"starts": [1], "ends": [2], "steps": [1], "axes": [1]}
        yield {"x": fed(3, 5, 2), "values": weight(3, 2), **bounds, "decrease_axes": [1]}
        yield {"x": fed(3, 5), "values": weight(2), **bounds, "starts": [4], "steps": [-1]}
