"""Writes the nodes of a description as C, for one element."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.expressions import Expression, call, type_name
from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.graph import FormulaNode
from pirlite.runtime.dtypes import BOOL, FLOAT32, INT32, INT64, DType

_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<"}
_OPERATORS = {"div": "/", "and": "&", "or": "|", "xor": "^", "shr": ">>"}
_OPERATORS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_FUNCTIONS = {"fma": "FMA", "abs": "fabs"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint")
}


def constant(k: SourceBuilder, number: Any, dtype: DType) -> Expression:
    if dtype.kind != "f":
        # The lowest int64 has no literal.
        text = f"({int(number) + 1} - 1)" if number == -(2**63) else str(int(number))
        return Expression(f"(({type_name(dtype)}){text})", dtype)
    if np.isfinite(number):
        return Expression(f"({float(number).hex()}{'f' * (dtype == FLOAT32)})", dtype)
    bits = INT32 if dtype == FLOAT32 else INT64
    return bitcast(k, constant(k, np.array(number, dtype).view(bits).item(), bits), dtype)


def bitcast(k: SourceBuilder, x: Expression, dtype: DType) -> Expression:
    name = k.new_name()
    k.emit(f"union {{ {type_name(x.dtype)} from; {type_name(dtype)} to; }} {name};")
    k.emit(f"{name}.from = {x};")
    return Expression(f"{name}.to", dtype)


def arithmetic(primitive: str, x: Expression, y: Expression) -> Expression:
    """Returns a binary operation. Integers wrap as unsigned, as signed overflow is undefined."""
    wide = "" if x.dtype.kind == "f" else "(u64)" if x.dtype.itemsize == 8 else "(u32)"
    text = f"(({type_name(x.dtype)})({wide}{x} {_WRAPPING[primitive]} {wide}{y}))"
    return Expression(text, x.dtype)


def _converted(k: SourceBuilder, x: Expression, dtype: DType) -> Expression:
    if dtype == BOOL:
        return x.differs(0)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.to(dtype)
    limits = np.iinfo(dtype)
    lowest, past = (constant(k, float(end), x.dtype) for end in (limits.min, limits.max + 1))
    inside = (x > lowest).choose(x.to(dtype), constant(k, limits.min, dtype))
    return x.differs(x).choose(0, (x >= past).choose(constant(k, limits.max, dtype), inside))


@attrs.define
class SourceEmitter:
    """Writes each node once, when it is first needed."""

    k: SourceBuilder
    description: Description
    read: Callable[[int], Expression]
    """Gives the element of an input."""
    known: dict[int, Expression] = attrs.Factory(dict)

    def __call__(self, position: int) -> Expression:
        for each in self.description.needed_for(position, self.known):
            node = self.description.nodes[each]
            self.known[each] = self.k.let(self._write(node), node.dtype)
        return self.known[position]

    def _write(self, node: FormulaNode) -> Expression:
        k, primitive, dtype = self.k, node.primitive, node.dtype
        operands = [self.known[position] for position in node.operands]
        if primitive in _WRAPPING:
            return arithmetic(primitive, *operands)
        if primitive in _OPERATORS:
            return Expression(f" {_OPERATORS[primitive]} ".join(map(str, operands)), dtype)
        match primitive:
            case "input":
                return self.read(node.detail)
            case "constant":
                return constant(k, np.frombuffer(node.detail, dtype)[0], dtype)
            case "neg" if dtype.kind == "f":
                return Expression(f"-{operands[0]}", dtype)
            case "neg":
                return arithmetic("sub", constant(k, 0, dtype), operands[0])
            case "select":
                return Expression.choose(*operands)
            case "convert":
                return _converted(k, operands[0], dtype)
            case "bitcast":
                return bitcast(k, operands[0], dtype)
        return call(node.detail if primitive == "libm" else _FUNCTIONS[primitive], *operands)
