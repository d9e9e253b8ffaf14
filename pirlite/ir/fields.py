"""This module derives the fields of an op from the annotations of its class."""

import enum
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import attrs

from pirlite.ir.attributes import Converter, Stored, converter_for, one_or_more
from pirlite.ir.types import ArrayType, Type, VectorType
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, INT64, Array, DType
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import TensorType


class Role(enum.Enum):
    """Whether a field is an operand, an attribute, or an argument that may be either."""

    OPERAND = enum.auto()
    OPERANDS = enum.auto()
    """A variadic operand. It must be the op's last operand field."""
    ATTRIBUTE = enum.auto()
    ARGUMENT = enum.auto()
    """A Python value that Paddle passes as an operand.

    A constant argument is stored as an attribute. A computed one stays an operand, and is called a
    late argument. Until its value is known it reads as None, or as a list with a None for each
    unknown entry.
    """


class Holds(enum.Enum):
    """What a field's operand must hold. The values are the words for error messages."""

    TENSOR = "a tensor"
    INDICES = "a tensor of int32 or int64"
    MASK = "a tensor of bool"
    VECTOR = "a vector (from combine)"
    ARRAY = "a tensor array"
    CARRIED = "a tensor or a tensor array"
    AXES = "axes"
    """Axes. While the argument is late, the shape rule sees the leading axes and unknown sizes."""

    @property
    def literal_dtype(self) -> DType | None:
        """The dtype for Python numbers here, or None to use that of the op's other operands."""
        return {Holds.INDICES: INT64, Holds.MASK: BOOL}.get(self)

    def admits(self, type: Type) -> bool:
        match type:
            case TensorType() if self is Holds.TENSOR:
                return True
            case VectorType():
                return self is Holds.VECTOR
            case ArrayType():
                return self in (Holds.ARRAY, Holds.CARRIED)
            case _ if self is Holds.INDICES:
                return type.dtype.name in ("int32", "int64")
            case _ if self is Holds.MASK:
                return type.dtype == BOOL
        return self not in (Holds.VECTOR, Holds.ARRAY)


T = TypeVar("T")
Indices: TypeAlias = Annotated[Value, Holds.INDICES]
Mask: TypeAlias = Annotated[Value, Holds.MASK]
Vector: TypeAlias = Annotated[Value, Holds.VECTOR]
TensorArray: TypeAlias = Annotated[Value, Holds.ARRAY]
Carried: TypeAlias = Annotated[Sequence[Value], Holds.CARRIED]
Argument: TypeAlias = Annotated[T, Role.ARGUMENT]
IntList: TypeAlias = Annotated[Sequence[int | None], Role.ARGUMENT, one_or_more]
Axis: TypeAlias = Annotated[int, Role.ARGUMENT, Holds.AXES]
Axes: TypeAlias = Annotated[Sequence[int], Role.ARGUMENT, Holds.AXES, one_or_more]

REQUIRED: Any = object()


def if_absent(number: float) -> Any:
    """Marks a number as an operand's default, which becomes a constant of rank 0."""
    return number


@attrs.frozen
class Field:
    """One operand, attribute or argument of an op class."""

    name: str
    role: Role
    default: Any
    holds: Holds = Holds.TENSOR
    convert: Converter | None = None
    """Checks and normalises the field's value. None for operands."""
    stored: Stored | None = None
    """How Paddle's files hold the value, or each entry of a list."""
    is_list: bool = False

    @property
    def is_operand(self) -> bool:
        return self.convert is None

    @property
    def is_optional(self) -> bool:
        """Whether this is an operand that may be absent. The op's rules then get None for it."""
        return self.is_operand and self.default is None

    @staticmethod
    def declared_as(name: str, annotation: Any, default: Any) -> "Field":
        # A trailing underscore keeps a field off a name that Python or xdsl uses.
        name = name.removesuffix("_")
        *parts, core = _unwrapped(annotation)
        is_list = Sequence in parts
        holds = next((part for part in parts if isinstance(part, Holds)), Holds.TENSOR)
        if core is Value:
            return Field(name, Role.OPERANDS if is_list else Role.OPERAND, default, holds)
        role = Role.ARGUMENT if Role.ARGUMENT in parts else Role.ATTRIBUTE
        convert = converter_for(annotation)
        stored = [Stored.of(core), *(part for part in parts if isinstance(part, Stored))][-1]
        default = default if default is REQUIRED else convert(default)
        return Field(name, role, default, holds, convert, stored, is_list)

    def check_operand(self, type: Type) -> None:
        if self.is_operand:
            if not self.holds.admits(type):
                raise mismatch(f"{self.holds.value} as {self.name}", type)
        elif not isinstance(type, TensorType):
            raise mismatch(f"a tensor as {self.name}", type)
        elif self.is_list:
            is_list = set(type.shape[1:]) <= {1} and None not in type.shape
            fits = is_list and (type.dtype.kind in "iu" or not self.is_integer)
            noun = "integers" if self.is_integer else "numbers"
            expect(fits, f"a list of {noun} of known length as {self.name}", type)
        else:
            expect(set(type.shape) <= {1, None}, f"a single number as {self.name}", type)

    def before_it_is_known(self, argument: Value) -> Any:
        """Returns the placeholder that a late argument reads as until run time."""
        count = argument.shape[0] or 0 if argument.shape else 1
        if self.holds is Holds.AXES:
            return tuple(range(count)) if self.is_list else 0
        if not self.is_list:
            return None
        return (argument.producer and argument.producer.known_entries()) or (None,) * count

    def read(self, array: Array) -> Any:
        """Reads an argument's Python value from the array that holds it."""
        assert self.convert
        entries = array.ravel().tolist()
        if self.is_integer:  # Paddle passes some counts as floats
            entries = [int(x) if isinstance(x, float) and x.is_integer() else x for x in entries]
        if not self.is_list:
            expect(len(entries) == 1, "a single number", f"{len(entries)} numbers")
        return self.convert(entries if self.is_list else entries[0])

    @property
    def is_integer(self) -> bool:
        return self.stored in (Stored.I32, Stored.I64)


def share_out(fields: Sequence[Field], operands: Sequence[T]) -> dict[str, Any]:
    """Assigns operands to fields by position. A variadic last field gets the rest, as a tuple."""
    items: list[Any] = list(operands)
    if fields and fields[-1].role is Role.OPERANDS and len(items) >= len(fields) - 1:
        items[len(fields) - 1 :] = [tuple(items[len(fields) - 1 :])]
    if len(items) != len(fields):
        raise mismatch(f"{len(fields)} operands", len(operands))
    return {field.name: item for field, item in zip(fields, items, strict=True)}


def _unwrapped(annotation: Any) -> Iterator[Any]:
    """Yields an annotation's marks and containers from the outside in, and then the plain type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        yield type(arguments[0])
    elif origin in (Annotated, Sequence, types.UnionType, typing.Union):
        yield from arguments[1:] if origin is Annotated else [origin]
        yield from _unwrapped(arguments[0])
    elif annotation in (Value, bool, int, float, str):
        yield annotation
    else:
        raise PirliteError(
            "expected Value, bool, int, float, str, a Literal or a Sequence of those, "
            f"found {annotation}"
        )
