"""The fields of an op, read from the annotations of its class."""

import enum
import typing
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import attrs

from pirlite.ir.attributes import Converter, converter_for
from pirlite.ir.value import Value


class Role(enum.Enum):
    TENSOR = "one tensor operand"
    VECTOR = "one vector operand"
    TENSORS = "any number of tensor operands"
    ATTRIBUTE = "a Python value"
    ARGUMENT = "a Python value that Paddle passes as a constant operand"
    LATE_ARGUMENT = "an argument that may also be an integer tensor, computed at run time"


T = TypeVar("T")
Vector: TypeAlias = Annotated[Value, Role.VECTOR]
Argument: TypeAlias = Annotated[T, Role.ARGUMENT]
LateArgument: TypeAlias = Annotated[Sequence[int | None], Role.LATE_ARGUMENT]
"""Reads as a None for each entry while it is an operand whose value is not known yet."""

REQUIRED: Any = object()


def if_absent(number: float) -> Any:
    """The default of an optional operand: a constant without axes."""
    return number


@attrs.frozen
class Field:
    name: str
    role: Role
    default: Any
    convert: Converter | None
    """None for operands."""
    is_list: bool = False

    @property
    def is_operand(self) -> bool:
        return self.convert is None

    @staticmethod
    def declared_as(name: str, annotation: Any, default: Any) -> "Field":
        # A trailing underscore keeps a field off a name that xdsl uses.
        name = name.removesuffix("_")
        marks = [mark for mark in typing.get_args(annotation) if isinstance(mark, Role)]
        if annotation == Value:
            return Field(name, Role.TENSOR, default, None)
        if annotation == Sequence[Value]:
            return Field(name, Role.TENSORS, default, None)
        if marks == [Role.VECTOR]:
            return Field(name, Role.VECTOR, default, None)
        role = marks[0] if marks else Role.ATTRIBUTE
        convert = converter_for(Sequence[int] if role is Role.LATE_ARGUMENT else annotation)
        default = default if default is REQUIRED else convert(default)
        return Field(name, role, default, convert, _holds_list(annotation))


def _holds_list(annotation: Any) -> bool:
    inner = typing.get_args(annotation)
    return typing.get_origin(annotation) is Sequence or bool(inner and _holds_list(inner[0]))
