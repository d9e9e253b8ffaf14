"""Ops that read a shape or rearrange elements."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.samples import fed, weight
from pirlite.ir.errors import expect, mismatch
from pirlite.ir.fields import Argument, LateArgument, Vector
from pirlite.ir.op import Op
from pirlite.ir.types import (
    Array,
    Size,
    TensorType,
    VectorType,
    expect_one_dtype,
    may_equal,
    normal_axis,
    product,
    show_shape,
)
from pirlite.ir.value import Value


class Shape64(Op, name="pd_op.shape64"):
    """The shape, as a list of int64."""

    READS_ONLY_SHAPES: ClassVar[bool] = True

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((x.rank,), np.dtype("int64"))

    def reference(self, x: Array) -> Array:
        return np.array(x.shape, np.int64)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 4)}


class View(Op):
    """The same elements in the same order, under another shape."""

    x: Value

    def is_view(self, x: TensorType) -> bool:
        return True

    def reference(self, x: Array) -> Array:
        (result,) = self.infer_results([TensorType.of(x)])
        assert isinstance(result, TensorType)
        return x.reshape(result.sizes)


class Reshape(View, name="pd_op.reshape"):
    """In `shape`, 0 keeps the input's size on that axis, and one -1 takes what is left."""

    shape: LateArgument

    def infer(self, x: TensorType) -> TensorType:
        wanted = list(self.shape)
        is_valid = wanted.count(-1) <= 1 and all(size is None or size >= -1 for size in wanted)
        expect(is_valid, "sizes of 0 or more, and at most one -1", wanted)
        kept = [axis for axis, size in enumerate(wanted) if size == 0]
        # For an empty tensor a 0 means 0, if keeping the sizes would not leave it empty.
        is_literal = 0 in x.shape and -1 not in wanted and not _keeps_it_empty(x, kept)
        kept = [] if is_literal else kept
        expect(all(axis < x.rank for axis in kept), f"a 0 only on the axes of {x}", wanted)
        sizes = [x.shape[axis] if axis in kept else size for axis, size in enumerate(wanted)]
        # A kept axis cancels out, so an unknown batch leaves the other sizes known.
        have = product(size for axis, size in enumerate(x.shape) if axis not in kept)
        used = product(size for size in wanted if size != -1 and (size != 0 or is_literal))
        rest: Size = None
        if have is not None and used is not None:
            rest, leftover = divmod(have, used) if -1 in wanted else (None, have - used)
            if leftover and not _keeps_it_empty(x, kept):
                raise mismatch(f"a shape that holds the elements of {x}", show_shape(wanted))
        return x.with_shape(rest if size == -1 else size for size in sizes)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(2, 6, 4), "shape": [0, -1, 3]}
        yield {"x": fed(1, 1), "shape": []}
        yield {"x": fed(0, 4), "shape": [-1, 2]}
        yield {"x": fed(0, 3, 4), "shape": [0, 0, 2, 2]}
        yield {"x": fed(3, 0, unknown=()), "shape": [0, 5]}


def _keeps_it_empty(x: TensorType, kept: Sequence[int]) -> bool:
    return all(axis < x.rank for axis in kept) and any(x.shape[axis] == 0 for axis in kept)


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
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(2, 3, 4, 5), "start_axis": 1, "stop_axis": -2}
        yield {"x": fed(unknown=())}


class Transpose(Op, name="pd_op.transpose"):
    x: Value
    perm: Sequence[int]

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(normal_axis(axis, len(self.perm)) for axis in self.perm)

    def infer(self, x: TensorType) -> TensorType:
        is_valid = len(self.perm) == len(set(self.order)) == x.rank
        expect(is_valid, f"each axis of {x} once", list(self.perm))
        return x.with_shape(x.shape[axis] for axis in self.order)

    def is_view(self, x: TensorType) -> bool:
        moved = [axis for axis in self.order if x.shape[axis] != 1]
        return moved == sorted(moved)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.order)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(2, 3, 37, 5, unknown=(0, 2)), "perm": [0, 2, 3, 1]}
        yield {"x": fed(2, 3, 4, 19), "perm": [2, 0, 1, -1]}
        yield {"x": fed(4, 1, 3), "perm": [1, 0, 2]}


class Concat(Op, name="pd_op.concat"):
    x: Vector
    axis: Argument[int] = 0

    def infer(self, x: VectorType) -> TensorType:
        expect(x.elements, "at least one tensor", "none")
        expect_one_dtype(*x.elements)
        first = x.elements[0]
        axis = normal_axis(self.axis, first.rank)
        shape = list(first.shape)
        for part in x.elements[1:]:
            agree = map(may_equal, shape, part.shape)
            if part.rank != first.rank or not all(ok or i == axis for i, ok in enumerate(agree)):
                shapes = " and ".join(show_shape(element.shape) for element in x.elements)
                raise mismatch(f"shapes that differ only on axis {axis}", shapes)
            length, more = shape[axis], part.shape[axis]
            shape = [
                new if old is None else old for old, new in zip(shape, part.shape, strict=True)
            ]
            shape[axis] = None if length is None or more is None else length + more
        return first.with_shape(shape)

    def reference(self, x: tuple[Array, ...]) -> Array:
        return np.concatenate(x, self.axis)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": [fed(3, 5, 2), fed(3, 0, 2), fed(3, 11, 2, unknown=(0, 1))], "axis": 1}
        yield {"x": [fed(2, 3), weight(4, 3)]}
        yield {"x": [fed(5, size) for size in range(1, 12)], "axis": -1}
