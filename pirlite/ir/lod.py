"""This module implements Paddle's LoD ("level of detail"): offsets that cut rows into sequences."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.ir.attributes import converter_for
from pirlite.runtime.dtypes import Array, DType, is_python_float
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption

LoD: TypeAlias = list[list[int]]


def _levels(given: Any) -> tuple[tuple[int, ...], ...]:
    try:
        levels: tuple[tuple[int, ...], ...] = converter_for(Sequence[Sequence[int]])(given)
    except PirliteError as error:
        raise PirliteError(f"a LoD is a list of levels, such as [[0, 2, 5]]: {error}") from None
    return levels


def _as_array(given: Any) -> Any:
    """Converts to an array. Python floats become float32, and a device tensor stays as it is."""
    if hasattr(given, "__dlpack__") and isinstance(getattr(given, "dtype", None), np.dtype):
        return given
    try:
        array = np.asarray(given)
    except ValueError as error:
        reraise_interruption(error)
        raise PirliteError(f"expected one array: {error}") from None
    return array.astype(np.float32) if is_python_float(given, array) else array


@attrs.frozen(eq=False, init=False, repr=False)
class LoDTensor:
    """An array with a LoD ("level of detail"), which cuts its rows into sequences.

    Args:
        array: An array, a list or a tensor on a device. Python floats become float32.
        lod: A list of levels, each a list of offsets that starts at 0 and never decreases. Each
            level indexes the sequences of the next, and the last level indexes rows.

    Raises:
        PirliteError: If a level is malformed, or does not end at the count of what it indexes.

    Examples:
        >>> tensor = pl.LoDTensor(np.zeros((5, 3), "float32"), [[0, 2, 5]])
        >>> tensor.shape, tensor.lod
        ((5, 3), [[0, 2, 5]])
    """

    array: Array
    """The data, without the LoD."""
    _lod: tuple[tuple[int, ...], ...]
    as_given: Any
    """The data before conversion, so that a list can take the dtype of the input it is fed to."""

    def __init__(self, array: Any, lod: Sequence[Sequence[int]]) -> None:
        self.__attrs_init__(_as_array(array), _levels(lod), array)
        expect(self.shape or not self._lod, "a tensor with rows to have a LoD", "no axes")
        for number, level in enumerate(self._lod):
            what = f"level {number} of the LoD"
            expect(len(level) >= 2, f"at least 2 offsets in {what}", list(level))
            expect(level[0] == 0, f"{what} to start at 0", list(level))
            is_sorted = all(a <= b for a, b in itertools.pairwise(level))
            expect(is_sorted, f"{what} never to decrease", list(level))
        counts = [(len(level) - 1, "sequences in the next level") for level in self._lod[1:]]
        if self._lod:
            counts.append((self.shape[0], "rows"))
        for number, (count, noun) in enumerate(counts):
            wanted = f"level {number} of the LoD to end at {count}, the number of {noun}"
            expect(self._lod[number][-1] == count, wanted, list(self._lod[number]))

    @property
    def lod(self) -> LoD:
        """A copy of the offsets, as a list of levels."""
        return list(map(list, self._lod))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return self.array.shape

    @property
    def dtype(self) -> DType:
        """The dtype of the array."""
        return self.array.dtype

    def __repr__(self) -> str:
        return f"LoDTensor({self.array!r}, {self.lod})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


def fits(lod: LoD | None, shape: Sequence[int]) -> bool:
    """Whether a LoD covers exactly the rows of `shape`, which broadcasting may have changed."""
    return bool(lod and shape and lod[-1][-1] == shape[0])
