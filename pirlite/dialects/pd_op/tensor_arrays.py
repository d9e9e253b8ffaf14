"""These ops work on tensor arrays, which are lists that change as the program runs.

Every one of these ops has an effect.
"""

from typing import ClassVar

import attrs
import numpy as np

from pirlite.dialects.pd_op.joining import concatenated, stacked
from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.fields import Indices, TensorArray
from pirlite.ir.op import Op
from pirlite.ir.types import ArrayType, Type, VectorType, normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT32, INT64, Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


@attrs.define(eq=False)
class Elements:
    """A tensor array at run time."""

    type: TensorType
    tensors: list[Array] = attrs.Factory(list)

    def copy(self) -> "Elements":
        return Elements(self.type, list(self.tensors))

    def position(self, index: Array, *, to_write: bool = False) -> int:
        """Checks an index and returns it as an int. A write may be one past the end, to append."""
        expect(index.size == 1, "a single index", f"{index.size}")
        length = len(self.tensors)
        allowed = range(length + 1) if to_write else range(-length, length)
        expect(index.item() in allowed, f"an index into {length} elements", index.item())
        return int(index.item())


class ArrayOp(Op):
    HAS_EFFECT: ClassVar[bool] = True
    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True


class CreateArray(ArrayOp, name="pd_op.create_array"):
    """A new, empty tensor array, for elements of this shape and dtype."""

    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("shape", "dtype")

    shape: Sizes
    dtype: DTypeName = "float32"

    def infer(self) -> ArrayType:
        return ArrayType(TensorType(self.shape, self.dtype))

    def reference(self) -> Elements:
        return Elements(self.infer().element)


class ArrayWrite(ArrayOp, name="pd_op.array_write_"):
    """Replaces element i or, if i is the array's length, appends."""

    array: TensorArray
    x: Value
    i: Indices

    def infer(self, array: ArrayType, x: TensorType, i: TensorType) -> list[Type]:
        expect(array.element.describes(x), f"an element of type {array.element}", x)
        return []

    def reference(self, array: Elements, x: Array, i: Array) -> list[Array]:
        position = array.position(i, to_write=True)
        array.tensors[position : position + 1] = [x]
        return []


class ArrayRead(ArrayOp, name="pd_op.array_read"):
    """Element i, which may count from the end."""

    array: TensorArray
    i: Indices

    def infer(self, array: ArrayType, i: TensorType) -> TensorType:
        return array.element

    def reference(self, array: Elements, i: Array) -> Array:
        return array.tensors[array.position(i)]


class ArrayPop(ArrayOp, name="pd_op.array_pop"):
    """Removes the element at `index` from the array, and gives it."""

    array: TensorArray
    index: int = -1

    def infer(self, array: ArrayType) -> TensorType:
        return array.element

    def reference(self, array: Elements) -> Array:
        return array.tensors.pop(array.position(np.array(self.index)))


class ArrayLength(ArrayOp, name="pd_op.array_length"):
    """The number of elements in the array, as an int64 tensor of shape [1]."""

    array: TensorArray

    def infer(self, array: ArrayType) -> TensorType:
        return TensorType((1,), INT64)

    def reference(self, array: Elements) -> Array:
        return np.array([len(array.tensors)], INT64)


class ArrayToTensor(ArrayOp, name="pd_op.array_to_tensor"):
    """The array's elements, concatenated or stacked, and the size of each along the axis."""

    array: TensorArray
    axis: int = 0
    use_stack: bool = False

    def infer(self, array: ArrayType) -> list[Type]:
        joined = self._joined(VectorType([array.element]))
        return [
            joined.with_size(normal_axis(self.axis, joined.rank), None),
            TensorType([None], INT32),
        ]

    def _joined(self, parts: VectorType) -> TensorType:
        return (stacked if self.use_stack else concatenated)(parts, self.axis)

    def reference(self, array: Elements) -> list[Array]:
        expect(array.tensors, "an array with elements", "an empty one")
        self._joined(VectorType(map(TensorType.of, array.tensors)))
        parts = [np.expand_dims(x, self.axis) if self.use_stack else x for x in array.tensors]
        sizes = np.array([part.shape[self.axis] for part in parts], INT32)
        return [np.concatenate(parts, self.axis), sizes]
