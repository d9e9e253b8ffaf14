"""Tensor and vector types. They are plain records; `IRType` carries one inside xdsl."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Data, TypeAttribute

from pirlite.ir.errors import PirliteError, expect, mismatch, unknown

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Size: TypeAlias = int | None
"""None is a size known only at run time."""
Shape: TypeAlias = tuple[Size, ...]

HOST = "cpu"

SHORT_DTYPE_NAMES: dict[DType, str] = {
    np.dtype("bool"): "i1",
    np.dtype("int8"): "i8",
    np.dtype("uint8"): "ui8",
    np.dtype("int16"): "i16",
    np.dtype("int32"): "i32",
    np.dtype("int64"): "i64",
    np.dtype("float16"): "f16",
    np.dtype("float32"): "f32",
    np.dtype("float64"): "f64",
}


def as_dtype(spec: Any) -> DType:
    try:
        # NumPy reads None as float64.
        dtype: DType | None = None if spec is None else np.dtype(spec).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in SHORT_DTYPE_NAMES:
        raise unknown("dtype", str(spec), map(str, SHORT_DTYPE_NAMES))
    return np.dtype(dtype.name)


def fitted(numbers: Any, dtype: DType) -> Array:
    """Python numbers as an array. Floats may round, but no integer may change."""
    with np.errstate(all="ignore"):
        array = np.asarray(numbers).astype(dtype)
    if dtype.kind != "f" and not np.array_equal(array, np.array(numbers, object)):
        raise mismatch(f"numbers that fit {dtype}", reprlib.repr(numbers))
    return array


class Shaped(Protocol):
    """An array, a tensor on a device, or a tensor type."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


@attrs.frozen
class TensorType:
    shape: Shape = attrs.field(converter=tuple[Size, ...])
    dtype: DType
    place: str | None = None
    """Where the tensor lives. Only lowered programs say."""

    @staticmethod
    def of(array: Array) -> "TensorType":
        return TensorType(array.shape, array.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for callers that know it to be complete."""
        assert None not in self.shape
        return self.shape  # type: ignore[return-value]

    def with_shape(self, shape: Iterable[Size]) -> "TensorType":
        return TensorType(tuple(shape), self.dtype)

    def at(self, place: str | None) -> "TensorType":
        return self if place == self.place else TensorType(self.shape, self.dtype, place)

    def admits(self, shape: Shape) -> bool:
        return len(shape) == self.rank and all(map(may_equal, self.shape, shape))

    def describes(self, tensor: "Shaped") -> bool:
        return tensor.dtype == self.dtype and self.admits(tensor.shape)

    def __str__(self) -> str:
        sizes = "".join(f"{_show_size(size)}x" for size in self.shape)
        place = f", {self.place}" if self.place else ""
        return f"tensor<{sizes}{SHORT_DTYPE_NAMES[self.dtype]}{place}>"


@attrs.frozen
class VectorType:
    """A fixed number of tensors, as `combine` makes and `split` takes apart."""

    elements: tuple[TensorType, ...] = attrs.field(converter=tuple[TensorType, ...])

    def at(self, place: str | None) -> "VectorType":
        return VectorType(tuple(element.at(place) for element in self.elements))

    def __str__(self) -> str:
        return f"vec<{', '.join(map(str, self.elements))}>"


Type: TypeAlias = TensorType | VectorType


def tensors_in(type: Type) -> tuple[TensorType, ...]:
    return type.elements if isinstance(type, VectorType) else (type,)


@dataclass(frozen=True)
class IRType(Data[Type], TypeAttribute):
    name = "pirlite.type"

    @classmethod
    def parse_parameter(cls, parser: Any) -> NoReturn:
        raise PirliteError("pirlite's text is read with pirlite.parse")

    def print_parameter(self, printer: Any) -> None:
        printer.print_string(f"<{self.data}>")


def show_shape(shape: Iterable[Size]) -> str:
    return f"[{', '.join(map(_show_size, shape))}]"


def show_tensor(tensor: Shaped) -> str:
    return f"{tensor.dtype}{show_shape(tensor.shape)}"


def _show_size(size: Size) -> str:
    return "?" if size is None else str(size)


def may_equal(first: Size, second: Size) -> bool:
    return first is None or second is None or first == second


def product(sizes: Iterable[Size]) -> Size:
    listed = list(sizes)
    known = [size for size in listed if size is not None]
    return math.prod(known) if len(known) == len(listed) or 0 in known else None


def normal_axis(axis: int, rank: int) -> int:
    expect(-rank <= axis < rank, f"an axis of a tensor of rank {rank}", axis)
    return axis % rank


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting rule, extended to unknown sizes."""
    rank = max(map(len, shapes))
    result: list[Size] = []
    for sizes in zip(*(pad_to_rank(shape, rank) for shape in shapes), strict=True):
        fixed = set(sizes) - {1, None}
        if len(fixed) > 1:
            raise mismatch("shapes that broadcast", " and ".join(map(show_shape, shapes)))
        result.append(fixed.pop() if fixed else None if None in sizes else 1)
    return tuple(result)


def pad_to_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def expect_rank(what: str, type: TensorType, rank: int) -> None:
    expect(type.rank == rank, f"{what} of rank {rank}", type)


def expect_sane_size(type: TensorType) -> None:
    """The limit is far above any memory, and keeps the kernels' index arithmetic from overflow."""
    expect(math.prod(filter(None, type.shape)) <= 2**48, "a tensor that could fit in memory", type)


def expect_float(type: TensorType) -> None:
    expect(type.dtype.kind == "f", "a floating-point tensor", type)


def expect_one_dtype(*types: TensorType) -> None:
    if len({type.dtype for type in types}) > 1:
        raise mismatch("operands of one dtype", " and ".join(str(type.dtype) for type in types))
