"""These ops read elements by index or by mask. An index that is out of range is an error."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed, mask, weight
from pirlite.ir.attributes import DTypeName, Int64
from pirlite.ir.fields import Argument, Axis, Indices, Mask
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import broadcast, expect_rank, expect_sane_size, may_equal, normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT64, Array, converted, widened
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.tensor_type import Shape, TensorType, show_shape


def checked(indices: Array, size: int, *, from_the_end: bool = True) -> Array:
    """Checks that the indices are in range, and returns them as non-negative int64."""
    least = -size if from_the_end else 0
    if (is_outside := (indices < least) | (indices >= size)).any():
        wanted = f"indices from {least} to {size - 1}" if size else "no index into an empty axis"
        raise mismatch(wanted, indices[is_outside].flat[0])
    wide = indices.astype(INT64)
    return np.where(wide < 0, wide + size, wide)


def coordinates(index: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Splits the coordinates on the last axis of `index` into an index array for each axis."""
    return tuple(checked(index[..., axis], shape[axis]) for axis in range(index.shape[-1]))


def picked_shape(x: TensorType, index: TensorType) -> Shape:
    """Returns the shape of what the coordinates on the last axis of `index` select from x."""
    depth = index.shape[-1] if index.rank else None
    if depth is None or depth > x.rank:
        raise mismatch(f"an index whose last size is known, and at most {x.rank}", index)
    return index.shape[:-1] + x.shape[depth:]


def along_axis(indices: Array, shape: tuple[int, ...], axis: int) -> tuple[Array, ...]:
    """Returns the NumPy index that uses `indices` on `axis`, and their positions on other axes."""
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = checked(indices, shape[axis])
    return tuple(grid)


def check_along_axis(x: TensorType, indices: TensorType, axis: int) -> None:
    expect_rank("indices", indices, x.rank)
    for other, (size, count) in enumerate(zip(x.shape, indices.shape, strict=True)):
        is_free = other == normal_axis(axis, x.rank)
        if not (is_free or size is None or count is None or ensured(count <= size)):
            wanted = f"indices no larger than {show_shape(x.shape)} off axis {axis}"
            raise mismatch(wanted, show_shape(indices.shape))


def listed_indices(index: TensorType) -> Shape:
    """Returns () for a scalar index, and (n,) for indices of shape [n] or [n, 1]."""
    is_list = index.rank < 2 or (index.rank == 2 and may_equal(index.shape[1], 1))
    expect(is_list, "one index, or a list of them", index)
    return index.shape[:1]


class Gather(Op, name="pd_op.gather"):
    """The slices of x along `axis` at the positions in `index`. A scalar index drops the axis."""

    x: Value
    index: Indices
    axis: Axis = 0

    def infer(self, x: TensorType, index: TensorType) -> TensorType:
        axis = normal_axis(self.axis, x.rank)
        return x.with_shape(x.shape[:axis] + listed_indices(index) + x.shape[axis + 1 :])

    def reference(self, x: Array, index: Array) -> Array:
        return x.take(checked(index.reshape(index.shape[:1]), x.shape[self.axis]), self.axis)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(4, 3), "index": [3, 0, 0, -1]}
        yield {"x": fed(2, 3, 4), "index": 1, "axis": -2}


class IndexSelect(Gather, name="pd_op.index_select"):
    """As `gather`, but `index` cannot be a scalar and `axis` is a constant."""

    axis: int = 0

    def infer(self, x: TensorType, index: TensorType) -> TensorType:
        expect(index.rank, "a list of indices", index)
        return super().infer(x, index)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "index": [2, 0, 2], "axis": 1}


class GatherNd(Op, name="pd_op.gather_nd"):
    """The elements or slices at the coordinates that lie along the last axis of `index`."""

    x: Value
    index: Indices

    def infer(self, x: TensorType, index: TensorType) -> TensorType:
        return x.with_shape(picked_shape(x, index))

    def reference(self, x: Array, index: Array) -> Array:
        return np.broadcast_to(
            x[coordinates(index, x.shape)], index.shape[:-1] + x.shape[index.shape[-1] :]
        )

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4, 2), "index": [[[0, 1], [2, -1]]]}
        yield {"x": fed(3, 4), "index": [1, 2]}


class TakeAlongAxis(Op, name="pd_op.take_along_axis"):
    """The elements of `arr` at `indices` along `axis`, as in NumPy's `take_along_axis`.

    The result has the shape of `indices`.
    """

    arr: Value
    indices: Indices
    axis: int

    def infer(self, arr: TensorType, indices: TensorType) -> TensorType:
        normal_axis(self.axis, arr.rank)
        check_along_axis(arr, indices, self.axis)
        return arr.with_shape(indices.shape)

    def reference(self, arr: Array, indices: Array) -> Array:
        return np.asarray(arr[along_axis(indices, arr.shape, self.axis)])

    @staticmethod
    def samples() -> Samples:
        yield {"arr": fed(2, 4), "indices": [[3, 0, 1], [1, 1, -2]], "axis": 1}


class IndexSample(Op, name="pd_op.index_sample"):
    """From each row of the matrix x, the elements at the positions in the same row of `index`."""

    x: Value
    index: Indices

    def infer(self, x: TensorType, index: TensorType) -> TensorType:
        expect_rank("an input", x, 2)
        expect_rank("an index", index, 2)
        expect(may_equal(x.shape[0], index.shape[0]), f"an index for each row of {x}", index)
        return x.with_shape(index.shape)

    def reference(self, x: Array, index: Array) -> Array:
        return np.take_along_axis(x, checked(index, x.shape[1], from_the_end=False), 1)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 4), "index": [[3, 0, 1], [1, 1, 2]]}


class Embedding(Op, name="pd_op.embedding"):
    """The row of `weight` for each id in x. The id `padding_idx`, unless it is -1, gives zeros."""

    x: Indices
    weight: Value
    padding_idx: Int64 = -1
    sparse: bool = False

    def infer(self, x: TensorType, weight: TensorType) -> TensorType:
        expect_rank("a table", weight, 2)
        return weight.with_shape(x.shape + weight.shape[1:])

    def reference(self, x: Array, weight: Array) -> Array:
        is_padding = (x == self.padding_idx) & (self.padding_idx != -1)
        rows = weight.take(checked(np.where(is_padding, 0, x), len(weight), from_the_end=False), 0)
        rows[is_padding] = 0
        return rows

    @staticmethod
    def samples() -> Samples:
        yield {"x": [[1, 4], [0, 2]], "weight": weight(5, 3), "padding_idx": 2}


class OneHot(Op, name="pd_op.one_hot"):
    """For each index, a float32 row of zeros with a 1 at that index."""

    x: Indices
    num_classes: Argument[int]

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((*x.shape, self.num_classes), FLOAT32)

    def reference(self, x: Array) -> Array:
        classes = checked(x, self.num_classes, from_the_end=False)
        return np.equal.outer(classes, np.arange(self.num_classes)).astype(FLOAT32)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [[1, 3], [0, 1]], "num_classes": 4}


class MaskedSelect(Op, name="pd_op.masked_select"):
    """The elements of x where the mask is true, as a 1-D tensor."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    mask: Mask

    def infer(self, x: TensorType, mask: TensorType) -> TensorType:
        broadcast(x.shape, mask.shape)
        return x.with_shape([None])

    def reference(self, x: Array, mask: Array) -> Array:
        values, chosen = np.broadcast_arrays(x, mask)
        return np.asarray(values[chosen])

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "mask": mask(3, 9)}
        yield {"x": fed(3, 1), "mask": mask(9)}


class Nonzero(Op, name="pd_op.nonzero"):
    """The coordinates of the elements that are not 0, with a row for each element."""

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    condition: Value

    def infer(self, condition: TensorType) -> TensorType:
        return TensorType((None, condition.rank), INT64)

    def reference(self, condition: Array) -> Array:
        return np.argwhere(widened(condition)).astype(INT64)

    @staticmethod
    def samples() -> Samples:
        yield {"condition": mask(3, 4)}
        yield {"condition": fed(5)}


class SequenceMask(Op, name="pd_op.sequence_mask"):
    """For each length in x, a row of `max_len` elements: that many ones, and then zeros.

    A `max_len` of -1 means the largest length.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    x: Value
    max_len: Argument[int] = -1
    out_dtype: DTypeName = "int64"

    def infer(self, x: TensorType) -> TensorType:
        is_longest = self.max_len is None or self.max_len < 0
        return TensorType((*x.shape, None if is_longest else self.max_len), self.out_dtype)

    def reference(self, x: Array) -> Array:
        width = self.max_len if self.max_len >= 0 else int(converted(x, INT64).max(initial=0))
        expect_sane_size(TensorType((*x.shape, width), self.out_dtype))
        return np.greater.outer(widened(x), np.arange(width)).astype(self.out_dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [[3, 0], [1, 2]]}
        yield {"x": [3, 1], "max_len": 5, "out_dtype": "float32"}
