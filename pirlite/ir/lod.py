"""LoD ("level of detail"): offsets that cut the rows of a tensor into sequences."""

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
    """Python floats become float32, as weights do. A tensor on a device stays there."""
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
    """An array with a LoD. Each level indexes the sequences of the next, and the last one rows."""

    array: Array
    _lod: tuple[tuple[int, ...], ...]
    as_given: Any
    """A list has no dtype, and takes that of the input that it is fed to."""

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
        return list(map(list, self._lod))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> DType:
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
    """Broadcasting may have changed the number of rows."""
    return bool(lod and shape and lod[-1][-1] == shape[0])
