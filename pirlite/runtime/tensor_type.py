"""This module defines `TensorType`: the shape, the dtype and the place of a tensor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from pirlite.runtime.dtypes import EVERY_DTYPE_NAME, Array, DType, as_dtype, name_of

Size: TypeAlias = int | None
"""The size of an axis. None means that it is known only at run time."""
Shape: TypeAlias = tuple[Size, ...]
NamedSizes: TypeAlias = dict[str, list[tuple[str, int]]]
"""Maps the name of a size to each input and axis that has that size."""

HOST = "cpu"


class Shaped(Protocol):
    """An array, a tensor on a device, or a tensor type."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


@dataclass(frozen=True)
class TensorType:
    """The type of a tensor. It is immutable and hashable, and prints as in the text format.

    Args:
        shape: A size for each axis, with None for a size that is known only at run time.
        dtype: A NumPy dtype, or its name.
        place: Where the tensor lives, such as "cpu".

    Raises:
        PirliteError: If `dtype` does not name a supported dtype.

    Examples:
        >>> print(pl.TensorType([None, 3], "float32"))
        tensor<?x3xf32>
    """

    shape: Shape
    """The size of each axis, with None for a size that is known only at run time."""
    dtype: DType
    """The element type, as a NumPy dtype."""
    place: str | None = None
    """Where the tensor lives, such as "cpu". It is None except in lowered programs."""

    def __init__(self, shape: Iterable[Size], dtype: Any, place: str | None = None) -> None:
        dtype = dtype if isinstance(dtype, np.dtype) else as_dtype(dtype)
        vars(self).update(shape=tuple(shape), dtype=dtype, place=place)

    @staticmethod
    def of(array: Array) -> "TensorType":
        return TensorType(array.shape, array.dtype)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape as a tuple of integers. Use it only where no size is unknown."""
        assert None not in self.shape
        return self.shape  # type: ignore[return-value]

    def with_shape(self, shape: Iterable[Size]) -> "TensorType":
        return TensorType(tuple(shape), self.dtype)

    def with_dtype(self, dtype: Any) -> "TensorType":
        return TensorType(self.shape, dtype)

    def with_size(self, axis: int, size: Size) -> "TensorType":
        return self.with_shape((*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def at(self, place: str | None) -> "TensorType":
        """Returns this type with another place."""
        return self if place == self.place else TensorType(self.shape, self.dtype, place)

    def admits(self, shape: Shape) -> bool:
        """Whether `shape` has this rank, and equal sizes wherever both are known."""
        if len(shape) != len(self.shape):
            return False
        for size, other in zip(self.shape, shape):  # noqa: B905 (this is on the hot path)
            if size is not None and other is not None and size != other:
                return False
        return True

    def describes(self, tensor: "Shaped") -> bool:
        """Whether the tensor has this dtype, and a shape that this type admits."""
        return tensor.dtype == self.dtype and self.admits(tensor.shape)

    def __str__(self) -> str:
        sizes = "".join(f"{_show_size(size)}x" for size in self.shape)
        place = f", {self.place}" if self.place else ""
        return f"tensor<{sizes}{EVERY_DTYPE_NAME[name_of(self.dtype)]}{place}>"


def show_shape(shape: Iterable[Size]) -> str:
    return f"[{', '.join(map(_show_size, shape))}]"


def show_tensor(tensor: Shaped) -> str:
    return f"{tensor.dtype}{show_shape(tensor.shape)}"


def _show_size(size: Size) -> str:
    return "?" if size is None else str(size)
