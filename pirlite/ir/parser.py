"""Reads the text form. `docs/text-format.md` describes it."""

import json
import re
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias, TypeVar

from numpy.typing import ArrayLike
from xdsl.ir import Block

from pirlite.ir import location
from pirlite.ir.fields import share_out
from pirlite.ir.op import Op
from pirlite.ir.printer import TEXT_VERSION
from pirlite.ir.program import Program
from pirlite.ir.registry import op_class
from pirlite.ir.tokens import Token, Tokens
from pirlite.ir.types import ArrayType, IRType, Type, VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, as_dtype
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import TensorType

T = TypeVar("T")
Names: TypeAlias = MutableMapping[str, Value]

_TENSOR = re.compile(r"tensor<((?:(?:\?|[0-9]{1,18})x)*)(\w+)\s*(?:,\s*([\w:]+))?>", re.ASCII)
_OP_START = re.compile(r"\.\w+\s*\(")
_DTYPES = {name: dtype for dtype, name in SHORT_DTYPE_NAMES.items()}
_WORDS = {"true": True, "false": False, "?": None}


def parse(text: str, weights: Mapping[str, ArrayLike] | None = None) -> Program:
    """The program that `str(program)` printed. Parameters take their values from `weights`."""
    expect(isinstance(text, str), "a program's text", type(text).__name__)
    expect(isinstance(weights, Mapping | None), "a dict of weights", type(weights).__name__)
    expect_within("PROGRAM_BYTES", len(text), "the text")
    expect_within("OPS", sum(1 for _ in _OP_START.finditer(text)), "the text")
    program = _parsed(text, weights, is_trusted=False)
    parameters = program.declared("parameter").keys()
    # Spare weights do no harm, unless a parameter has none: then a name is probably misspelt.
    if parameters - program.weights.keys() and (spare := program.weights.keys() - parameters):
        raise PirliteError(f"weights: {unknown('parameter', min(spare), parameters)}")
    return program


def parse_trusted(text: str, weights: Mapping[str, ArrayLike] | None) -> Program:
    """Of any length and depth, and with any of its weights."""
    return _parsed(text, weights, is_trusted=True)


def _parsed(text: str, weights: Mapping[str, ArrayLike] | None, *, is_trusted: bool) -> Program:
    program = Program(weights)
    try:
        _Parser(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), is_trusted).module(program)
    except RecursionError:
        raise PirliteError("the text nests too deeply") from None
    verify(program)
    return program


class _Parser:
    def __init__(self, text: str, is_trusted: bool) -> None:
        self.tokens, self.is_trusted = Tokens(text), is_trusted
        self.depth = self.bodies = 0

    def module(self, program: Program) -> None:
        tokens = self.tokens
        tokens.expect("module", "attributes", "{", "pirlite.version", "=")
        version = tokens.expect_kind("number", "a version number")
        if version.text != str(TEXT_VERSION):
            message = f"the text has version {version.text}; this pirlite reads {TEXT_VERSION}"
            raise tokens.error(version, message)
        tokens.expect("}", "{")
        for op in self.ops({}):
            try:
                program.insert(op)
            except PirliteError as error:
                raise op.error(error) from None
        tokens.expect_kind("end", "the end of the text")

    def ops(self, visible: Names) -> Iterator[Op]:
        """The ops up to a closing brace."""
        while not self.tokens.accept("}"):
            yield self.op(visible)

    def op(self, visible: Names) -> Op:
        tokens = self.tokens
        results = self.several(self.value_name) if tokens.next.kind == "value" else []
        if results:
            tokens.expect("=")
        name = tokens.expect_kind("word", "an op")
        cls = self.at(name, lambda: op_class(name.text))
        tokens.expect("(")
        operands = self.several(lambda: self.operand(visible), until=")")
        # A branch with no result type before it is not a list of attributes.
        has_attributes = not (cls.BRANCHES and not results) and tokens.accept("{")
        attributes = self.several(self.attribute, until="}") if has_attributes else []
        if results:
            tokens.expect(":")
        types = self.several(self.type) if results else []
        blocks = [self.body()] if cls.HAS_BODY and tokens.next.text == "{" else []
        for index in range(cls.BRANCHES):
            tokens.expect(*["else"] * bool(index))
            blocks.append(self.block(ChainMap({}, visible)))

        def assemble() -> Op:
            expect(len(types) == len(results), f"{len(results)} result types", len(types))
            fields = _fields(cls, operands, attributes, types)
            return cls.assemble(fields, blocks=blocks, types=types)

        op = self.at(name, assemble, prefix=f"{name.text}: ")
        op.location = location.named(f"line {name.line}")
        for token, value in zip(results, op.outputs, strict=True):
            self.define(visible, token, value)
        return op

    def body(self) -> Block:
        """That of a group or a region. Passes add those, so they count apart from branches."""
        self.bodies += 1
        block = self.block({})
        self.bodies -= 1
        return block

    def block(self, visible: Names) -> Block:
        self.tokens.expect("{")
        arguments = []
        if self.tokens.accept("^body"):
            self.tokens.expect("(")
            arguments = self.several(self.block_argument, until=")")
            self.tokens.expect(":")
        block = Block(arg_types=[IRType(type) for _, type in arguments])
        for (token, _), argument in zip(arguments, block.args, strict=True):
            self.define(visible, token, Value(argument))
        self.depth += 1
        if not self.is_trusted:
            expect_within("NESTING", max(self.depth - self.bodies, self.bodies), "the text")
        block.add_ops(self.ops(visible))
        self.depth -= 1
        return block

    def block_argument(self) -> tuple[Token, Type]:
        name = self.value_name()
        self.tokens.expect(":")
        return name, self.type()

    def define(self, visible: Names, token: Token, value: Value) -> None:
        if token.text in visible:
            raise self.tokens.error(token, f"{token.text} is defined twice")
        visible[token.text] = value

    def value_name(self) -> Token:
        return self.tokens.expect_kind("value", "a value such as %0")

    def operand(self, visible: Names) -> tuple[str | None, Value]:
        field = self.tokens.take().text if self.tokens.next.kind == "word" else None
        if field:
            self.tokens.expect("=")
        name = self.value_name()
        if name.text not in visible:
            raise self.tokens.error(name, f"{name.text} is used before it is defined")
        return field, visible[name.text]

    def attribute(self) -> tuple[str, Any]:
        name = self.tokens.expect_kind("word", "an attribute name")
        self.tokens.expect("=")
        return name.text, self.literal()

    def literal(self) -> Any:
        if self.tokens.accept("["):
            return self.several(self.literal, until="]")
        token = self.tokens.next
        if token.kind not in ("string", "bits", "number") and token.text not in _WORDS:
            raise self.tokens.unexpected("a number, a string, true, false or a list")
        self.tokens.take()
        return self.at(token, lambda: _scalar(token))

    def type(self) -> Type:
        if self.tokens.accept("array"):
            self.tokens.expect("<")
            element = self.tensor_type()
            self.tokens.expect(">")
            return ArrayType(element)
        if not self.tokens.accept("vec"):
            return self.tensor_type()
        self.tokens.expect("<")
        return VectorType(tuple(self.several(self.tensor_type, until=">")))

    def tensor_type(self) -> TensorType:
        match = _TENSOR.fullmatch(self.tokens.next.text)
        if not match:
            raise self.tokens.unexpected("a type such as tensor<?x4xf32>")
        token = self.tokens.take()
        sizes, dtype, place = match.groups()
        if dtype not in _DTYPES:
            raise self.tokens.error(token, unknown("element type", dtype, _DTYPES))
        shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
        return TensorType(shape, as_dtype(_DTYPES[dtype]), place)

    def several(self, item: Callable[[], T], until: str | None = None) -> list[T]:
        """Items between commas. With a closing mark there may be none."""
        if until and self.tokens.accept(until):
            return []
        items = [item()]
        while self.tokens.accept(","):
            items.append(item())
        if until:
            self.tokens.expect(until)
        return items

    def at(self, token: Token, action: Callable[[], T], prefix: str = "") -> T:
        """Do something that may fail, and point at `token` if it does."""
        try:
            return action()
        except (PirliteError, ValueError) as error:
            reraise_interruption(error)
            raise self.tokens.error(token, f"{prefix}{error}") from None


def _scalar(token: Token) -> Any:
    if token.kind == "string":
        return json.loads(token.text)
    if token.kind == "bits":
        return struct.unpack(">d", bytes.fromhex(token.text[2:]))[0]
    if token.kind == "number":
        return int(token.text) if token.text.lstrip("-").isdigit() else float(token.text)
    return _WORDS[token.text]


def _fields(
    cls: type[Op],
    operands: list[tuple[str | None, Value]],
    attributes: list[tuple[str, Any]],
    types: list[Type],
) -> dict[str, Any]:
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
