"""These ops create a tensor from scalars."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import DTypeName, Elements, Int64, Number, Sizes, Stored
from pirlite.ir.fields import Argument, IntList
from pirlite.ir.op import Op
from pirlite.ir.sizes import Undecided, clipped, ensured, is_symbolic
from pirlite.ir.types import expect_number
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64, INT64, Array, DType, converted, fitted, kind_of, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType, show_shape


def as_element(number: float, dtype: DType) -> Array:
    """Converts a number to a 0-D array. An integer that does not fit the dtype is an error."""
    is_whole = isinstance(number, int) and dtype.kind != "b"
    return fitted(number, dtype) if is_whole else converted(number, dtype)


def _filled(type: TensorType, number: float | None) -> TensorType:
    """Returns `type`, after checking that the fill value, if known, fits its dtype."""
    if number is not None:
        as_element(number, type.dtype)
    return type


class Literal(Op):
    """Base of ops whose result is a constant given by their attributes."""

    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("shape", "dtype")

    @property
    def is_constant(self) -> bool:
        return True

    def constant(self) -> Array:
        result: Array = self.evaluate([])[0]
        return result


class Full(Literal, name="pd_op.full"):
    """A tensor filled with `value`."""

    shape: Sizes
    value: Number
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        expect(None not in self.shape, "a known shape", show_shape(self.shape))
        return _filled(TensorType(self.shape, self.dtype), self.value)

    def reference(self) -> Array:
        return np.broadcast_to(as_element(self.value, np.dtype(self.dtype)), self.infer().sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"shape": [2, 3], "value": -0.0}
        yield {"shape": [], "value": 2**53 + 1, "dtype": "int64"}
        yield {"shape": [0], "value": True, "dtype": "bool"}
        yield {"shape": [2], "value": math.nan, "dtype": "float64"}


class FullIntArray(Literal, name="pd_op.full_int_array"):
    """A constant 1-D tensor of integers."""

    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("dtype",)

    value: Sequence[Int64]
    dtype: DTypeName = "int64"

    def infer(self) -> TensorType:
        expect(np.dtype(self.dtype).kind == "i", "an integer dtype", self.dtype)
        return TensorType.of(self.reference())

    def reference(self) -> Array:
        return fitted(self.value, np.dtype(self.dtype))

    @staticmethod
    def samples() -> Samples:
        yield {"value": [1, -1, 2**40]}
        yield {"value": [], "dtype": "int32"}


class AssignValue(Literal, name="pd_op.assign_value"):
    """A constant tensor whose elements are `values`, in row-major order."""

    shape: Annotated[Sizes, Stored.I32]
    dtype: DTypeName
    values: Elements

    def infer(self) -> TensorType:
        expect(None not in self.shape, "a known shape", show_shape(self.shape))
        type = TensorType(self.shape, self.dtype)
        count = math.prod(type.sizes)
        expect(len(self.values) == count, f"{count} values", len(self.values))
        expect_fitting(self.values, type.dtype)
        return type

    def reference(self) -> Array:
        return listed(self.values, np.dtype(self.dtype)).reshape(self.infer().sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"shape": [2, 2], "dtype": "float32", "values": [1, -0.0, math.inf, 0.1]}
        yield {"shape": [], "dtype": "int64", "values": [2**53 + 1]}
        yield {"shape": [2], "dtype": "bool", "values": [True, False]}


def expect_fitting(elements: Sequence[Any], dtype: DType) -> None:
    """Raises an error if there are complex elements, given as tuples, for a real dtype."""
    is_real = not any(isinstance(element, tuple) for element in elements)
    expect(is_real or dtype.kind == "c", f"real values for {dtype}", "complex ones")


def listed(numbers: Sequence[Any], dtype: DType) -> Array:
    """Converts an attribute's elements to a 1-D array. A complex element is a tuple."""
    if dtype.kind == "c":
        return np.array([complex(*x) if isinstance(x, tuple) else x for x in numbers], dtype)
    if all(isinstance(number, float) for number in numbers):
        return converted(numbers, dtype)
    return np.array([as_element(number, dtype) for number in numbers], dtype)


class FullWithTensor(Op, name="pd_op.full_with_tensor"):
    """As `full`, but the value and the shape may be computed at run time."""

    value: Argument[Number]
    shape: IntList
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        return _filled(TensorType(self.shape, self.dtype), self.value)

    def reference(self) -> Array:
        return np.full(self.infer().sizes, as_element(self.value, np.dtype(self.dtype)))

    @staticmethod
    def samples() -> Samples:
        yield {"value": 1.5, "shape": [2, 3]}
        yield {"value": 7, "shape": [0, 2], "dtype": "int32"}


class FullLike(Op, name="pd_op.full_like"):
    """A tensor of the shape of x, filled with `value`. The dtype defaults to that of x."""

    x: Value
    value: Argument[Number]
    dtype: DTypeName | None = None

    def infer(self, x: TensorType) -> TensorType:
        return _filled(x.with_dtype(self.dtype or x.dtype), self.value)

    def reference(self, x: Array) -> Array:
        return np.full(x.shape, as_element(self.value, np.dtype(self.dtype or x.dtype)))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 2), "value": 2.5}
        yield {"x": fed(3, 2), "value": 1, "dtype": "bool"}


class Arange(Op, name="pd_op.arange"):
    """The numbers from `start` up to, but not including, `end`."""

    start: Argument[Number]
    end: Argument[Number]
    step: Argument[Number] = 1
    dtype: DTypeName = "int64"

    def bounds(self) -> tuple[Any, ...]:
        """Returns start, end and step: for an integer dtype as ints if possible, to stay exact."""
        given = self.start, self.end, self.step
        if any(map(is_symbolic, given)):
            return tuple(x if is_symbolic(x) else int(x) for x in given)
        is_whole = np.dtype(self.dtype).kind in "iu" and all(x == int(x) for x in given)
        return tuple(map(int if is_whole else float, given))

    def _count(self) -> Size:
        given = [self.start, self.end, self.step]
        if None in given:
            return None
        is_valid = ensured(self.step != 0) and all(
            is_symbolic(x) or math.isfinite(x) for x in given
        )
        expect(is_valid, "finite bounds and a step that is not 0", given)
        start, end, step = self.bounds()
        if isinstance(step, float):
            return math.ceil(min(max((end - start) / step, 0), 2**62))
        return clipped(-((start - end) // step), 0, 2**62)

    def infer(self) -> TensorType:
        expect_number(type := TensorType([self._count()], self.dtype))
        return type

    def reference(self) -> Array:
        start, _, step = self.bounds()
        wide = INT64 if isinstance(step, int) else FLOAT64
        steps: Array = np.arange(self._count() or 0, dtype=wide)
        return converted(start + steps * step, np.dtype(self.dtype))

    @staticmethod
    def samples() -> Samples:
        yield {"start": 2, "end": 9, "step": 3}
        yield {"start": 1, "end": -1.1, "step": -0.25, "dtype": "float32"}


class RangeV2(Arange, name="pd_op.range_v2"):
    """As `arange`, with `end` included. The bounds are converted to the dtype first."""

    dtype: DTypeName = "float32"

    def bounds(self) -> tuple[Any, ...]:
        given, dtype = (self.start, self.end, self.step), np.dtype(self.dtype)
        expect(kind_of(dtype) in "iuf", "a dtype of real numbers", dtype)
        return tuple(x if is_symbolic(x) else widened(converted(x, dtype)).item() for x in given)

    def _count(self) -> Size:
        if None in (given := [self.start, self.end, self.step]):
            return None
        if kind_of(np.dtype(self.dtype)) == "f" and any(map(is_symbolic, given)):
            raise Undecided
        start, end, step = self.bounds()
        is_valid = ensured(step != 0) and all(
            is_symbolic(x) or math.isfinite(x) for x in (*given, start, end, step)
        )
        expect(is_valid, "finite bounds and a step that is not 0", given)
        if not isinstance(step, float):
            return clipped((end - start) // step + 1, 0, 2**62)
        # As in Paddle, the dtype's own rounding decides whether the end is reached.
        start, end, step = widened(converted([start, end, step], np.dtype(self.dtype)))
        with np.errstate(over="ignore"):
            return int(np.clip((end - start) / step + 1, 0, 2**62))

    def decomposition(self, b: Any) -> Any:
        start, _, step = self.bounds()
        steps = b.arange(0, self._count(), 1, "int64" if isinstance(step, int) else "float64")
        return b.cast(steps * step + start, self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"start": 1.0, "end": -1.0, "step": -0.25}


class Linspace(Op, name="pd_op.linspace"):
    """`number` evenly spaced values from `start` to `stop`, both included."""

    start: Argument[Number]
    stop: Argument[Number]
    number: Argument[int]
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        expect_number(type := TensorType([self.number], self.dtype))
        return type

    def reference(self) -> Array:
        dtype = np.dtype(self.dtype)
        start, stop = (converted(x, dtype).astype(FLOAT64) for x in (self.start, self.stop))
        step, at = (stop - start) / max(self.number - 1, 1), np.arange(self.number)
        # Each half is measured from its own end, as in Paddle: that decides how integers truncate.
        is_first_half = at < max(self.number // 2, 1)
        points = np.where(is_first_half, start + step * at, stop - step * at[::-1])
        return converted(points, dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"start": 0, "stop": 1, "number": 5}
        yield {"start": -3, "stop": 10, "number": 4, "dtype": "int32"}
        yield {"start": 2, "stop": 5, "number": 1}


class Eye(Op, name="pd_op.eye"):
    """A matrix with ones on the diagonal and zeros elsewhere.

    A `num_columns` of -1 makes it square.
    """

    num_rows: Argument[int]
    num_columns: Argument[int] = -1
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        columns = self.num_rows if self.num_columns == -1 else self.num_columns
        return TensorType([self.num_rows, columns], self.dtype)

    def reference(self) -> Array:
        rows, columns = self.infer().sizes
        return np.eye(rows, columns, dtype=self.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"num_rows": 3}
        yield {"num_rows": 2, "num_columns": 4, "dtype": "int64"}
