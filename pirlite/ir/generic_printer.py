"""This module prints MLIR's generic form, which `docs/mlir.md` describes."""

import math
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xdsl.ir import Block

from pirlite.ir.names import numbered
from pirlite.ir.op import Op, ops_of
from pirlite.ir.types import ArrayType, Type, VectorType
from pirlite.ir.value import Value

GENERIC_VERSION = 1
VERSION_KEY = "pirlite.generic_version"
OPERANDS_KEY = "pirlite.named_operands"
"""The attribute that names an op's trailing operands: the optional ones and late arguments."""

_ESCAPED = re.compile(rb'[^ -~]|["\\]')


def generic_name(name: str) -> str:
    """Returns an op's name in the generic form.

    Every dialect but `pd_op` is nested in `pirlite`, since others may own names such as `cf`.
    """
    dialect, _, rest = name.partition(".")
    stays = dialect == "pd_op" or (dialect == "pirlite" and "." not in rest)
    return name if stays else f"pirlite.{name}"


def own_name(generic: str) -> str:
    """Returns pirlite's name for an op of the generic form: the inverse of `generic_name`."""
    dialect, _, rest = generic.partition(".")
    return rest if dialect == "pirlite" and "." in rest else generic


def print_generic(block: Block) -> str:
    lines = list(_ops(block, numbered(block), "  ")) or ["^bb0:"]  # a module needs its block
    footer = f"}}) {{{VERSION_KEY} = {GENERIC_VERSION} : i64}} : () -> ()"
    return "\n".join(['"builtin.module"() ({', *lines, footer])


def _ops(block: Block, names: Mapping[Value, str], indent: str) -> Iterator[str]:
    for op in ops_of(block):
        results, operands = (", ".join(names[x] for x in xs) for xs in (op.outputs, op.inputs))
        head = f'{indent}{results}{" = " * bool(results)}"{generic_name(op.name)}"({operands})'
        tail = f"{_attributes(op)} : {_signature(op)}"
        for index, inner in enumerate(op.blocks):
            yield f"{indent}}}, {{" if index else f"{head} ({{"
            if arguments := [f"{names[x]}: {_type(x.type)}" for x in map(Value, inner.args)]:
                yield f"{indent}^bb0({', '.join(arguments)}):"
            yield from _ops(inner, names, indent + "  ")
        yield f"{indent}}}){tail}" if op.blocks else head + tail


def _attributes(op: Op) -> str:
    """Prints every attribute, even those that a result type shows.

    That is because xdsl's `cse` compares bodies without their types.
    """
    shown = {name: x for name, x in op.settings.items() if not op.FIELDS[name].is_operand}
    fields = (op.FIELDS[name] for name in op.by_field(op.inputs))
    if named := tuple(x.name for x in fields if x.is_optional or not x.is_operand):
        shown[OPERANDS_KEY] = named
    entries = ", ".join(f"{name} = {_attribute(value)}" for name, value in shown.items())
    return f" {{{entries}}}" if entries else ""


def _attribute(value: Any, *, is_in_list: bool = False) -> str:
    match value:
        case None:
            return "unit"
        case bool():
            return "true" if value else "false"
        case int():
            return str(value) if is_in_list else f"{value} : i64"
        case float() if not math.isfinite(value):
            return f"0x{struct.pack('>d', value).hex().upper()} : f64"
        case float():
            digits = repr(float(value))
            return f"{digits if '.' in digits else digits.replace('e', '.0e')} : f64"
        case str():
            return _string(value)
    return f"[{', '.join(_attribute(item, is_in_list=True) for item in value)}]"


def _string(text: str) -> str:
    """Quotes a string as escaped UTF-8, since MLIR's strings are bytes."""
    data = text.encode(errors="surrogatepass")
    escaped = _ESCAPED.sub(lambda match: b"\\%02X" % match[0][0], data)
    return f'"{escaped.decode()}"'


def _signature(op: Op) -> str:
    results = _types(x.type for x in op.outputs)
    results = results if len(op.results) == 1 else f"({results})"
    return f"({_types(x.type for x in op.inputs)}) -> {results}"


def _types(types: Iterable[Type]) -> str:
    return ", ".join(map(_type, types))


def _type(type: Type) -> str:
    if isinstance(type, VectorType):
        return f"tuple<{_types(type.elements)}>"
    if isinstance(type, ArrayType):
        return f"!pirlite.array<{_type(type.element)}>"
    text = str(type.at(None)).replace("c64", "complex<f32>").replace("c128", "complex<f64>")
    return f"{text.removesuffix('>')}, {_string(type.place)}>" if type.place else text
