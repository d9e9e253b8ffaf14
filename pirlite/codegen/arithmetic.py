"""Overloads Python's operators for the integers of generated code, for any target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NoReturn, Self, TypeVar

ConditionT = TypeVar("ConditionT")


class Arithmetic(ABC, Generic[ConditionT]):
    """A number that is known only when the kernel runs. A target defines the abstract methods.

    `//` and `%` are for numbers that are not negative.
    """

    @abstractmethod
    def _compute(self, symbol: str, left: Self | int, right: Self | int) -> Self: ...

    @abstractmethod
    def _compare(self, relation: str, other: Self | int) -> ConditionT: ...

    def __add__(self, other: Self | int) -> Self:
        return self if is_constant(other, 0) else self._compute("+", self, other)

    def __radd__(self, other: int) -> Self:
        return self + other

    def __sub__(self, other: Self | int) -> Self:
        return self._compute("-", self, other)

    def __rsub__(self, other: int) -> Self:
        return self._compute("-", other, self)

    def __mul__(self, other: Self | int) -> Self:
        return self if is_constant(other, 1) else self._compute("*", self, other)

    def __rmul__(self, other: int) -> Self:
        return self * other

    def __floordiv__(self, other: Self | int) -> Self:
        return self._compute("/", self, other)

    def __mod__(self, other: Self | int) -> Self:
        return self._compute("%", self, other)

    def __lt__(self, other: Self | int) -> ConditionT:
        return self._compare("<", other)

    def __le__(self, other: Self | int) -> ConditionT:
        return self._compare("<=", other)

    def __gt__(self, other: Self | int) -> ConditionT:
        return self._compare(">", other)

    def __ge__(self, other: Self | int) -> ConditionT:
        return self._compare(">=", other)

    def equals(self, other: Self | int) -> ConditionT:
        return self._compare("==", other)

    def differs(self, other: Self | int) -> ConditionT:
        return self._compare("!=", other)

    def __bool__(self) -> NoReturn:
        raise TypeError("this value is known only at run time: branch with `when`")


NumberT = TypeVar("NumberT", bound=Arithmetic[Any])


def is_constant(value: object, number: int) -> bool:
    return isinstance(value, int) and value == number


def dot(coordinates: Sequence[NumberT | int], strides: Sequence[NumberT | int]) -> NumberT | int:
    """The offset of an element, from its coordinates and the tensor's strides."""
    offset: NumberT | int = 0
    for coordinate, stride in zip(coordinates, strides, strict=True):
        offset = offset + coordinate * stride
    return offset
