"""LoD ("level of detail"): offsets that cut the rows of a tensor into sequences."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.ir.attributes import converter_for
from pirlite.ir.dtypes import Array, DType
from pirlite.ir.errors import PirliteError, expect

LoD: TypeAlias = list[list[int]]


def _levels(given: Any) -> tuple[tuple[int, ...], ...]:
    try:
        levels: tuple[tuple[int, ...], ...] = converter_for(Sequence[Sequence[int]])(given)
    except PirliteError as error:
        raise PirliteError(f"a LoD is a list of levels, such as [[0, 2, 5]]: {error}") from None
    return levels


def _as_array(given: Any) -> Array:
    """Python floats become float32, as weights do."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise PirliteError(f"the data of a LoDTensor: {error}") from None
    is_python_float = isinstance(given, list | tuple) and array.dtype.kind == "f"
    return array.astype(np.float32) if is_python_float else array


@attrs.frozen(eq=False)
class LoDTensor:
    """An array with a LoD. Each level indexes the sequences of the next, and the last one rows."""

    array: Array = attrs.field(converter=_as_array)
    _lod: tuple[tuple[int, ...], ...] = attrs.field(converter=_levels)

    def __attrs_post_init__(self) -> None:
        expect(self.array.ndim or not self._lod, "a tensor with rows to have a LoD", "no axes")
        for number, level in enumerate(self._lod):
            what = f"level {number} of the LoD"
            expect(len(level) >= 2, f"at least 2 offsets in {what}", list(level))
            expect(level[0] == 0, f"{what} to start at 0", list(level))
            is_sorted = all(a <= b for a, b in itertools.pairwise(level))
            expect(is_sorted, f"{what} never to decrease", list(level))
        counts = [(len(level) - 1, "sequences in the next level") for level in self._lod[1:]]
        for number, (count, noun) in enumerate(
            [*counts, (self.shape[0], "rows")] if self._lod else ()
        ):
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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)


def fits(lod: LoD | None, shape: Sequence[int]) -> bool:
    """Broadcasting may have changed the number of rows."""
    return bool(lod and shape and lod[-1][-1] == shape[0])
