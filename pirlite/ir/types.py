"""Tensor, vector and tensor array types. They are plain records; `IRType` carries one in xdsl."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeAlias

import attrs
import numpy as np
from xdsl.ir import Data, TypeAttribute

from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, Array, DType, as_dtype, kind_of, name_of
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.limits import expect_within

Size: TypeAlias = int | None
"""None is a size known only at run time."""
Shape: TypeAlias = tuple[Size, ...]

HOST = "cpu"


class Shaped(Protocol):
    """An array, a tensor on a device, or a tensor type."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


def _dtype(spec: Any) -> DType:
    return spec if isinstance(spec, np.dtype) else as_dtype(spec)


@attrs.frozen
class TensorType:
    shape: Shape = attrs.field(converter=tuple[Size, ...])
    dtype: DType = attrs.field(converter=_dtype)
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

    def with_dtype(self, dtype: Any) -> "TensorType":
        return TensorType(self.shape, dtype)

    def with_size(self, axis: int, size: Size) -> "TensorType":
        return self.with_shape((*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def at(self, place: str | None) -> "TensorType":
        return self if place == self.place else TensorType(self.shape, self.dtype, place)

    def admits(self, shape: Shape) -> bool:
        return len(shape) == self.rank and all(map(may_equal, self.shape, shape))

    def describes(self, tensor: "Shaped") -> bool:
        return tensor.dtype == self.dtype and self.admits(tensor.shape)

    def __str__(self) -> str:
        sizes = "".join(f"{_show_size(size)}x" for size in self.shape)
        place = f", {self.place}" if self.place else ""
        return f"tensor<{sizes}{SHORT_DTYPE_NAMES[name_of(self.dtype)]}{place}>"


@attrs.frozen
class VectorType:
    """A fixed number of tensors, as `combine` makes and `split` takes apart."""

    elements: tuple[TensorType, ...] = attrs.field(converter=tuple[TensorType, ...])

    def at(self, place: str | None) -> "VectorType":
        return VectorType(tuple(element.at(place) for element in self.elements))

    def __str__(self) -> str:
        return f"vec<{', '.join(map(str, self.elements))}>"


@attrs.frozen
class ArrayType:
    """A list of tensors that ops change as the program runs. It lives on the host."""

    element: TensorType

    def at(self, place: str | None) -> "ArrayType":
        return self

    def __str__(self) -> str:
        return f"array<{self.element}>"


Type: TypeAlias = TensorType | VectorType | ArrayType


def tensors_in(type: Type) -> tuple[TensorType, ...]:
    if isinstance(type, ArrayType):
        return (type.element,)
    return type.elements if isinstance(type, VectorType) else (type,)


def with_tensors(type: Type, tensors: Iterable[TensorType]) -> Type:
    """A type of the same form."""
    if isinstance(type, VectorType):
        return VectorType(tensors)
    (tensor,) = tensors
    return ArrayType(tensor) if isinstance(type, ArrayType) else tensor


def blurred(type: Type) -> Type:
    """The type with every size unknown."""
    return with_tensors(type, (x.with_shape([None] * x.rank) for x in tensors_in(type)))


def either(first: Type, second: Type) -> Type | None:
    """The type of a value that may be of either type. None if more than their sizes differ."""
    first, second = first.at(None), second.at(None)
    if blurred(first) != blurred(second) or (isinstance(first, ArrayType) and first != second):
        return None
    tensors = [
        x.with_shape(a if a == b else None for a, b in zip(x.shape, y.shape, strict=True))
        for x, y in zip(tensors_in(first), tensors_in(second), strict=True)
    ]
    return with_tensors(first, tensors)


def covers(wide: Type, narrow: Type) -> bool:
    """Whether the two are the same, except that `wide` may leave out sizes. Places don't count."""
    if type(wide) is TensorType and type(narrow) is TensorType:
        return wide.dtype == narrow.dtype and (
            wide.shape == narrow.shape or _leaves_out(wide.shape, narrow.shape)
        )
    return wide == narrow or either(wide, narrow) == wide.at(None)


def _leaves_out(wide: Shape, narrow: Shape) -> bool:
    if len(wide) != len(narrow):
        return False
    for size, other in zip(wide, narrow):  # noqa: B905, SIM110 (planning spends its time here)
        if size is not None and size != other:
            return False
    return True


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


def total(sizes: Iterable[Size]) -> Size:
    listed = list(sizes)
    return None if None in listed else sum(filter(None, listed))


def same_shape(what: str, *shapes: Shape) -> Shape:
    """The one shape that all of these have, as far as any of them knows it."""
    known = [set(sizes) - {None} for sizes in zip(*shapes, strict=False)]
    if len(set(map(len, shapes))) > 1 or any(len(sizes) > 1 for sizes in known):
        raise mismatch(f"{what} of one shape", " and ".join(map(show_shape, shapes)))
    return tuple(next(iter(sizes), None) for sizes in known)


def normal_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    listed = list(axes)
    normal = tuple(normal_axis(axis, rank) for axis in listed)
    expect(len(set(normal)) == len(normal), "each axis at most once", listed)
    return normal


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise mismatch(f"an axis of a tensor of rank {rank}", axis)
    return axis % rank


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting rule, extended to unknown sizes."""
    longest = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for axis, size in enumerate(() if shape == longest else shape, -len(shape)):
            if size == 1 or size == result[axis]:
                continue
            if result[axis] in (1, None):
                result[axis] = size
            elif size is not None:
                raise mismatch("shapes that broadcast", " and ".join(map(show_shape, shapes)))
    return tuple(result)


def expect_broadcasts_to(what: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    fits = len(shape) <= len(target) and all(a == 1 or may_equal(a, b) for a, b in pairs)
    expect(fits, f"{what} that broadcasts to {show_shape(target)}", show_shape(shape))


def pad_to_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def expect_rank(what: str, type: TensorType, rank: int) -> None:
    if type.rank != rank:
        raise mismatch(f"{what} of rank {rank}", type)


def expect_sane_size(type: TensorType) -> None:
    """The first limit cannot be raised: it keeps the kernels' index arithmetic from overflow."""
    sizes = [1, *filter(None, type.shape)]
    expect(math.prod(sizes) <= 2**48, "a tensor that could fit in memory", type)
    expect(len(type.shape) <= 32, "a tensor of at most 32 axes", len(type.shape))
    expect(min(sizes) >= 0, "sizes of 0 or more", type)
    if (count := math.prod(sizes) * type.dtype.itemsize) > 2**20 and 0 not in type.shape:
        expect_within("TENSOR_BYTES", count, type)


def expect_adds_up(what: str, counts: list[int], whole: int) -> None:
    is_shared_out = min(counts, default=0) >= 0 and sum(counts) == whole
    expect(is_shared_out, f"{what} to add up to {whole}", counts)


def expect_float(type: TensorType) -> None:
    expect(kind_of(type.dtype) == "f", "a floating-point tensor", type)


def expect_number(type: TensorType) -> None:
    expect(type.dtype.kind != "b", "numbers", type.dtype)


def expect_one_dtype(*types: TensorType) -> None:
    if len({type.dtype for type in types}) > 1:
        raise mismatch("operands of one dtype", " and ".join(str(type.dtype) for type in types))
