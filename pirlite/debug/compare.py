"""`compare` checks an array against an expected one, and says where and how far they differ."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.runtime.dtypes import FLOAT64, Array, DType, as_dtype, kind_of
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import show_tensor

Tolerance: TypeAlias = float | Mapping[Any, float] | None
"""A relative tolerance: one number for every float dtype, or a mapping from dtypes to numbers."""

_TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-2}
_TOLERANCES |= {"complex128": _TOLERANCES["float64"], "complex64": _TOLERANCES["float32"]}
_MOST_SAMPLED = 10_000


def tolerances(given: Tolerance) -> dict[DType, float]:
    """Returns the tolerance of each dtype: the defaults, overridden by `given`.

    Integers and bools have no entry, and so must match exactly, unless `given` names them.
    """
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(_TOLERANCES, given)
    for number in given.values():
        is_valid = isinstance(number, int | float | np.floating) and 0 <= number < np.inf
        expect(is_valid, "a tolerance of 0 or more", repr(number))
    return {as_dtype(dtype): float(x) for dtype, x in [*_TOLERANCES.items(), *given.items()]}


def _wide(array: Array) -> Array:
    return array.astype("complex128" if array.dtype.kind == "c" else FLOAT64)


def distances(actual: Array, expected: Array) -> Array:
    """Returns the absolute difference of each pair of elements.

    Two NaNs, or two equal infinities, differ by 0. Any other pair with a NaN or an infinity differs
    by infinity.
    """
    with np.errstate(all="ignore"):
        apart = np.abs(_wide(actual) - _wide(expected))
        if kind_of(expected.dtype) not in "fc":  # float64 cannot tell wide integers apart
            return np.asarray(np.maximum(apart, actual != expected))
        is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))


def magnitudes(array: Array) -> Array:
    """Returns the absolute values, with 0 for NaN and infinities."""
    return np.nan_to_num(np.abs(_wide(array)), nan=0, posinf=0)


def _typical(magnitude: Array) -> float:
    """Estimates the typical magnitude: the median of the nonzero elements.

    The estimate is capped, in case the median is a mask value such as -1e9, far above the rest.
    """
    sample = magnitude.ravel()[:: (magnitude.size // _MOST_SAMPLED) | 1]
    if not sample.any():
        return 0.0
    median = np.quantile(sample[sample > 0], 0.5, method="lower")
    small = np.quantile(np.unique(sample), 0.02, method="lower")
    return float(min(median, max(1, 32 * small)))


@attrs.frozen(eq=False)
class Mismatch:
    """Two arrays that differ. `str` describes the difference."""

    actual: Array
    expected: Array
    wrong: Array | None
    """Which elements differ. None if the shapes or the dtypes do."""

    @property
    def largest_error(self) -> float:
        return np.inf if self.wrong is None else float(self._errors().max())

    def _errors(self) -> Array:
        assert self.wrong is not None
        return np.where(self.wrong, distances(self.actual, self.expected), 0)

    def __str__(self) -> str:
        if self.wrong is None:
            return f"it is {show_tensor(self.actual)}, not {show_tensor(self.expected)}"
        errors, count = self._errors(), int(self.wrong.sum())
        first, worst = (np.unravel_index(np.argmax(x), x.shape) for x in (self.wrong, errors))
        lines = [
            f"{count} of {errors.size} elements differ ({100 * count / errors.size:.3g}%), "
            f"by up to {errors.max():.3g}",
            f"worst {self._element(worst)}",
            *([f"first {self._element(first)}"] if first != worst else []),
        ]
        return "\n".join(lines)

    def _element(self, at: tuple[Any, ...]) -> str:
        return f"at {list(map(int, at))}: {self.actual[at]!s}, expected {self.expected[at]!s}"


def compare(
    actual: Array, expected: Array, allowed: Mapping[DType, float], atol: float = 0.0
) -> Mismatch | None:
    """Returns how two arrays differ, or None if they agree.

    An element may be off by atol + tolerance * (its magnitude + the array's typical magnitude).
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return Mismatch(actual, expected, None)
    with np.errstate(all="ignore"):
        if np.array_equal(actual, expected):
            return None
        magnitude, tolerance = magnitudes(expected), allowed.get(expected.dtype, 0.0)
        limit = tolerance * magnitude + tolerance * _typical(magnitude)
        limit += atol if expected.dtype in allowed else 0
    wrong = np.asarray(distances(actual, expected) > limit)
    return Mismatch(actual, expected, wrong) if wrong.any() else None
