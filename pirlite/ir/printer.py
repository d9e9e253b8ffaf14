"""Writes the text form. `docs/text-format.md` describes it."""

import json
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pirlite.ir.attributes import exact, to_float32
from pirlite.ir.fields import Field
from pirlite.ir.op import Op
from pirlite.ir.value import Value

TEXT_VERSION = 1
SHOWN_BY_THE_TYPE = ("shape", "dtype")
"""An op without operands, such as `full`, does not repeat these attributes beside its type."""


def print_ops(ops: Iterable[Op]) -> str:
    header = f"module attributes {{pirlite.version = {TEXT_VERSION}}} {{"
    return "\n".join([header, *_Printer().block(ops, "  "), "}"])


def is_source(cls: type[Op]) -> bool:
    return not any(field.is_operand for field in cls.FIELDS.values())


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}

    def define(self, value: Value) -> str:
        return self.names.setdefault(value, f"%{len(self.names)}")

    def block(self, ops: Iterable[Op], indent: str) -> Iterator[str]:
        for op in ops:
            line = f"{indent}{self.head(op)}"
            if not op.HAS_BODY or not (op.body.args or op.body_ops):
                yield line
                continue
            arguments = map(Value, op.body.args)
            declared = ", ".join(f"{self.define(value)}: {value.type}" for value in arguments)
            yield f"{line} {{"
            yield f"{indent}^body({declared}):"
            yield from self.block(op.body_ops, indent + "  ")
            yield f"{indent}}}"

    def head(self, op: Op) -> str:
        operands = [self.names.get(value, "%undefined") for value in op.inputs]
        late = op.late_arguments
        for index, name in enumerate(late, start=len(operands) - len(late)):
            operands[index] = f"{name} = {operands[index]}"
        text = f"{op.name}({', '.join(operands)}){_attributes(op)}"
        if not op.results:
            return text
        results = ", ".join(map(self.define, op.outputs))
        return f"{results} = {text} : {', '.join(str(value.type) for value in op.outputs)}"


def _attributes(op: Op) -> str:
    hidden = SHOWN_BY_THE_TYPE if is_source(type(op)) else ()
    shown = [
        f"{name} = {_attribute(op.FIELDS[name], value)}"
        for name, value in op.settings.items()
        if name not in hidden and exact(value) != exact(op.FIELDS[name].default)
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
