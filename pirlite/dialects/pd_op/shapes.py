"""These ops read a tensor's shape, or give its elements another shape."""

import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.fields import Axes, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import (
    any_of,
    ensured,
    is_symbolic,
    is_zero_with,
    negated,
    possible,
    proven,
    select,
)
from pirlite.ir.types import may_equal, normal_axis, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, INT64, Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Size, TensorType, show_shape


class Shape64(Op, name="pd_op.shape64"):
    """The shape of x, as a 1-D tensor of int64."""

    READS_ONLY_SHAPES: ClassVar[bool] = True

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((x.rank,), INT64)

    def reference(self, x: Array) -> Array:
        return np.array(x.shape, np.int64)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4)}


class Shape32(Shape64, name="pd_op.shape"):
    """The shape of x, as a 1-D tensor of int32."""

    def infer(self, x: TensorType) -> TensorType:
        expect(all(n is None or ensured(n < 2**31) for n in x.shape), "sizes that fit int32", x)
        return TensorType((x.rank,), INT32)

    def reference(self, x: Array) -> Array:
        return np.array(x.shape, INT32)


class Numel(Shape64, name="pd_op.numel"):
    """The number of elements, as an int64."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((), INT64)

    def reference(self, x: Array) -> Array:
        return np.array(x.size, INT64)


class View(Op):
    """Base of ops that give the same elements in the same order, under another shape."""

    x: Value

    def is_view(self, x: TensorType) -> bool:
        return True

    def reference(self, x: Array) -> Array:
        (result,) = self.infer_results([TensorType.of(x)])
        assert isinstance(result, TensorType)
        return x.reshape(result.sizes)


class Reshape(View, name="pd_op.reshape"):
    """Gives x a new `shape`, in which 0 keeps the size of that axis and one -1 is inferred."""

    shape: IntList

    def infer(self, x: TensorType) -> TensorType:
        wanted = list(self.shape)
        is_rest, is_zero = ([size == mark for size in wanted] for mark in (-1, 0))
        is_valid = ensured(sum(is_rest) <= 1) and all(n is None or ensured(n >= -1) for n in wanted)
        expect(is_valid, "sizes of 0 or more, and at most one -1", wanted)
        has_new_zero, has_rest = any_of(is_zero[x.rank :]), any_of(is_rest)
        kept_zeros = (zero & (size == 0) for zero, size in zip(is_zero, x.shape, strict=False))
        stays_empty = negated(has_new_zero) & any_of(kept_zeros)
        # For an empty tensor a 0 means 0, if keeping the sizes would not leave it empty.
        kept = {axis for axis, zero in enumerate(is_zero) if proven(zero & negated(has_new_zero))}
        # An axis whose requested size is its own symbolic size is kept too, even if that is 0.
        same = (a for a, (n, m) in enumerate(zip(x.shape, wanted, strict=False)) if n is m)
        kept.update(a for a in same if is_symbolic(wanted[a]) and proven(negated(has_new_zero)))
        others = (size for axis, size in enumerate(x.shape) if axis not in kept)
        is_literal = any_of(size == 0 for size in others) & negated(has_rest | stays_empty)
        expect(ensured(is_literal | negated(has_new_zero)), f"a 0 only on the axes of {x}", wanted)

        # A kept axis cancels out, so an unknown batch leaves the other sizes known.
        sizes, old, new = list(wanted), list(x.shape), list(wanted)
        for axis, size in enumerate(x.shape[: len(wanted)]):
            is_kept = is_zero[axis] & negated(is_literal)
            if is_symbolic(size) and size is wanted[axis]:
                is_kept = has_rest | negated(is_literal)
            old[axis], new[axis] = select(is_kept, 1, size), select(is_kept, 1, wanted[axis])
            if not is_zero_with(size, wanted[axis]):
                sizes[axis] = select(is_kept, size, wanted[axis])
        have, used = product(old), product(map(select, is_rest, itertools.repeat(1), new))
        rest: Size = None
        if have is not None and used is not None:
            rest = have // used if possible(has_rest & (used != 0)) else 0
            if not ensured(stays_empty | (have == select(has_rest, rest * used, used))):
                raise mismatch(f"a shape that holds the elements of {x}", show_shape(wanted))
        return x.with_shape(map(select, is_rest, itertools.repeat(rest), sizes))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 6, 4), "shape": [0, -1, 3]}
        yield {"x": fed(1, 1), "shape": []}
        yield {"x": fed(0, 4), "shape": [-1, 2]}
        yield {"x": fed(0, 3, 4), "shape": [0, 0, 2, 2]}
        yield {"x": fed(3, 0, unknown=()), "shape": [0, 5]}


class Flatten(View, name="pd_op.flatten"):
    """Merges the axes from `start_axis` to `stop_axis`, both included."""

    start_axis: int = 0
    stop_axis: int = -1

    def infer(self, x: TensorType) -> TensorType:
        shape = x.shape or (1,)
        start, stop = (normal_axis(axis, len(shape)) for axis in (self.start_axis, self.stop_axis))
        expect(start <= stop, "start_axis before stop_axis", f"{start} and {stop}")
        return x.with_shape((*shape[:start], product(shape[start : stop + 1]), *shape[stop + 1 :]))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4, 5), "start_axis": 1, "stop_axis": -2}
        yield {"x": fed(unknown=())}


def squeezable(axes: Sequence[int], rank: int) -> list[int]:
    """Returns the axes that a squeeze drops if they have size 1."""
    listed = {normal_axis(axis, max(rank, 1)) for axis in axes}
    return [axis for axis in range(rank) if axis in listed or not listed]


class Squeeze(View, name="pd_op.squeeze"):
    """Drops the listed axes that have size 1 or, if none is listed, all axes of size 1.

    The result's type assumes that a listed dynamic axis has size 1 or, if no axis is listed, that
    no dynamic axis has. A call that breaks the assumption is an error. `guess` instead lists the
    dynamic axes that are likely to have size 1. A call that contradicts it recompiles the program
    for the other rank, unless the guess `is_final`.
    """

    axis: Axes = ()
    guess: Sequence[int] | None = None
    is_final: bool = False

    def dropped(self, x: TensorType) -> list[int]:
        def is_dropped(axis: int, size: Size) -> bool:
            is_likely = bool(self.axis) if self.guess is None else axis in self.guess
            return may_equal(size, 1) if is_likely else not ensured(size != 1)

        return [axis for axis in squeezable(self.axis, x.rank) if is_dropped(axis, x.shape[axis])]

    def right_guess(self, x: Array) -> tuple[int, ...]:
        """Returns the `guess` that is correct for the array x."""
        unknown = (axis for axis in squeezable(self.axis, x.ndim) if self.x.shape[axis] is None)
        return tuple(axis for axis in unknown if x.shape[axis] == 1)

    def infer(self, x: TensorType) -> TensorType:
        expect(self.guess is None or not self.late_arguments, "constant axes for a guess", "others")
        dropped = self.dropped(x)
        return x.with_shape(size for axis, size in enumerate(x.shape) if axis not in dropped)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(1, 3, 1, 2), "axis": [0, -2]}
        yield {"x": fed(2, 1, 3)}


class Unsqueeze(View, name="pd_op.unsqueeze"):
    """Inserts an axis of size 1 at each position in `axis`, one after the other."""

    axis: Axes

    def infer(self, x: TensorType) -> TensorType:
        sizes = list(x.shape)
        for axis in self.axis:
            sizes.insert(normal_axis(axis, len(sizes) + 1), 1)
        return x.with_shape(sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "axis": [2, 0, -1]}
        yield {"x": fed(unknown=()), "axis": 0}


class Transpose(Op, name="pd_op.transpose"):
    """Axis i of the result is axis `perm[i]` of x."""

    x: Value
    perm: Sequence[int]

    @functools.cached_property
    def order(self) -> tuple[int, ...]:
        return tuple(normal_axis(axis, len(self.perm)) for axis in self.perm)

    @property
    def swaps_the_last_axes(self) -> bool:
        rank = len(self.perm)
        return self.order == (*range(rank - 2), rank - 1, rank - 2)

    def infer(self, x: TensorType) -> TensorType:
        is_valid = len(self.perm) == len(set(self.order)) == x.rank
        if not is_valid:
            raise mismatch(f"each axis of {x} once", list(self.perm))
        return x.with_shape(x.shape[axis] for axis in self.order)

    def is_view(self, x: TensorType) -> bool:
        moved = [axis for axis in self.order if possible(x.shape[axis] != 1)]
        return moved == sorted(moved)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.order)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 37, 5, unknown=(0, 2)), "perm": [0, 2, 3, 1]}
        yield {"x": fed(2, 3, 4, 19), "perm": [2, 0, 1, -1]}
        yield {"x": fed(4, 1, 3), "perm": [1, 0, 2]}
