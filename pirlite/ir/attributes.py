"""Attribute values: their kinds, how they are checked, and how xdsl holds them."""

import struct
import types
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn, TypeAlias

import numpy as np
from xdsl.ir import Data

from pirlite.ir.errors import PirliteError, expect, mismatch
from pirlite.ir.types import Size, as_dtype

Converter: TypeAlias = Callable[[Any], Any]
"""Checks what a user or a file gave, and returns it in its one stored form."""


@dataclass(frozen=True, eq=False)
class Constant(Data[Any]):
    """A Python value as an xdsl attribute. Equality is exact: 0.0 is not -0.0, nor 1 True."""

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
    """A key that is equal only for values with the same type and bits."""
    if isinstance(value, tuple):
        return tuple(map(exact, value))
    return type(value), struct.pack("<d", value) if isinstance(value, float) else value


def converter_for(annotation: Any) -> Converter:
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
        expect(isinstance(items, list | tuple), "a list", repr(value))
        return tuple(map(convert, items))

    return convert_each


def _size(value: Any) -> Size:
    if value is None or _integer(value) == -1:
        return None
    expect(value >= 0, "a size of 0 or more, or None", value)
    return int(value)


def _per_axis(least: int, lengths: tuple[int, ...] = (2,)) -> Converter:
    def convert(value: Any) -> tuple[int, ...]:
        listed = [value, value] if isinstance(value, int | np.integer) else value
        numbers: tuple[int, ...] = _list_of(_integer)(listed)
        if len(numbers) not in lengths or not all(least <= n <= 2**20 for n in numbers):
            count = " or ".join(map(str, lengths))
            raise mismatch(f"{count} integers, each from {least} to 2**20", list(numbers))
        return numbers

    return convert


Float32: TypeAlias = Annotated[float, to_float32]
"""A float that Paddle stores in single precision."""
Number: TypeAlias = Annotated[float, _number]
"""A bool, an integer or a float, kept as it is, so that wide integers stay exact."""
DTypeName: TypeAlias = Annotated[str, lambda value: as_dtype(value).name]
Sizes: TypeAlias = Annotated[Sequence[Size], _list_of(_size)]
"""A shape, in which None (or Paddle's -1) is a size known only at run time."""
Pair: TypeAlias = Annotated[Sequence[int], _per_axis(least=1)]
"""A positive integer for the height and one for the width. A bare integer stands for both."""
Paddings: TypeAlias = Annotated[Sequence[int], _per_axis(least=0, lengths=(2, 4))]
"""[height, width], or [top, bottom, left, right]."""
