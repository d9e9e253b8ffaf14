"""These ops join tensors, or split one tensor into several."""

import itertools

import numpy as np

from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.fields import Axis, IntList, Vector
from pirlite.ir.op import Op
from pirlite.ir.sizes import any_of, ensured, select
from pirlite.ir.types import (
    VectorType,
    are_equal,
    broadcast,
    expect_one_dtype,
    may_equal,
    normal_axis,
    product,
    same_shape,
    total,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Size, TensorType, show_shape

MOST_PARTS = 2**16


def first_of(x: VectorType) -> TensorType:
    """Returns the first tensor type. An empty vector or mixed dtypes are an error."""
    expect(x.elements, "at least one tensor", "none")
    expect_one_dtype(*x.elements)
    return x.elements[0]


def concatenated(x: VectorType, axis: int) -> TensorType:
    """Returns the type of the concatenation of the tensors along `axis`."""
    first = first_of(x)
    axis = normal_axis(axis, first.rank)
    others = [part.shape[:axis] + part.shape[axis + 1 :] for part in x.elements]
    is_one_rank = len({part.rank for part in x.elements}) == 1
    if not (is_one_rank and all(map(are_equal, zip(*others, strict=True)))):
        shapes = " and ".join(show_shape(part.shape) for part in x.elements)
        raise mismatch(f"shapes that differ only on axis {axis}", shapes)
    rest, length = same_shape("parts", *others), total(part.shape[axis] for part in x.elements)
    return first.with_shape((*rest[:axis], length, *rest[axis:]))


def stacked(x: VectorType, axis: int) -> TensorType:
    """Returns the type of the tensors stacked along a new `axis`."""
    first = first_of(x)
    shape = same_shape("tensors", *(part.shape for part in x.elements))
    axis = normal_axis(axis, first.rank + 1)
    return first.with_shape((*shape[:axis], len(x.elements), *shape[axis:]))


class Concat(Op, name="pd_op.concat"):
    """Joins tensors along an existing axis."""

    x: Vector
    axis: Axis = 0

    def infer(self, x: VectorType) -> TensorType:
        return concatenated(x, self.axis)

    def reference(self, x: tuple[Array, ...]) -> Array:
        return np.concatenate(x, self.axis)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [fed(3, 5, 2), fed(3, 0, 2), fed(3, 11, 2, unknown=(0, 1))], "axis": 1}
        yield {"x": [fed(2, 3), weight(4, 3)]}
        yield {"x": [fed(5, size) for size in range(1, 12)], "axis": -1}


class Stack(Op, name="pd_op.stack"):
    """Joins tensors of one shape along a new axis."""

    x: Vector
    axis: int = 0

    def infer(self, x: VectorType) -> TensorType:
        return stacked(x, self.axis)

    def reference(self, x: tuple[Array, ...]) -> Array:
        return np.stack(x, self.axis)

    def known_entries(self) -> tuple[int | None, ...] | None:
        packing = self.x.producer
        if packing is None or packing.name != "builtin.combine" or self.result.dtype.kind != "i":
            return None
        if product(self.result.shape) != len(packing.inputs):  # its parts are not single numbers
            return None
        literals = (entry.literal for entry in packing.inputs)
        return tuple(None if literal is None else literal.item() for literal in literals)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [fed(3, 2), weight(3, 2)], "axis": -1}
        yield {"x": [fed(unknown=()), weight()]}


class Split(Op, name="pd_op.split"):
    """Splits an axis into parts of the sizes in `sections`. One may be -1, which takes the rest."""

    x: Value
    sections: IntList
    axis: Axis = 0

    def _sizes(self, size: Size) -> list[Size]:
        given = list(self.sections)
        is_rest = [part == -1 for part in given]
        is_valid = all(part is None or ensured(part >= -1) for part in given)
        is_valid = bool(given) and is_valid and ensured(sum(is_rest) <= 1)
        expect(is_valid, "sections of 0 or more, and at most one -1", given)
        used, rest = total(map(select, is_rest, itertools.repeat(0), given)), None
        if size is not None and used is not None:
            rest = size - used
            adds_up = ensured(select(any_of(is_rest), rest >= 0, rest == 0))
            expect(adds_up, f"sections that add up to {size}", given)
        return list(map(select, is_rest, itertools.repeat(rest), given))

    def infer(self, x: TensorType) -> VectorType:
        axis = normal_axis(self.axis, x.rank)
        return VectorType(x.with_size(axis, size) for size in self._sizes(x.shape[axis]))

    def reference(self, x: Array) -> tuple[Array, ...]:
        ends = itertools.accumulate(size or 0 for size in self._sizes(x.shape[self.axis]))
        return tuple(np.split(x, list(ends)[:-1], self.axis))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 7), "sections": [2, -1, 1], "axis": -1}


class SplitWithNum(Op, name="pd_op.split_with_num"):
    """Splits an axis into `num` equal parts."""

    x: Value
    num: int
    axis: Axis = 0

    def infer(self, x: TensorType) -> VectorType:
        axis = normal_axis(self.axis, x.rank)
        size = x.shape[axis]
        expect(0 < self.num <= MOST_PARTS, f"num from 1 to {MOST_PARTS}", self.num)
        expect(size is None or ensured(size % self.num == 0), f"num to divide {size}", self.num)
        return VectorType(
            [x.with_size(axis, None if size is None else size // self.num)] * self.num
        )

    def reference(self, x: Array) -> tuple[Array, ...]:
        return tuple(np.split(x, self.num, self.axis))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 6), "num": 3, "axis": 1}


class Unbind(Op, name="pd_op.unbind"):
    """The slices of x along `axis`, each without that axis. The axis must have a static size."""

    x: Value
    axis: int = 0

    def infer(self, x: TensorType) -> VectorType:
        axis = normal_axis(self.axis, x.rank)
        size = x.shape[axis]
        count = self.settings.get("num") or size
        if count is None or not 0 <= count <= MOST_PARTS:
            raise mismatch(f"a known size of at most {MOST_PARTS} on axis {axis}", x)
        expect(may_equal(size, count), f"{count} slices on axis {axis}", x)
        return VectorType([x.with_shape(x.shape[:axis] + x.shape[axis + 1 :])] * count)

    def reference(self, x: Array) -> tuple[Array, ...]:
        return tuple(np.moveaxis(x, self.axis, 0))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "axis": 1}
        yield {"x": fed(2, unknown=())}


class Unstack(Unbind, name="pd_op.unstack"):
    """As `unbind`. A `num` other than 0 gives the size of the axis, which may then be dynamic."""

    num: int = 0

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "num": 2}


class Meshgrid(Op, name="pd_op.meshgrid"):
    """Broadcasts each 1-D input over a grid with an axis for each input, with "ij" indexing."""

    inputs_: Vector

    def infer(self, inputs: VectorType) -> VectorType:
        first = first_of(inputs)
        for part in inputs.elements:
            expect(part.rank <= 1, "lists or single numbers", part)
        grid = first.with_shape(product(part.shape) for part in inputs.elements)
        return VectorType([grid] * len(inputs.elements))

    def reference(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(np.meshgrid(*inputs, indexing="ij"))

    @staticmethod
    def samples() -> Samples:
        yield {"inputs": [fed(3), weight(2), fed(4)]}


class BroadcastTensors(Op, name="pd_op.broadcast_tensors"):
    """Broadcasts tensors against each other."""

    input: Vector

    def infer(self, input: VectorType) -> VectorType:
        first, shapes = first_of(input), [part.shape for part in input.elements]
        return VectorType([first.with_shape(broadcast(*shapes))] * len(shapes))

    def reference(self, input: tuple[Array, ...]) -> tuple[Array, ...]:
        shape = np.broadcast_shapes(*(part.shape for part in input))
        return tuple(np.broadcast_to(part, shape) for part in input)

    @staticmethod
    def samples() -> Samples:
        yield {"input": [fed(3, 1), weight(4)]}
