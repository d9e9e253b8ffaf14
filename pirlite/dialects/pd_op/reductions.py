"""These ops reduce or accumulate along axes. Floats are summed in float64."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.formula import Element, Fusible, Math
from pirlite.dialects.samples import Samples, fed, mask
from pirlite.ir.attributes import DTypeName, Float32, Int64s, Ints
from pirlite.ir.fields import Axes, Axis
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import expect_float, expect_number, normal_axes, normal_axis, product, reduced
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    converted,
    kind_of,
    widened,
)
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def accumulator(dtype: DType) -> DType:
    """Returns the dtype in which to sum elements of `dtype`: float64, complex128 or int64."""
    return {"f": FLOAT64, "c": np.dtype("complex128")}.get(kind_of(dtype), INT64)


def norm_of(x: Array, order: float, axes: tuple[int, ...]) -> Any:
    sizes = np.abs(x.astype(FLOAT64))
    if order == 0:
        return (sizes != 0).sum(axes)
    if order == np.inf:
        return sizes.max(axes, initial=0)
    if order == -np.inf:
        return sizes.min(axes, initial=np.inf)
    return (sizes**order).sum(axes) ** (1 / order)


class Reduction(Fusible):
    """Base of reductions.

    A subclass declares `keepdim` and `axis`, where empty means every axis.
    """

    REDUCES_ROWS: ClassVar[bool] = True
    GIVES_ONE_PER_ROW: ClassVar[bool] = True

    x: Value

    def formula(self, m: Math, x: Element) -> Element:
        """Reduces the last axis in generated code. Returns None if the op has no such formula."""
        return None

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        rank = len(self.x.shape)
        return self.formula(m, *operands) if rank and self.axes(rank) == (rank - 1,) else None

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def result_dtype(self, x: TensorType) -> DType:
        """Checks the operand, and returns the dtype of the result."""
        return x.dtype

    def axes(self, rank: int) -> tuple[int, ...]:
        given = getattr(self, "axis")  # noqa: B009 (each op declares it in Paddle's way)
        axes = normal_axes(given, max(rank, 1))
        return axes if axes and rank and not self.settings.get("reduce_all") else tuple(range(rank))

    def infer(self, x: TensorType) -> TensorType:
        result = reduced(x, self.axes(x.rank), self.settings["keepdim"])
        return result.with_dtype(self.result_dtype(x))

    def reference(self, x: Array) -> Array:
        result = self.infer(TensorType.of(x))
        return converted(self.reduce(x, self.axes(x.ndim)), result.dtype).reshape(result.sizes)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4, 37), "axis": [-1]}
        yield {"x": fed(3, 4, 5), "axis": [2, 0], "keepdim": True}
        yield {"x": fed(3, 4)}
        yield {"x": fed(unknown=())}


class Sum(Reduction, name="pd_op.sum"):
    """The sum, after converting x to `dtype`. For bool and int32, `dtype` defaults to int64."""

    axis: Axes = ()
    dtype: DTypeName | None = None
    keepdim: bool = False

    def result_dtype(self, x: TensorType) -> DType:
        dtype = np.dtype(self.dtype or (INT64 if x.dtype in (BOOL, INT32) else x.dtype))
        expect(x.dtype.kind != "c" or dtype.kind == "c", "a complex dtype for a complex sum", dtype)
        return dtype

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        x = converted(x, np.dtype(self.dtype)) if self.dtype else x
        return widened(x).sum(axes, accumulator(x.dtype))

    def formula(self, m: Math, x: Element) -> Element:
        return m.row_sum(m.cast(x, np.dtype(self.dtype)) if self.dtype else x)


class Mean(Reduction, name="pd_op.mean"):
    """The mean. A mean of integers is rounded toward 0, and a mean of no elements is NaN."""

    axis: Axes = ()
    keepdim: bool = False

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        total, count = widened(x).sum(axes, accumulator(x.dtype)), product(x.shape[i] for i in axes)
        if kind_of(x.dtype) in "bfc":
            return total / count
        return total // count + ((total < 0) & (total % count != 0))  # `abs` could overflow

    def formula(self, m: Math, x: Element) -> Element:
        return m.row_mean(x)


class Prod(Reduction, name="pd_op.prod"):
    """The product, taken in element order.

    In another order, a partial product could overflow although the whole does not.
    """

    axis: Axes = ()
    keepdim: bool = False
    reduce_all: bool = False

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return widened(x).prod(axes, accumulator(x.dtype))


class Extreme(Reduction):
    """Base of the maximum and minimum reductions."""

    IS_LARGEST: ClassVar[bool] = True

    def result_dtype(self, x: TensorType) -> DType:
        has_elements = all(ensured(x.shape[axis] != 0) for axis in self.axes(x.rank))
        expect(has_elements, "elements to choose from", x)
        return x.dtype

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return widened(x).max(axes) if self.IS_LARGEST else widened(x).min(axes)

    def formula(self, m: Math, x: Element) -> Element:
        best = m.row_max(x) if self.IS_LARGEST else m.row_min(x)
        return m.where(m.row_max(x != x), np.nan, best) if x.dtype.kind == "f" else best


class Max(Extreme, name="pd_op.max"):
    """The largest element. NaN if any element is NaN."""

    axis: Axes = ()
    keepdim: bool = False


class Min(Extreme, name="pd_op.min"):
    """The smallest element. NaN if any element is NaN."""

    IS_LARGEST: ClassVar[bool] = False

    axis: Axes = ()
    keepdim: bool = False


class Amax(Extreme, name="pd_op.amax"):
    """As `max`, with constant axes."""

    axis: Int64s = ()
    keepdim: bool = False


class Amin(Amax, name="pd_op.amin"):
    """As `min`, with constant axes."""

    IS_LARGEST: ClassVar[bool] = False


class All(Reduction, name="pd_op.all"):
    """Whether all elements are non-zero."""

    axis: Int64s = ()
    keepdim: bool = False

    def result_dtype(self, x: TensorType) -> DType:
        return BOOL

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return widened(x).all(axes)

    def formula(self, m: Math, x: Element) -> Element:
        return m.row_min(x != 0)

    @staticmethod
    def samples() -> Samples:
        yield {"x": mask(5, 2), "axis": 1, "keepdim": True}
        yield {"x": fed(3, 4)}


class Any_(All, name="pd_op.any"):
    """Whether any element is non-zero."""

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return widened(x).any(axes)

    def formula(self, m: Math, x: Element) -> Element:
        return m.row_max(x != 0)


class LogSumExp(Reduction, name="pd_op.logsumexp"):
    """log(sum(exp(x))), without overflow."""

    axis: Ints = ()
    keepdim: bool = False
    reduce_all: bool = False

    def result_dtype(self, x: TensorType) -> DType:
        expect_float(x)
        return x.dtype

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        values = x.astype(FLOAT64)
        largest = values.max(axes, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(largest), largest, 0.0)
        return np.log(np.exp(values - shift).sum(axes, keepdims=True)) + shift

    def formula(self, m: Math, x: Element) -> Element:
        shift = m.where(m.isfinite(m.row_max(x)), m.row_max(x), 0.0)
        return m.log1p(m.cast(m.row_sum(m.exp(x - shift)) - 1.0, x.dtype)) + shift


class PNorm(Reduction, name="pd_op.p_norm"):
    """The norm of order `porder` along an axis or, with `asvector`, of the whole tensor."""

    porder: Float32 = 2.0
    axis: int = -1
    epsilon: Float32 = 1e-12
    keepdim: bool = False
    asvector: bool = False

    def axes(self, rank: int) -> tuple[int, ...]:
        axis = normal_axis(self.axis, max(rank, 1))
        return tuple(range(rank)) if self.asvector or not rank else (axis,)

    def result_dtype(self, x: TensorType) -> DType:
        expect_float(x)
        return x.dtype

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return norm_of(x, self.porder, axes)

    def formula(self, m: Math, x: Element) -> Element:
        wide = m.cast(x, FLOAT64)
        if self.porder == 2:
            return m.sqrt(m.row_sum(wide * wide))
        return m.row_sum(m.abs(x)) if self.porder == 1 else None

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4)}
        yield {"x": fed(3, 4), "porder": np.inf, "axis": 0, "keepdim": True}
        yield {"x": fed(3, 4), "porder": 0.5, "asvector": True}


class Scan(Op):
    """Base of cumulative ops. A subclass declares `exclusive` and `reverse`."""

    x: Value

    def scan(self, x: Array, axis: int, operation: np.ufunc) -> Array:
        values = np.moveaxis(widened(np.atleast_1d(x)), axis, 0)
        order = slice(None, None, -1 if self.settings["reverse"] else 1)
        totals = operation.accumulate(values[order], dtype=accumulator(x.dtype))
        if self.settings["exclusive"]:
            totals = np.concatenate([np.full_like(totals[:1], operation.identity), totals[:-1]])
        return np.moveaxis(totals[order], 0, axis).astype(x.dtype).reshape(x.shape)


class CumSum(Scan, name="pd_op.cumsum"):
    """The running sums along an axis. With `exclusive`, each sum leaves out its own element."""

    axis: Axis = -1
    flatten: bool = False
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: TensorType) -> TensorType:
        expect_number(x)
        result = x.with_shape([product(x.shape)]) if self.flatten else x
        normal_axis(self.axis, max(result.rank, 1))
        return result

    def reference(self, x: Array) -> Array:
        return self.scan(x.ravel() if self.flatten else x, self.axis, np.add)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "axis": 0, "exclusive": True, "reverse": True}
        yield {"x": fed(3, 4), "flatten": True}


class CumProd(Scan, name="pd_op.cumprod"):
    """The running products along axis `dim`."""

    dim: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: TensorType) -> TensorType:
        expect_number(x)
        normal_axis(self.dim, max(x.rank, 1))
        return x

    def reference(self, x: Array) -> Array:
        return self.scan(x, self.dim, np.multiply)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "dim": -1}
        yield {"x": fed(3, 4), "dim": 0, "exclusive": True}


class LogCumSumExp(Scan, name="pd_op.logcumsumexp"):
    """The logarithms of the running sums of exp(x). A sum of 0 gives the lowest finite float."""

    axis: int = -1
    flatten: bool = False
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        result = x.with_shape([product(x.shape)]) if self.flatten else x
        normal_axis(self.axis, max(result.rank, 1))
        return result

    def reference(self, x: Array) -> Array:
        logs = self.scan(widened(x.ravel() if self.flatten else x), self.axis, np.logaddexp)
        return np.asarray(np.maximum(logs, np.finfo(logs.dtype).min), x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4), "axis": 0, "reverse": True}
