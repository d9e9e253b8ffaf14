"""This module gives `Value` the methods of a NumPy array, with NumPy's arguments and dtypes."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from pirlite.ir.types import normal_axis
from pirlite.runtime.dtypes import FLOAT64, INT64, as_dtype, kind_of
from pirlite.runtime.errors import expect, unknown

if TYPE_CHECKING:
    from pirlite.ir.value import Value

Axes: TypeAlias = int | Sequence[int] | None
Method = TypeVar("Method", bound=Callable[..., Any])


def _one_step(method: Method) -> Method:
    """Makes a method atomic: a failure erases its ops, and names the method and the user's line."""

    @functools.wraps(method)
    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self.program.adding(method.__name__):
            return method(self, *args, **kwargs)

    return cast(Method, step)


class ArrayMethods:
    """The base class of `Value`. Each method adds ops to the value's program."""

    def _through(self: Any, name: str, *arguments: Any) -> "Value":
        """Adds the named `pd_op` op with this value as first operand, and returns its result."""
        return cast("Value", self._apply(name, self, *arguments))

    @property
    def ndim(self: Any) -> int:
        """The number of axes."""
        return len(self.shape)

    def astype(self, dtype: DTypeLike) -> "Value":
        """Returns the tensor cast to another dtype.

        Args:
            dtype: The new element type.
        """
        return self._through("cast", dtype)

    def clip(self, min: Any = None, max: Any = None) -> "Value":
        """Returns the tensor with its elements limited to a range.

        Args:
            min: The lower bound: a number, an array or a value. None means no bound.
            max: The upper bound, likewise.
        """
        x = self._through("assign") if min is None else self._through("maximum", min)
        return x if max is None else x._through("minimum", max)

    # Shapes.

    @_one_step
    def reshape(self: Any, *shape: Any) -> "Value":
        """Returns the same elements in another shape.

        Args:
            *shape: The sizes, as separate arguments, as one list, or as one value that holds them
                all. A size is an integer, a value, the name of an input's size, 0 to keep the size
                of that axis, or -1 for the rest.

        Raises:
            PirliteError: If a size is None or an unknown name, or the element counts differ.

        Examples:
            >>> pl.Builder().data("x", ["batch", 6]).reshape("batch", 2, 3).shape
            (None, 2, 3)
        """
        sizes = _listed(shape)
        if not isinstance(sizes, list):  # a value that holds them all
            return cast("Value", self._through("reshape", sizes))
        has_no_none = all(size is not None for size in sizes)
        expect(has_no_none, "a size's name, 0 to keep a size, or -1 for the rest", None)
        sizes = [_size_called(self.program, x) if isinstance(x, str) else x for x in sizes]
        return cast("Value", self._through("reshape", sizes))

    def flatten(self) -> "Value":
        """Returns the elements along one axis, in row-major order. `ravel` is an alias."""
        return self._through("flatten")

    ravel = flatten

    @_one_step
    def squeeze(self: Any, axis: Axes = None) -> "Value":
        """Returns the tensor without some axes of size 1.

        Args:
            axis: The axis or axes to drop. None drops those whose size is known to be 1.

        Raises:
            PirliteError: If a given axis is known to have another size.
        """
        ones = [each for each, size in enumerate(self.shape) if size == 1]
        axes = ones if axis is None else np.atleast_1d(axis).tolist()
        for size in (self.shape[normal_axis(each, self.ndim)] for each in axes):
            expect(size in (1, None), "axes of size 1", f"one of size {size}")
        return cast("Value", self._through("squeeze", axes) if axes else self._through("assign"))

    def transpose(self, *axes: Any) -> "Value":
        """Returns the tensor with its axes permuted.

        Args:
            *axes: The new order, as separate arguments or as one list. The default reverses the
                axes.
        """
        is_reversal = not axes or axes[0] is None
        return self._through("transpose", range(self.ndim)[::-1] if is_reversal else _listed(axes))

    @_one_step
    def swapaxes(self, axis1: int, axis2: int) -> "Value":
        """Returns the tensor with two axes exchanged.

        Args:
            axis1: The first axis.
            axis2: The second axis.
        """
        order = list(range(self.ndim))
        first, second = (normal_axis(axis, self.ndim) for axis in (axis1, axis2))
        order[first], order[second] = second, first
        return self.transpose(order)

    @property
    def T(self) -> "Value":
        """The tensor with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> "Value":
        """The tensor with its last two axes exchanged."""
        return self.swapaxes(-2, -1)

    # Reductions. As in NumPy, an axis of None means all of them, and () means none.

    def _reduce(self, name: str, axis: Axes, keepdims: bool, **attributes: Any) -> "Value":
        x: Any = self
        if isinstance(axis, list | tuple) and not axis:
            x, axis, keepdims = self._through("unsqueeze", 0), 0, False
        op = x.program.add(f"pd_op.{name}", x, axis, keepdim=keepdims, **attributes)
        return cast("Value", op.result)

    def _in(self: Any, dtype: DTypeLike | None, for_integers: DTypeLike) -> "Value":
        """Casts to `dtype`. If that is None, floats stay and the rest become `for_integers`."""
        if dtype is None:
            dtype = self.dtype if kind_of(self.dtype) == "f" else for_integers
        return cast("Value", self if as_dtype(dtype) == self.dtype else self.astype(dtype))

    @_one_step
    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> "Value":
        """Returns the sum of the elements.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            dtype: The dtype to compute in. By default integers and bools are summed as int64.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        x = self._in(dtype, INT64)
        return x._reduce("sum", axis, keepdims, dtype=None if kind_of(x.dtype) == "f" else x.dtype)

    @_one_step
    def prod(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> "Value":
        """Returns the product of the elements.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            dtype: The dtype to compute in. By default integers and bools use int64.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._in(dtype, INT64)._reduce("prod", axis, keepdims)

    @_one_step
    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> "Value":
        """Returns the mean of the elements.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            dtype: The dtype to compute in. By default integers and bools use float64.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._in(dtype, FLOAT64)._reduce("mean", axis, keepdims)

    @_one_step
    def var(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns the population variance. Integers and bools give float64.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        x = self._in(None, FLOAT64)
        return (x - x.mean(axis, keepdims=True))._through("square").mean(axis, keepdims=keepdims)

    @_one_step
    def std(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns the population standard deviation. Integers and bools give float64.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self.var(axis, keepdims=keepdims)._through("sqrt")

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns the largest element.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._reduce("max", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns the smallest element.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._reduce("min", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns whether every element is true, as a bool tensor.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._reduce("all", axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        """Returns whether any element is true, as a bool tensor.

        Args:
            axis: The axis or axes to reduce. None means all of them.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._reduce("any", axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Value":
        """Returns the index of the largest element, as int64.

        Args:
            axis: The axis to search along. None searches the flattened tensor.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._through("argmax", 0 if axis is None else axis, keepdims, axis is None)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Value":
        """Returns the index of the smallest element, as int64.

        Args:
            axis: The axis to search along. None searches the flattened tensor.
            keepdims: Whether to keep each reduced axis, with size 1.
        """
        return self._through("argmin", 0 if axis is None else axis, keepdims, axis is None)

    @_one_step
    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> "Value":
        """Returns the cumulative sum along an axis.

        Args:
            axis: The axis to sum along. None flattens the tensor first.
            dtype: The dtype to compute in. By default integers and bools are summed as int64.
        """
        return self._in(dtype, INT64)._through("cumsum", 0 if axis is None else axis, axis is None)


def _listed(arguments: tuple[Any, ...]) -> Any:
    """Normalises `*args` to a list or one value, as NumPy takes both `f(2, 3)` and `f((2, 3))`."""
    if len(arguments) != 1:
        return list(arguments)
    (only,) = arguments
    if isinstance(only, ArrayMethods) and only.ndim:
        return only
    return list(only) if isinstance(only, list | tuple | range) or np.ndim(only) else [only]


def _size_called(program: Any, name: str) -> "Value":
    inputs = program.declared("input").values()
    for op in inputs:
        if name and name in op.size_names:
            return cast("Value", op.result._through("shape64")[op.size_names.index(name)])
    raise unknown("size", name, {known for op in inputs for known in op.size_names if known})
