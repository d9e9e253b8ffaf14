"""This module defines the types of values, and the helpers that shape rules use on them."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import attrs
from xdsl.ir import Data, TypeAttribute

from pirlite.ir.sizes import LARGEST_SIZE, broadcast_size, ensured, is_symbolic
from pirlite.runtime.dtypes import kind_of
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.limits import ALWAYS_ALLOWED_BYTES, expect_within
from pirlite.runtime.tensor_type import Shape, Size, TensorType, show_shape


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
    """A tensor array: a mutable list of tensors, which lives on the host."""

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
    """Returns a type of the same kind (tensor, vector or array) that holds these tensor types."""
    if isinstance(type, VectorType):
        return VectorType(tensors)
    (tensor,) = tensors
    return ArrayType(tensor) if isinstance(type, ArrayType) else tensor


def blurred(type: Type) -> Type:
    """Returns the type with every size unknown."""
    return with_tensors(type, (x.with_shape([None] * x.rank) for x in tensors_in(type)))


def either(first: Type, second: Type) -> Type | None:
    """Returns the join of two types, or None if they differ in more than their sizes."""
    first, second = first.at(None), second.at(None)
    if blurred(first) != blurred(second) or (isinstance(first, ArrayType) and first != second):
        return None
    tensors = [
        x.with_shape(a if a == b else None for a, b in zip(x.shape, y.shape, strict=True))
        for x, y in zip(tensors_in(first), tensors_in(second), strict=True)
    ]
    return with_tensors(first, tensors)


def covers(wide: Type, narrow: Type) -> bool:
    """Whether the types are equal, except for sizes that `wide` leaves unknown and for places."""
    if type(wide) is TensorType and type(narrow) is TensorType:
        return wide.dtype == narrow.dtype and (
            wide.shape == narrow.shape or _leaves_out(wide.shape, narrow.shape)
        )
    return wide == narrow or either(wide, narrow) == wide.at(None)


def _leaves_out(wide: Shape, narrow: Shape) -> bool:
    pairs = zip(wide, narrow, strict=True)
    return len(wide) == len(narrow) and all(size in (None, other) for size, other in pairs)


@dataclass(frozen=True)
class IRType(Data[Type], TypeAttribute):
    """Wraps a pirlite type as an xdsl type attribute."""

    name = "pirlite.type"

    @classmethod
    def parse_parameter(cls, parser: Any) -> NoReturn:
        raise PirliteError("pirlite's text is read with pirlite.parse")

    def print_parameter(self, printer: Any) -> None:
        printer.print_string(f"<{self.data}>")


def may_equal(first: Size, second: Size) -> bool:
    """Requires two sizes to be equal, in a shape rule. Symbolic sizes are checked on each call."""
    return first is None or second is None or ensured(first == second)


def product(sizes: Iterable[Size]) -> Size:
    """Multiplies sizes. The result is None if one is unknown, unless another is 0."""
    listed = list(sizes)
    known = [size for size in listed if size is not None]
    return math.prod(known) if len(known) == len(listed) or 0 in known else None


def total(sizes: Iterable[Size]) -> Size:
    """Adds sizes. The result is None if one is unknown."""
    listed = list(sizes)
    return None if None in listed else sum(size for size in listed if size is not None)


def same_shape(what: str, *shapes: Shape) -> Shape:
    """Unifies shapes that must be equal, keeping each size that any of them knows."""
    known = [[n for n in sizes if n is not None] for sizes in zip(*shapes, strict=False)]
    if len(set(map(len, shapes))) > 1 or not all(map(are_equal, known)):
        raise mismatch(f"{what} of one shape", " and ".join(map(show_shape, shapes)))
    return tuple(min(sizes, key=is_symbolic, default=None) for sizes in known)


def are_equal(sizes: Iterable[Size]) -> bool:
    """Applies `may_equal` to any number of sizes."""
    known = [size for size in sizes if size is not None]
    return all(may_equal(known[0], size) for size in known)


def normal_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Applies `normal_axis` to each axis, and refuses repeats."""
    listed = list(axes)
    normal = tuple(normal_axis(axis, rank) for axis in listed)
    expect(len(set(normal)) == len(normal), "each axis at most once", listed)
    return normal


def normal_axis(axis: int, rank: int) -> int:
    """Returns the non-negative form of an axis, after checking its range."""
    if not -rank <= axis < rank:
        raise mismatch(f"an axis of a tensor of rank {rank}", axis)
    return axis % rank


def reduced(x: TensorType, axes: Collection[int], keepdim: bool) -> TensorType:
    """Returns the type without `axes` or, with `keepdim`, with a size of 1 on each of them."""
    kept = (axis for axis in range(x.rank) if keepdim or axis not in axes)
    return x.with_shape(1 if axis in axes else x.shape[axis] for axis in kept)


def broadcast(*shapes: Shape) -> Shape:
    """Broadcasts shapes by NumPy's rule, extended to unknown sizes."""
    longest = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for axis, size in enumerate(shape, -len(shape)):
            if (other := result[axis]) is size:
                continue
            if size is None or other is None:
                known = other if size is None else size
                result[axis] = None if known == 1 else known
            elif ensured((size == other) | (size == 1) | (other == 1)):
                result[axis] = broadcast_size(other, size)
            else:
                raise mismatch("shapes that broadcast", " and ".join(map(show_shape, shapes)))
    return tuple(result)


def expect_broadcasts_to(what: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    fitting = (a is None or b is None or ensured((a == 1) | (a == b)) for a, b in pairs)
    fits = len(shape) <= len(target) and all(fitting)
    expect(fits, f"{what} that broadcasts to {show_shape(target)}", show_shape(shape))


def pad_to_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def expect_rank(what: str, type: TensorType, rank: int) -> None:
    if type.rank != rank:
        raise mismatch(f"{what} of rank {rank}", type)


def expect_sane_size(type: TensorType) -> None:
    if any(map(is_symbolic, type.shape)):
        return  # the host function checks it
    sizes = [1, *filter(None, type.shape)]
    expect(math.prod(sizes) <= LARGEST_SIZE, "a tensor that could fit in memory", type)
    expect(len(type.shape) <= 32, "a tensor of at most 32 axes", len(type.shape))
    expect(min(sizes) >= 0, "sizes of 0 or more", type)
    if (
        count := math.prod(sizes) * type.dtype.itemsize
    ) > ALWAYS_ALLOWED_BYTES and 0 not in type.shape:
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
