"""This module defines the kinds of attribute value, their checks, and how xdsl holds them."""

import enum
import struct
import types
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn, TypeAlias

import numpy as np
from xdsl.ir import Data

from pirlite.runtime.dtypes import as_dtype
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import Size

Converter: TypeAlias = Callable[[Any], Any]
"""A function that checks an attribute from a user or a file, and returns its canonical form."""


class Stored(enum.Enum):
    """The kinds of attribute in Paddle's files. Paddle can crash on the wrong one."""

    BOOL = "0.a_bool"
    I32 = "0.a_i32"
    I64 = "0.a_i64"
    F32 = "0.a_f32"
    F64 = "0.a_f64"
    STR = "0.a_str"
    DTYPE = "1.a_dtype"
    SHAPE = "1.a_intarray"
    SCALAR = "as the value is"

    @staticmethod
    def of(plain: type) -> "Stored":
        return {bool: Stored.BOOL, int: Stored.I32, float: Stored.F64, str: Stored.STR}[plain]


@dataclass(frozen=True, eq=False)
class Constant(Data[Any]):
    """A Python value as an xdsl attribute.

    Equality is exact: 0.0 is not -0.0, and 1 is not True.
    """

    name = "pirlite.constant"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and exact(self.data) == exact(other.data)

    def __hash__(self) -> int:
        return hash(exact(self.data))

    @classmethod
    def parse_parameter(cls, parser: Any) -> NoReturn:
        raise PirliteError("pirlite's text is read with pirlite.parse")

    def print_parameter(self, printer: Any) -> None:
        printer.print_string(f"<{self.data!r}>")


def exact(value: Any) -> object:
    """Returns a key that is equal only for values with the same type and bits."""
    if isinstance(value, tuple):
        return tuple(map(exact, value))
    return type(value), struct.pack("<d", value) if isinstance(value, float) else value


def converter_for(annotation: Any) -> Converter:
    """Returns the `Converter` for a field's type annotation."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        explicit = [mark for mark in arguments[1:] if callable(mark)]
        return explicit[0] if explicit else converter_for(arguments[0])
    if origin is Literal:
        return _one_of(arguments)
    if origin is Sequence:
        return _list_of(converter_for(arguments[0]))
    if origin in (types.UnionType, typing.Union):
        convert = converter_for(arguments[0])
        return lambda value: None if value is None else convert(value)
    return {bool: _flag, int: _integer, float: _real, str: _text}[annotation]


def _flag(value: Any) -> bool:
    expect(isinstance(value, bool | np.bool_), "true or false", repr(value))
    return bool(value)


def _integer(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise mismatch("an integer", repr(value))
    expect(-(2**63) <= value < 2**63, "an integer of at most 64 bits", value)
    return int(value)


def _real(value: Any) -> float:
    return float(_number(value))


def _number(value: Any) -> bool | int | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return _integer(value)
    expect(isinstance(value, float | np.floating), "a number", repr(value))
    return float(value)


def _element(value: Any) -> Any:
    if isinstance(value, complex | np.complexfloating):
        return float(value.real), float(value.imag)
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return tuple(map(_real, value)) if is_pair else _number(value)


def _coefficient(value: Any) -> float:
    number = _number(value)
    return float(number) if not isinstance(number, int) or float(number) == number else number


def to_float32(value: Any) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(_real(value)))


def _text(value: Any) -> str:
    expect(isinstance(value, str), "a string", repr(value))
    return str(value)


def _one_of(choices: tuple[Any, ...]) -> Converter:
    def convert(value: Any) -> Any:
        if not isinstance(value, Hashable) or value not in choices:
            raise mismatch(" or ".join(map(repr, choices)), repr(value))
        return choices[choices.index(value)]

    return convert


def _list_of(convert: Converter) -> Converter:
    def convert_each(value: Any) -> tuple[Any, ...]:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        items = list(items) if isinstance(items, range) else items
        expect(isinstance(items, list | tuple), "a list", repr(value))
        return tuple(map(convert, items))

    return convert_each


def one_or_more(value: Any) -> tuple[int, ...]:
    """Converts to a tuple of integers. A bare integer gives a tuple of one, and None gives ()."""
    listed = [value] if isinstance(value, int | np.integer) else () if value is None else value
    numbers: tuple[int, ...] = _list_of(_integer)(listed)
    return numbers


def _size(value: Any) -> Size:
    if value is None or _integer(value) == -1:
        return None
    expect(value >= 0, "a size of 0 or more, or None", value)
    return int(value)


def _per_axis(least: int, *lengths: int) -> Converter:
    def convert(value: Any) -> tuple[int, ...]:
        listed = [value] * lengths[0] if isinstance(value, int | np.integer) else value
        numbers: tuple[int, ...] = _list_of(_integer)(listed)
        if len(numbers) not in lengths or not all(least <= n <= 2**20 for n in numbers):
            count = " or ".join(map(str, lengths))
            raise mismatch(f"{count} integers, each from {least} to 2**20", list(numbers))
        return numbers

    return convert


Int64: TypeAlias = Annotated[int, Stored.I64]
Float32: TypeAlias = Annotated[float, to_float32, Stored.F32]
"""A float that Paddle stores in single precision."""
Number: TypeAlias = Annotated[float, _number, Stored.SCALAR]
"""A bool, an integer or a float, kept as it is, so that wide integers stay exact."""
Elements: TypeAlias = Sequence[Annotated[float, _element, Stored.SCALAR]]
"""The elements of a tensor. Each is a `Number`, or the pair of a complex number's parts."""
Coefficient: TypeAlias = Annotated[float, _coefficient, Stored.SCALAR]
"""A float, or an integer if no float represents it exactly."""
DTypeName: TypeAlias = Annotated[str, lambda value: as_dtype(value).name, Stored.DTYPE]
Sizes: TypeAlias = Annotated[Sequence[Size], _list_of(_size), Stored.SHAPE]
"""A shape, in which None (or Paddle's -1) is a size known only at run time."""
Ints: TypeAlias = Annotated[Sequence[int], one_or_more]
Int64s: TypeAlias = Annotated[Ints, Stored.I64]
Pair: TypeAlias = Annotated[Sequence[int], _per_axis(1, 2)]
"""A positive integer for the height and one for the width. A bare integer stands for both."""
Paddings: TypeAlias = Annotated[Sequence[int], _per_axis(0, 2, 4)]
"""[height, width], or [top, bottom, left, right]."""
Triple: TypeAlias = Annotated[Sequence[int], _per_axis(1, 3)]
Paddings3d: TypeAlias = Annotated[Sequence[int], _per_axis(0, 3, 6)]
