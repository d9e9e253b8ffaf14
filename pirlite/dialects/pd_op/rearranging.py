"""These ops repeat, move or zero the elements of a tensor."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Int64, Int64s, Ints
from pirlite.ir.fields import Indices, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured, select
from pirlite.ir.types import (
    expect_broadcasts_to,
    expect_sane_size,
    may_equal,
    normal_axis,
    pad_to_rank,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Shape, Size, TensorType, show_shape


def _expanded(x: TensorType, shape: Shape) -> TensorType:
    expect_broadcasts_to("a tensor", x.shape, shape)
    pairs = zip(pad_to_rank(x.shape, len(shape)), shape, strict=True)
    return x.with_shape(old if new is None and old != 1 else new for old, new in pairs)


class Expand(Op, name="pd_op.expand"):
    """Broadcasts to a shape, in which -1 keeps the input's size."""

    x: Value
    shape: IntList

    def infer(self, x: TensorType) -> TensorType:
        added = len(self.shape) - x.rank
        if added < 0 or not all(ensured(size != -1) for size in self.shape[:added]):
            raise mismatch(f"a size for each axis of {x} and each new one", show_shape(self.shape))
        pairs = zip(pad_to_rank(x.shape, len(self.shape)), self.shape, strict=True)
        return _expanded(x, tuple(select(new == -1, old, new) for old, new in pairs))

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.infer(TensorType.of(x)).sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 1), "shape": [2, -1, 4]}
        yield {"x": fed(unknown=()), "shape": [2]}


class ExpandAs(Op, name="pd_op.expand_as"):
    """Broadcasts to the shape of y or, without one, to `target_shape`."""

    x: Value
    y: Value | None = None
    target_shape: Int64s = ()

    def infer(self, x: TensorType, y: TensorType | None) -> TensorType:
        return _expanded(x, y.shape if y else tuple(self.target_shape))

    def reference(self, x: Array, y: Array | None) -> Array:
        return np.broadcast_to(x, self.target_shape if y is None else y.shape)

    @staticmethod
    def samples() -> Samples:
        yield {"x": weight(1, 4), "y": fed(2, 3, 4), "target_shape": [-1, 3, 4]}
        yield {"x": fed(4), "target_shape": [3, 4]}


class Tile(Op, name="pd_op.tile"):
    """Repeats the whole tensor along each axis."""

    x: Value
    repeat_times: IntList

    def infer(self, x: TensorType) -> TensorType:
        times = tuple(self.repeat_times)
        expect(all(n is None or ensured(n >= 0) for n in times), "counts of 0 or more", list(times))
        rank = max(x.rank, len(times))
        pairs = zip(pad_to_rank(x.shape, rank), pad_to_rank(times, rank), strict=True)
        return x.with_shape(map(product, pairs))

    def reference(self, x: Array) -> Array:
        return np.tile(x, [count or 0 for count in self.repeat_times])

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "repeat_times": [2, 1, 3]}
        yield {"x": fed(2, 3), "repeat_times": [2]}


def _repeated(x: TensorType, axis: int, size: Size, output_size: int) -> TensorType:
    if output_size != -1:
        expect(may_equal(size, output_size), f"an output_size of {size}", output_size)
    return x.with_size(normal_axis(axis, x.rank), size)


class RepeatInterleave(Op, name="pd_op.repeat_interleave"):
    """Repeats each slice along an axis `repeats` times in a row."""

    x: Value
    repeats: int
    axis: int
    output_size: Int64 = -1

    def infer(self, x: TensorType) -> TensorType:
        expect(self.repeats >= 0, "repeats of 0 or more", self.repeats)
        size = product([x.shape[normal_axis(self.axis, x.rank)], self.repeats])
        return _repeated(x, self.axis, size, self.output_size)

    def reference(self, x: Array) -> Array:
        return x.repeat(self.repeats, self.axis)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "repeats": 2, "axis": -1}


class RepeatEach(Op, name="pd_op.repeat_interleave_with_tensor_index"):
    """Repeats slice i along an axis `repeats[i]` times in a row."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    repeats: Indices
    axis: int
    output_size: Int64 = -1

    def infer(self, x: TensorType, repeats: TensorType) -> TensorType:
        axis = normal_axis(self.axis, x.rank)
        same_shape("slices and repeats", x.shape[axis : axis + 1], repeats.shape)
        return x.with_size(axis, None)

    def reference(self, x: Array, repeats: Array) -> Array:
        expect(repeats.min(initial=0) >= 0, "repeats of 0 or more", repeats.min(initial=0))
        count = sum(repeats.tolist())
        expect_sane_size(_repeated(TensorType.of(x), self.axis, count, self.output_size))
        return x.repeat(repeats, self.axis)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "repeats": [2, 0, 1], "axis": 1}


class Flip(Op, name="pd_op.flip"):
    """Reverses the order of the elements along each axis in `axis`."""

    x: Value
    axis: Ints

    def subscript(self, rank: int) -> tuple[slice, ...]:
        axes = {normal_axis(axis, max(rank, 1)) for axis in self.axis}
        return tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(rank))

    def infer(self, x: TensorType) -> TensorType:
        self.subscript(x.rank)
        return x

    def reference(self, x: Array) -> Array:
        return np.asarray(x[self.subscript(x.ndim)])

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "axis": [0, -1]}


class Roll(Op, name="pd_op.roll"):
    """Shifts elements along axes, wrapping around. With no axis, shifts the flattened tensor."""

    x: Value
    shifts: IntList
    axis: Int64s = ()

    def infer(self, x: TensorType) -> TensorType:
        count = len([normal_axis(axis, x.rank) for axis in self.axis]) or 1
        expect(len(self.shifts) == count, f"{count} shifts", len(self.shifts))
        return x

    def reference(self, x: Array) -> Array:
        return np.roll(x, [shift or 0 for shift in self.shifts], self.axis or None)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "shifts": [1, -6], "axis": [0, 1]}
        yield {"x": fed(3, 4), "shifts": 2}


class Tril(Op, name="pd_op.tril"):
    """The lower triangle of each matrix: elements above `diagonal` become 0."""

    x: Value
    diagonal: int = 0

    def keeps(self, distance: Array) -> Array:
        """Whether to keep an element, given its column index less its row index."""
        return distance <= self.diagonal

    def infer(self, x: TensorType) -> TensorType:
        expect(x.rank >= 2, "a tensor of rank 2 or more", x)
        return x

    def reference(self, x: Array) -> Array:
        rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
        return np.where(self.keeps(columns - rows), x, np.zeros((), x.dtype))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4)}
        yield {"x": fed(4, 3), "diagonal": -1}


class Triu(Tril, name="pd_op.triu"):
    """The upper triangle of each matrix: elements below `diagonal` become 0."""

    def keeps(self, distance: Array) -> Array:
        return distance >= self.diagonal
