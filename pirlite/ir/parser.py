"""This module parses the text form, which `docs/text-format.md` describes."""

import json
import re
import struct
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike
from xdsl.ir import Block

from pirlite.ir import location
from pirlite.ir.generic_parser import GenericParser, is_generic
from pirlite.ir.op import Op
from pirlite.ir.printer import TEXT_VERSION
from pirlite.ir.program import Program
from pirlite.ir.reader import Names, Reader, fields_of, tensor_type_of
from pirlite.ir.registry import op_class
from pirlite.ir.tokens import Token, Tokens
from pirlite.ir.types import ArrayType, Type, VectorType
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import TensorType

_TENSOR = re.compile(r"tensor<((?:(?:\?|[0-9]{1,18})x)*)(\w+)\s*(?:,\s*([\w:]+))?>", re.ASCII)
_OP_START = re.compile(r"\.\w+\s*\(")
_WORDS = {"true": True, "false": False, "?": None}


def parse(text: str, weights: Mapping[str, ArrayLike] | None = None) -> Program:
    """Parses and verifies a program's text.

    Args:
        text: The text form that `str(program)` prints, or MLIR's generic form.
        weights: The values of the parameters by name, since the text holds none.

    Returns:
        The program.

    Raises:
        PirliteError: If the text is malformed or exceeds a size limit, or the program does not
            verify.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> str(pl.parse(str(program), program.weights)) == str(program)
        True
    """
    return parse_with_names(text, weights)[0]


def parse_with_names(
    text: str, weights: Mapping[str, ArrayLike] | None = None
) -> tuple[Program, dict[Value, str]]:
    """Parses as `parse` does, and also returns the name of each value in the text."""
    expect(isinstance(text, str), "a program's text", type(text).__name__)
    expect(isinstance(weights, Mapping | None), "a dict of weights", type(weights).__name__)
    expect_within("PROGRAM_BYTES", len(text), "the text")
    program, names = _parsed(text, weights, is_trusted=False)
    parameters = program.declared("parameter").keys()
    # Spare weights do no harm, unless a parameter has none: then a name is probably misspelt.
    if parameters - program.weights.keys() and (spare := program.weights.keys() - parameters):
        raise PirliteError(f"weights: {unknown('parameter', min(spare), parameters)}")
    return program, names


def parse_trusted(text: str, weights: Mapping[str, ArrayLike] | None) -> Program:
    """Parses without the limits on length and nesting, and without checking the weights' names."""
    return _parsed(text, weights, is_trusted=True)[0]


def _parsed(
    text: str, weights: Mapping[str, ArrayLike] | None, *, is_trusted: bool
) -> tuple[Program, dict[Value, str]]:
    program = Program(weights)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    parser = (GenericParser if is_generic(text) else _Parser)(text, is_trusted)
    try:
        parser.module(program)
    except RecursionError:
        raise parser.tokens.error(parser.tokens.next, "the text nests too deeply") from None
    verify(program)
    return program, parser.names


class _Parser(Reader):
    def __init__(self, text: str, is_trusted: bool) -> None:
        super().__init__(Tokens(text), is_trusted)
        if not is_trusted:
            expect_within("OPS", sum(1 for _ in _OP_START.finditer(text)), "the text")

    def module(self, program: Program) -> None:
        tokens = self.tokens
        tokens.expect("module", "attributes", "{", "pirlite.version", "=")
        version = tokens.expect_kind("number", "a version number")
        if version.text != str(TEXT_VERSION):
            message = f"the text has version {version.text}; this pirlite reads {TEXT_VERSION}"
            raise tokens.error(version, message)
        tokens.expect("}", "{")
        self.fill(program)
        tokens.expect_kind("end", "the end of the text")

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
            fields = fields_of(cls, operands, attributes, types)
            return cls.assemble(fields, blocks=blocks, types=types)

        op = self.at(name, assemble, prefix=f"{name.text}: ")
        op.location = location.named(f"line {name.line}")
        for token, value in zip(results, op.outputs, strict=True):
            self.define(visible, token, value)
        return op

    def block(self, visible: Names) -> Block:
        self.tokens.expect("{")
        arguments = []
        if self.tokens.accept("^body"):
            self.tokens.expect("(")
            arguments = self.several(self.block_argument, until=")")
            self.tokens.expect(":")
        return self.rest_of_block(arguments, visible)

    def operand(self, visible: Names) -> tuple[str | None, Value]:
        field = self.tokens.take().text if self.tokens.next.kind == "word" else None
        if field:
            self.tokens.expect("=")
        return field, self.look_up(visible, self.value_name())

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
        return self.at(token, lambda: tensor_type_of(sizes, dtype, place))


def _scalar(token: Token) -> Any:
    if token.kind == "string":
        return json.loads(token.text)
    if token.kind == "bits":
        return struct.unpack(">d", bytes.fromhex(token.text[2:]))[0]
    if token.kind == "number":
        return int(token.text) if token.text.lstrip("-").isdigit() else float(token.text)
    return _WORDS[token.text]
