"""This module parses MLIR's generic form, as pirlite, xdsl or upstream MLIR prints it."""

import re
import struct
from collections import ChainMap
from typing import Any

import attrs
from xdsl.ir import Block

from pirlite.ir import location
from pirlite.ir.attributes import to_float32
from pirlite.ir.generic_printer import GENERIC_VERSION, OPERANDS_KEY, VERSION_KEY, own_name
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.reader import Names, Reader, fields_of, tensor_type_of
from pirlite.ir.registry import op_class
from pirlite.ir.tokens import Token, Tokens
from pirlite.ir.types import ArrayType, Type, VectorType
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import TensorType

_TENSOR = re.compile(r"tensor<((?:(?:\?|[0-9]{1,18})x)*)([a-z]\w*)", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_MODULE = ("module", "builtin.module", '"builtin.module"')
_WORDS = {"true": True, "false": False, "unit": None}
_FLOAT_FORMATS = {"f32": ">f", "f64": ">d"}


class _GenericTokens(Tokens):
    PATTERN = re.compile(
        r"""(?:\s+|//[^\n]*)*+(?:
            (?P<tensor>tensor<[\w?]*)
          | (?P<value>%[\w.$-]+(?:\#[0-9]+)?)
          | (?P<string>"(?:[^"\\\n]|\\.)*+")
          | (?P<number>0x[0-9A-Fa-f]+|-?[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)
          | (?P<label>\^[\w.$-]+)
          | (?P<alias>\#[\w.$]+)
          | (?P<word>!?[A-Za-z_][\w.$]*)
          | (?P<end>\Z)
          | (?P<mark>->|.)
        )""",
        re.VERBOSE | re.ASCII,
    )

    def position(self, token: Token) -> str:
        return f"line {token.line}, column {token.column}"


def is_generic(text: str) -> bool:
    """Whether the text is in the generic form.

    Upstream MLIR starts a module as the text form does, so then the version attribute's name
    decides.
    """
    tokens = _GenericTokens(text)
    if tokens.next.kind == "alias" or tokens.next.text in _MODULE[1:]:
        return True
    while tokens.next.kind != "end" and tokens.next.text not in ("}", "pirlite.version"):
        if tokens.take().text == VERSION_KEY:
            return True
    return False


class GenericParser(Reader):
    def __init__(self, text: str, is_trusted: bool) -> None:
        super().__init__(_GenericTokens(text), is_trusted)
        self.op_count = 0

    def module(self, program: Program) -> None:
        tokens = self.tokens
        self.skip_locations()
        if tokens.next.text not in _MODULE:
            raise tokens.unexpected("a module")
        start = tokens.take()
        if start.kind == "string":
            tokens.expect("(", ")", "(")
            self.module_body(program)
            tokens.expect(")")
            self.check_version(start, has_attributes=tokens.next.text == "{")
            tokens.expect(":", "(", ")", "->", "(", ")")
        else:
            self.check_version(start, has_attributes=tokens.accept("attributes"))
            self.module_body(program)
        self.skip_locations()
        tokens.expect_kind("end", "the end of the text")

    def module_body(self, program: Program) -> None:
        tokens = self.tokens
        tokens.expect("{")
        if tokens.next.kind == "label":
            tokens.take()
            tokens.expect(":")
        try:
            self.fill(program)
        except PirliteError:
            # The version may come last, and an unknown one is the better explanation.
            while tokens.next.kind != "end":
                if (key := tokens.take()).text == VERSION_KEY and tokens.accept("="):
                    self.expect_version(key, self.literal())
            raise

    def check_version(self, module: Token, *, has_attributes: bool) -> None:
        start = self.tokens.next
        attributes = dict(self.attributes()) if has_attributes else {}
        if VERSION_KEY not in attributes:
            raise self.tokens.error(module, f"expected a module with the attribute {VERSION_KEY}")
        self.expect_version(start, attributes[VERSION_KEY])

    def expect_version(self, token: Token, version: Any) -> None:
        if version != GENERIC_VERSION:
            known = f"this pirlite reads {GENERIC_VERSION}"
            message = f"the generic form has version {version!r}; {known}"
            raise self.tokens.error(token, message) from None

    def op(self, visible: Names) -> Op:
        tokens = self.tokens
        self.op_count += 1
        self.check_limit("OPS", self.op_count)
        results = self.several(self.result_group) if tokens.next.kind == "value" else []
        if results:
            tokens.expect("=")
        name = tokens.expect_kind("string", "an op's name in quotes")
        cls = self.at(name, lambda: op_class(own_name(_string(name))))
        tokens.expect("(")
        operands = self.several(lambda: self.look_up(visible, self.value_name()), until=")")
        attributes = []
        if tokens.accept("<"):  # properties
            attributes += self.attributes()
            tokens.expect(">")
        blocks = []
        if tokens.accept("("):
            read = self.body if cls.HAS_BODY else lambda: self.block(ChainMap({}, visible))
            blocks = self.several(read, until=")")
        if tokens.next.text == "{":
            attributes += self.attributes()
        types = self.signature(operands)
        self.skip_locations()

        def assemble() -> Op:
            count = sum(size for _, size in results)
            expect(not results or len(types) == count, f"{count} result types", len(types))
            fields = _fields(cls, operands, attributes, types)
            op = cls.assemble(fields, blocks=blocks, types=types)
            regions = op.BRANCHES or int(op.HAS_BODY)  # a group with a `func_name` has no body
            expect(len(blocks) == regions, f"{regions} regions", len(blocks))
            return op

        op = self.at(name, assemble, prefix=f"{cls.name}: ")
        op.location = location.named(tokens.position(name))
        outputs = iter(op.outputs)
        for token, size in results:
            for index in range(size):
                self.define(visible, _numbered(token, index), next(outputs))
        return op

    def result_group(self) -> tuple[Token, int]:
        """Parses a result name and a count. `%0:2` names two results, used as `%0#0` and `%0#1`."""
        name = self.value_name()
        if not self.tokens.accept(":"):
            return name, 1
        count = self.tokens.next
        if not re.fullmatch("[1-9][0-9]{0,17}", count.text):
            raise self.tokens.unexpected("a number of results")
        return name, int(self.tokens.take().text)

    def value_name(self) -> Token:
        name = super().value_name()
        return attrs.evolve(name, text=name.text[:-2]) if name.text.endswith("#0") else name

    def signature(self, operands: list[Value]) -> list[Type]:
        """Parses an op's function type, checks the operand types, and returns the result types."""
        self.tokens.expect(":")
        start = self.tokens.next
        self.tokens.expect("(")
        actual = [value.type for value in operands]
        if self.several(self.type, until=")") != actual:
            message = f"expected the operands' types, which are ({', '.join(map(str, actual))})"
            raise self.tokens.error(start, message)
        self.tokens.expect("->")
        return self.several(self.type, until=")") if self.tokens.accept("(") else [self.type()]

    def block(self, visible: Names) -> Block:
        tokens, arguments = self.tokens, []
        tokens.expect("{")
        if tokens.next.kind == "label":
            tokens.take()
            arguments = self.several(self.block_argument, until=")") if tokens.accept("(") else []
            tokens.expect(":")
        return self.rest_of_block(arguments, visible)

    def block_argument(self) -> tuple[Token, Type]:
        argument = super().block_argument()
        self.skip_locations()
        return argument

    def skip_locations(self) -> None:
        """Skips `loc(...)` and `#name = loc(...)`. Errors point into the parsed text instead."""
        tokens = self.tokens
        while tokens.next.kind == "alias" or tokens.next.text == "loc":
            if tokens.take().kind == "alias":
                tokens.expect("=", "loc")
            tokens.expect("(")
            depth = 1
            while depth:
                if tokens.next.kind == "end":
                    raise tokens.unexpected("')'")
                depth += {"(": 1, ")": -1}.get(tokens.take().text, 0)

    def attributes(self) -> list[tuple[str, Any]]:
        self.tokens.expect("{")
        return self.several(self.attribute, until="}")

    def attribute(self) -> tuple[str, Any]:
        """Parses a name and its value. An attribute without a value is `unit`, read as None."""
        if self.tokens.next.kind == "string":
            name = self.string()
        else:
            name = self.tokens.expect_kind("word", "an attribute name").text
        return name, self.literal() if self.tokens.accept("=") else None

    def literal(self) -> Any:
        tokens = self.tokens
        if tokens.accept("["):
            return self.several(self.literal, until="]")
        if tokens.next.kind == "string":
            return self.string()
        if tokens.next.text in _WORDS:
            return _WORDS[tokens.take().text]
        number = tokens.expect_kind("number", "a number, a string, true, false, unit or a list")
        type = tokens.expect_kind("word", "a type such as i64").text if tokens.accept(":") else None
        return self.at(number, lambda: _number(number.text, type))

    def string(self) -> str:
        token = self.tokens.expect_kind("string", "a string")
        return self.at(token, lambda: _string(token))

    def type(self) -> Type:
        if self.tokens.accept("!pirlite.array"):
            self.tokens.expect("<")
            element = self.tensor_type()
            self.tokens.expect(">")
            return ArrayType(element)
        if not self.tokens.accept("tuple"):
            return self.tensor_type()
        self.tokens.expect("<")
        return VectorType(tuple(self.several(self.tensor_type, until=">")))

    def tensor_type(self) -> TensorType:
        if not (match := _TENSOR.fullmatch(self.tokens.next.text)):
            raise self.tokens.unexpected("a type such as tensor<?x4xf32>")
        token, element = self.tokens.take(), match[2]
        if element == "complex":
            self.tokens.expect("<")
            part = self.tokens.take().text
            element = {"f32": "c64", "f64": "c128"}.get(part, f"complex<{part}>")
            self.tokens.expect(">")
        place = self.string() if self.tokens.accept(",") else None
        if place is not None and not re.fullmatch(r"[\w:]+", place, re.ASCII):
            raise self.tokens.error(token, mismatch('a place such as "cpu"', repr(place)))
        self.tokens.expect(">")
        return self.at(token, lambda: tensor_type_of(match[1], element, place))


def _numbered(name: Token, index: int) -> Token:
    return attrs.evolve(name, text=f"{name.text}#{index}") if index else name


def _fields(
    cls: type[Op], operands: list[Value], attributes: list[tuple[str, Any]], types: list[Type]
) -> dict[str, Any]:
    given = dict(attributes)
    expect(len(given) == len(attributes), "each attribute once", "one twice")
    named = given.pop(OPERANDS_KEY, [])
    is_list = isinstance(named, list) and all(isinstance(name, str) and name for name in named)
    expect(is_list and len(named) <= len(operands), f"operands' names as {OPERANDS_KEY}", named)
    names = [None] * (len(operands) - len(named)) + named
    # The result's type gives these, and they must agree with it.
    repeated = {key: given.pop(key) for key in cls.SHOWN_BY_THE_TYPE if key in given}
    fields = fields_of(cls, list(zip(names, operands, strict=True)), list(given.items()), types)
    for key, value in repeated.items():
        convert = cls.FIELDS[key].convert
        if convert and key in fields and convert(value) != convert(fields[key]):
            raise mismatch(f"the {key} of {types[0]}", value)
    return fields


def _number(text: str, type: str | None) -> int | float:
    is_bits = text.startswith("0x")
    type = type or ("f64" if "." in text else "i64")
    if type in ("i32", "i64") and "." not in text:
        return int(text, 16 if is_bits else 10)
    expect(type in _FLOAT_FORMATS, "an i32, i64, f32 or f64", f"{text} : {type}")
    if not is_bits:
        return to_float32(float(text)) if type == "f32" else float(text)
    size = struct.calcsize(_FLOAT_FORMATS[type])
    expect(int(text, 16).bit_length() <= 8 * size, f"the bits of an {type}", text)
    number: float = struct.unpack(_FLOAT_FORMATS[type], int(text, 16).to_bytes(size))[0]
    return number


def _string(token: Token) -> str:
    def unescaped(match: re.Match[bytes]) -> bytes:
        if len(match[1]) == 2:
            return bytes.fromhex(match[1].decode())
        expect(match[1] in _ESCAPED, r"an escape such as \0A", match[0].decode(errors="replace"))
        return _ESCAPED[match[1]]

    data = token.text[1:-1].encode(errors="surrogatepass")
    return _ESCAPE.sub(unescaped, data).decode(errors="surrogatepass")
