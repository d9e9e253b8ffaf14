"""These ops give a copy of a tensor with some elements written by index.

If several writes replace the same element, the last one wins.
"""

from typing import Any, Literal

import numpy as np

from pirlite.dialects.pd_op.gathering import (
    along_axis,
    check_along_axis,
    checked,
    coordinates,
    listed_indices,
    picked_shape,
)
from pirlite.dialects.samples import Samples, fed, mask, weight
from pirlite.ir.fields import Indices, Vector
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import (
    VectorType,
    expect_broadcasts_to,
    expect_one_dtype,
    expect_rank,
    normal_axis,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, Array, kind_of, widened
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import Size, TensorType, show_shape


def _combined(x: Array, where: Any, updates: Array, operation: np.ufunc) -> Array:
    """Returns a copy of x with `operation` applied for every update, even at repeated indices."""
    result = widened(x).copy()
    operation.at(result, where, widened(updates))
    return result.astype(x.dtype)


def _assigned(x: Array, where: Any, updates: Array) -> Array:
    """Returns a copy of x with `x[where] = updates`, in which the last write to an element wins.

    NumPy's own assignment does not promise which write wins.
    """
    targets = np.arange(x.size).reshape(x.shape)[where]
    values = np.broadcast_to(updates, targets.shape).ravel()[::-1]
    distinct, last = np.unique(targets.ravel()[::-1], return_index=True)
    result = x.flatten()
    result[distinct] = values[last]
    return result.reshape(x.shape)


def _is_enough(have: Size, need: Size) -> bool:
    return have is None or need is None or ensured(have >= need)


class Scatter(Op, name="pd_op.scatter"):
    """Replaces the rows that `index` lists. Without `overwrite`, updates to one row are summed."""

    x: Value
    index: Indices
    updates: Value
    overwrite: bool = True

    def infer(self, x: TensorType, index: TensorType, updates: TensorType) -> TensorType:
        expect_one_dtype(x, updates)
        expect(x.rank, "an input with rows", x)
        rows = listed_indices(index)
        # As in Paddle, there may be more updates than indices.
        same_shape("rows and updates", (None,) * len(rows) + x.shape[1:], updates.shape)
        for need, have in zip(rows, updates.shape, strict=False):
            expect(_is_enough(have, need), f"{need} updates", have)
        return x

    def reference(self, x: Array, index: Array, updates: Array) -> Array:
        rows = checked(index.ravel(), len(x))
        used = updates[: len(rows)] if index.ndim else updates[None]
        if self.overwrite:
            return _assigned(x, rows, used)
        cleared = x.copy()
        cleared[rows] = 0
        return _combined(cleared, rows, used, np.add)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(4, 2), "index": [2, 0, 2], "updates": weight(3, 2)}
        yield {"x": fed(4, 2), "index": [2, 0, 2], "updates": weight(3, 2), "overwrite": False}


class ScatterNdAdd(Op, name="pd_op.scatter_nd_add"):
    """Adds updates at the coordinates that lie along the last axis of `index`."""

    x: Value
    index: Indices
    updates: Value

    def infer(self, x: TensorType, index: TensorType, updates: TensorType) -> TensorType:
        expect_one_dtype(x, updates)
        same_shape("what the index picks and updates", picked_shape(x, index), updates.shape)
        return x

    def reference(self, x: Array, index: Array, updates: Array) -> Array:
        # An extra leading axis makes this work for an index whose last size is 0.
        where = np.zeros(index.shape[:-1], int), *coordinates(index, x.shape)
        return _combined(x[None], where, updates, np.add).reshape(x.shape)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4, 2), "index": [[1, 1], [0, 3], [1, 1]], "updates": weight(3, 2)}


class IndexAdd(Op, name="pd_op.index_add"):
    """Adds the slices of `add_value` to x, at the positions in `index` along `axis`."""

    x: Value
    index: Indices
    add_value: Value
    axis: int = 0

    def infer(self, x: TensorType, index: TensorType, add_value: TensorType) -> TensorType:
        expect_one_dtype(x, add_value)
        expect_rank("an index", index, 1)
        slices = x.with_size(normal_axis(self.axis, x.rank), index.shape[0])
        same_shape("what the index picks and add_value", slices.shape, add_value.shape)
        return x

    def reference(self, x: Array, index: Array, add_value: Array) -> Array:
        where = (slice(None),) * (self.axis % x.ndim) + (checked(index, x.shape[self.axis]),)
        return _combined(x, where, add_value, np.add)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 4), "index": [3, 1, 3], "add_value": weight(2, 3), "axis": 1}


class IndexPut(Op, name="pd_op.index_put"):
    """`x[indices] = value` or, with `accumulate`, `+=`. Each index is integers or a mask."""

    x: Value
    indices: Vector
    value: Value
    accumulate: bool = False

    def infer(self, x: TensorType, indices: VectorType, value: TensorType) -> TensorType:
        expect_one_dtype(x, value)
        for index in indices.elements:
            expect(index.dtype.name in ("bool", "int32", "int64"), "integers or a mask", index)
        depth = sum(index.rank if index.dtype == BOOL else 1 for index in indices.elements)
        expect(1 <= depth <= x.rank, f"indices for 1 to {x.rank} axes", depth)
        return x

    def reference(self, x: Array, indices: tuple[Array, ...], value: Array) -> Array:
        where: list[Array] = []
        for index in indices:
            if index.dtype == BOOL:
                same_shape("a mask and its axes", index.shape, x.shape[len(where) :][: index.ndim])
                expect(index.ndim, "a mask with axes", "one without")
                where += index.nonzero()
            else:
                where.append(checked(index, x.shape[len(where)]))
        try:
            picked = np.broadcast_shapes(*(index.shape for index in where)) + x.shape[len(where) :]
        except ValueError as error:
            reraise_interruption(error)
            shapes = " and ".join(show_shape(index.shape) for index in where)
            raise mismatch("indices that broadcast", shapes) from None
        while value.ndim > len(picked) and len(value) == 1:
            value = value[0]
        expect_broadcasts_to("a value", value.shape, picked)
        if self.accumulate:
            return _combined(x, tuple(where), value, np.add)
        return _assigned(x, tuple(where), value)

    @staticmethod
    def samples() -> Samples:
        rows, columns = np.array([0, 2, 0]), np.array([1, -1, 1])
        yield {"x": fed(3, 4), "indices": [rows, columns], "value": weight(3), "accumulate": True}
        yield {"x": fed(3, 4), "indices": [mask(3, 4)], "value": weight(1)}


class PutAlongAxis(Op, name="pd_op.put_along_axis"):
    """Writes each value where `take_along_axis` would read, or combines it with what is there."""

    arr: Value
    indices: Indices
    values: Value
    axis: int
    reduce: Literal["assign", "add", "multiply", "mul", "mean", "amax", "amin"] = "assign"
    include_self: bool = True

    def infer(self, arr: TensorType, indices: TensorType, values: TensorType) -> TensorType:
        expect_one_dtype(arr, values)
        normal_axis(self.axis, arr.rank)
        check_along_axis(arr, indices, self.axis)
        is_enough = all(map(_is_enough, values.shape, indices.shape))
        expect(values.rank == indices.rank and is_enough, f"a value for each of {indices}", values)
        return arr

    def reference(self, arr: Array, indices: Array, values: Array) -> Array:
        where = along_axis(indices, arr.shape, self.axis)
        values = values[tuple(map(slice, indices.shape))]
        if self.reduce == "assign":
            return _assigned(arr, where, values)
        operation = _OPERATIONS[self.reduce]
        start = widened(arr)
        if not self.include_self:  # each target starts from a neutral value
            neutral = values if operation.identity is None else np.asarray(operation.identity)
            start = _assigned(start, where, neutral.astype(start.dtype))
        result = _combined(start, where, values, operation)
        if self.reduce == "mean":
            counts = _combined(np.zeros(arr.shape, int), where, np.ones((), int), np.add)
            counts = np.maximum(counts + self.include_self, 1)
            result = result / counts if kind_of(arr.dtype) == "f" else result // counts
        return result.astype(arr.dtype)

    @staticmethod
    def samples() -> Samples:
        given = {"arr": fed(2, 4), "indices": [[3, 0, 3], [1, 1, 2]], "values": weight(2, 3)}
        for reduce in ("assign", "add", "multiply", "mean", "amax", "amin"):
            yield given | {"axis": 1, "reduce": reduce}
            yield given | {"axis": 1, "reduce": reduce, "include_self": False}


_OPERATIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "multiply": np.multiply,
    "mul": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}
