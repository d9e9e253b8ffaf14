"""This module holds what the text and generic parsers share: name scopes, blocks and limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, Literal, TypeAlias, TypeVar

from xdsl.ir import Block

from pirlite.ir.fields import share_out
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.tokens import Token, Tokens
from pirlite.ir.types import IRType, Type, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import EVERY_DTYPE_NAME, as_dtype
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import TensorType

T = TypeVar("T")
Names: TypeAlias = MutableMapping[str, Value]

_DTYPES = {name: dtype for dtype, name in EVERY_DTYPE_NAME.items()}


class Reader(ABC):
    """The base class of both recursive-descent parsers. Trusted text is exempt from the limits."""

    def __init__(self, tokens: Tokens, is_trusted: bool) -> None:
        self.tokens, self.is_trusted = tokens, is_trusted
        self.depth = self.bodies = 0
        self.names: dict[Value, str] = {}

    @abstractmethod
    def module(self, program: Program) -> None:
        """Parses the whole text into an empty program."""

    @abstractmethod
    def op(self, visible: Names) -> Op: ...

    @abstractmethod
    def block(self, visible: Names) -> Block: ...

    @abstractmethod
    def type(self) -> Type: ...

    def fill(self, program: Program) -> None:
        for op in self.ops({}):
            try:
                program.insert(op)
            except PirliteError as error:
                raise op.error(error) from None

    def ops(self, visible: Names) -> Iterator[Op]:
        """Parses ops up to a closing brace."""
        while not self.tokens.accept("}"):
            yield self.op(visible)

    def body(self) -> Block:
        """Parses the body of a fusion group or an engine op.

        Passes add those, so their depth counts separately from that of branches.
        """
        self.bodies += 1
        block = self.block({})
        self.bodies -= 1
        return block

    def rest_of_block(self, arguments: list[tuple[Token, Type]], visible: Names) -> Block:
        block = Block(arg_types=[IRType(type) for _, type in arguments])
        for (token, _), argument in zip(arguments, block.args, strict=True):
            self.define(visible, token, Value(argument))
        self.depth += 1
        self.check_limit("NESTING", max(self.depth - self.bodies, self.bodies))
        block.add_ops(self.ops(visible))
        self.depth -= 1
        return block

    def check_limit(self, limit: Literal["OPS", "NESTING"], count: int) -> None:
        if not self.is_trusted:
            self.at(self.tokens.next, lambda: expect_within(limit, count, "the text"))

    def block_argument(self) -> tuple[Token, Type]:
        name = self.value_name()
        self.tokens.expect(":")
        return name, self.type()

    def define(self, visible: Names, token: Token, value: Value) -> None:
        if token.text in visible:
            raise self.tokens.error(token, f"{token.text} is defined twice")
        visible[token.text] = value
        self.names[value] = token.text

    def value_name(self) -> Token:
        return self.tokens.expect_kind("value", "a value such as %0")

    def look_up(self, visible: Names, name: Token) -> Value:
        if name.text not in visible:
            raise self.tokens.error(name, f"{name.text} is used before it is defined")
        return visible[name.text]

    def several(self, item: Callable[[], T], until: str | None = None) -> list[T]:
        """Parses a comma-separated list, which may be empty only if `until` closes it."""
        if until and self.tokens.accept(until):
            return []
        items = [item()]
        while self.tokens.accept(","):
            items.append(item())
        if until:
            self.tokens.expect(until)
        return items

    def at(self, token: Token, action: Callable[[], T], prefix: str = "") -> T:
        """Calls `action`, and makes any error from it point at `token`."""
        try:
            return action()
        except (PirliteError, ValueError) as error:
            reraise_interruption(error)
            raise self.tokens.error(token, f"{prefix}{error}") from None


def tensor_type_of(sizes: str, dtype: str, place: str | None) -> TensorType:
    """Builds a tensor type from its parts in the text. `sizes` has the form `?x4x`."""
    if dtype not in _DTYPES:
        raise unknown("element type", dtype, _DTYPES)
    shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
    return TensorType(shape, as_dtype(_DTYPES[dtype]), place)


def fields_of(
    cls: type[Op],
    operands: list[tuple[str | None, Value]],
    attributes: list[tuple[str, Any]],
    types: list[Type],
) -> dict[str, Any]:
    """Returns the fields for `Op.assemble`.

    Only optional operands and late arguments have names.
    """
    positional = [value for name, value in operands if name is None]
    slots = [field for field in cls.FIELDS.values() if field.is_operand and not field.is_optional]
    given = list(share_out(slots, positional).items())
    given += [(name, value) for name, value in operands if name] + attributes
    for tensor in tensors_in(types[0])[:1] if types else ():
        given += [(key, getattr(tensor, key)) for key in cls.SHOWN_BY_THE_TYPE]
    fields: dict[str, Any] = {}
    for name, value in given:
        if name in fields:
            raise PirliteError(f"{name} is given twice")
        fields[name] = value
    return fields
