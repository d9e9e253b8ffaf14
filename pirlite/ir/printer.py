"""This module prints the text form, which `docs/text-format.md` describes."""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Block

from pirlite.ir.attributes import exact, to_float32
from pirlite.ir.fields import Field, Role
from pirlite.ir.names import numbered
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op, ops_of
from pirlite.ir.value import Value

TEXT_VERSION = 1


def print_module(block: Block, names: Mapping[Value, str] | None = None) -> str:
    header = f"module attributes {{pirlite.version = {TEXT_VERSION}}} {{"
    printer = _TextPrinter(names or numbered(block))
    return "\n".join([header, *printer.block(ops_of(block), "  "), "}"])


class _TextPrinter:
    def __init__(self, names: Mapping[Value, str]) -> None:
        self.names = names

    def block(self, ops: Iterable[Op], indent: str) -> Iterator[str]:
        for op in ops:
            line = f"{indent}{self.head(op)}"
            if not any(block.args or block.first_op for block in op.blocks):
                yield line
                continue
            for index, block in enumerate(op.blocks):
                yield f"{indent}}} else {{" if index else f"{line} {{"
                if block.args or op.HAS_BODY:
                    arguments = map(Value, block.args)
                    declared = ", ".join(f"{self.names[x]}: {x.type}" for x in arguments)
                    yield f"{indent}^body({declared}):"
                yield from self.block(ops_of(block), indent + "  ")
            yield f"{indent}}}"

    def head(self, op: Op) -> str:
        operands, read = [], [self.names.get(x, "%undefined") for x in op.inputs]
        for name, given in op.by_field(read).items():
            field = op.FIELDS[name]
            is_named = field.is_optional or field.role is Role.ARGUMENT
            operands += flatten([f"{name} = {given}" if is_named else given])
        text = f"{op.name}({', '.join(operands)}){print_attributes(op)}"
        if not op.results:
            return text
        results = ", ".join(self.names[value] for value in op.outputs)
        return f"{results} = {text} : {', '.join(str(value.type) for value in op.outputs)}"


def print_attributes(op: Op) -> str:
    """Prints the op's attributes in braces, without defaults and those that its type shows."""
    shown = [
        f"{name} = {_attribute(op.FIELDS[name], value)}"
        for name, value in op.settings.items()
        if name not in op.SHOWN_BY_THE_TYPE and exact(value) != exact(op.FIELDS[name].default)
    ]
    return f" {{{', '.join(shown)}}}" if shown else ""


def _attribute(field: Field, value: Any) -> str:
    if field.convert is to_float32 and math.isfinite(value):
        short = str(np.float32(value))
        # Parsing rounds twice, to float64 and then to float32, which can land one step away.
        return short if to_float32(float(short)) == value else repr(value)
    return _literal(value)


def _literal(value: Any) -> str:
    match value:
        case None:
            return "?"
        case bool():
            return "true" if value else "false"
        case float() if math.isnan(value) and exact(value) != exact(math.nan):
            return f"0x{struct.pack('>d', value).hex().upper()}"
        case str():
            return json.dumps(value, ensure_ascii=not value.isprintable())
        case tuple():
            return f"[{', '.join(map(_literal, value))}]"
    return repr(value)
