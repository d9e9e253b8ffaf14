"""Tracks the boxes that non-maximum suppression has kept, and tests new boxes against them.

The arithmetic has the steps of the reference kernels, so the same boxes survive.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pirlite.codegen.launch import Buffer, KernelCall
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import I32, Condition, Floats, Int, Vector
from pirlite.runtime.dtypes import FLOAT32

_MOST_LANES = 16


class Box(NamedTuple):
    """A box in each lane."""

    left: Vector
    top: Vector
    right: Vector
    bottom: Vector
    area: Vector


def smaller(k: KernelBuilder, x: Vector, y: Vector) -> Vector:
    """Returns the lane-wise minimum, propagating NaN."""
    return k.select((x < y) | (x != x), x, y)


def larger(k: KernelBuilder, x: Vector, y: Vector) -> Vector:
    """Returns the lane-wise maximum, propagating NaN."""
    return k.select((x > y) | (x != x), x, y)


def in_first_lane(condition: Condition) -> Condition:
    return Condition(condition.builder, condition.builder.extract_element(condition.ir, I32(0)))


def shared_sides(k: KernelBuilder, one: Box, other: Box) -> tuple[Vector, Vector]:
    """Returns the intersection's width and height. One is negative if the boxes are disjoint."""
    return (
        smaller(k, one.right, other.right) - larger(k, one.left, other.left),
        smaller(k, one.bottom, other.bottom) - larger(k, one.top, other.top),
    )


def paddle_box(k: KernelBuilder, row: Floats, pixel: float) -> Box:
    """Loads a box into every lane. With a `pixel` of 1, its area includes the far edges."""
    left, top, right, bottom = (k.broadcast(row + at) for at in range(4))
    width, height = right - left, bottom - top
    area = k.select((width < 0) | (height < 0), k.constant(0), (width + pixel) * (height + pixel))
    return Box(left, top, right, bottom, area)


def paddle_suppresses(
    k: KernelBuilder, limit: Vector, pixel: float, kept: Box, new: Box
) -> Condition:
    """Tests whether the boxes' intersection over union exceeds `limit` or is NaN."""
    is_apart = (new.left > kept.right) | (new.top > kept.bottom)
    is_apart |= (new.right < kept.left) | (new.bottom < kept.top)
    width, height = shared_sides(k, kept, new)
    shared = (width + pixel) * (height + pixel)
    overlap = k.select(is_apart, k.constant(0), shared / (kept.area + new.area - shared))
    return Condition(k.builder, k.builder.not_((overlap <= limit).ir))


def columns_for(call: KernelCall, capacity: int) -> Buffer:
    """Allocates the `columns` argument of `KeptBoxes`: room for `capacity` boxes per thread."""
    return call.scratch((call.threads, len(Box._fields), capacity + _MOST_LANES), FLOAT32)


class KeptBoxes:
    """Stores the kept boxes with a column per field, so one vector compares several boxes."""

    def __init__(self, k: KernelBuilder, capacity: Int) -> None:
        self.k, (columns,), fields = k, k.buffers("columns"), len(Box._fields)
        height = capacity + _MOST_LANES  # a whole vector can be read or written at any box
        self.columns = [columns + (k.thread * fields + at) * height for at in range(fields)]
        self.count = k.variable(k.integer(0))

    def clear(self) -> None:
        self.count.value = self.k.integer(0)

    @contextmanager
    def adding(self, new: Box, suppresses: Callable[[Box, Box], Condition]) -> Iterator[Int]:
        """Keeps the box unless a kept box suppresses it.

        The body of the `with` statement runs only if the box is kept, and gets its row.
        """
        k, count = self.k, self.count.value
        with k.when(self._spare(new, suppresses)):
            for column, field in zip(self.columns, new, strict=True):
                k.store(column + count, field)
            self.count.value = count + 1
            yield count

    def _spare(self, new: Box, suppresses: Callable[[Box, Box], Condition]) -> Condition:
        k, count, at = self.k, self.count.value, self.k.variable(self.k.integer(0))
        with k.forever() as search:
            search.leave_if(at.value >= count)
            kept = Box(*(k.load(column + at.value) for column in self.columns))
            is_filled = Lanes(k, k.lanes).first(k.min(count - at.value, k.lanes))
            hits = k.builder.and_(suppresses(kept, new).ir, is_filled)
            name = f"llvm.vector.reduce.or.v{k.lanes}i1"
            search.leave_if(Condition(k.builder, k.intrinsic(name, hits.type.element, hits)))
            at.value += k.lanes
        return at.value >= count
