"""Defines typed C expressions, on which Python's operators build further expressions."""

from typing import Self, TypeAlias

import attrs

from pirlite.codegen.arithmetic import Arithmetic
from pirlite.runtime.dtypes import BOOL, INT32, DType

Index: TypeAlias = "Expression | int"


def type_name(dtype: DType) -> str:
    """Returns the prelude's name for a dtype, such as "f32". A bool is a byte of 0 or 1."""
    return f"{dtype.kind.replace('b', 'u')}{8 * dtype.itemsize}"


@attrs.frozen(order=False)
class Expression(Arithmetic["Expression"]):
    text: str
    dtype: DType

    def __str__(self) -> str:
        return self.text

    def _compute(self, symbol: str, left: Index, right: Index) -> Self:
        return type(self)(f"({left} {symbol} {right})", widest(left, right))

    def _compare(self, relation: str, other: Index) -> "Expression":
        return self._with(relation, other, BOOL)

    def _with(self, symbol: str, other: Index, dtype: DType) -> "Expression":
        return Expression(f"({self} {symbol} {other})", dtype)

    def __truediv__(self, other: Index) -> "Expression":
        return self._compute("/", self, other)

    def __lshift__(self, other: Index) -> "Expression":
        return self._with("<<", other, self.dtype)

    def __rshift__(self, other: Index) -> "Expression":
        return self._with(">>", other, self.dtype)

    def __and__(self, other: Index) -> "Expression":
        return self._with("&&" if self.dtype == BOOL else "&", other, self.dtype)

    def __or__(self, other: "Expression") -> "Expression":
        return self._with("||", other, BOOL)

    def is_within(self, size: Index) -> "Expression":
        return (self >= 0) & (self < size)

    def choose(self, chosen: Index, otherwise: Index) -> "Expression":
        """Returns C's `?:`. Only the chosen side is evaluated, so it may read guarded memory."""
        return Expression(f"({self} ? {chosen} : {otherwise})", widest(chosen, otherwise))

    def to(self, dtype: DType) -> "Expression":
        return self if dtype == self.dtype else Expression(f"(({type_name(dtype)}){self})", dtype)


def widest(*terms: Index) -> DType:
    dtypes = (term.dtype for term in terms if isinstance(term, Expression))
    return max(dtypes, key=lambda dtype: (dtype.kind == "f", dtype.itemsize), default=INT32)


def call(function: str, *arguments: Expression) -> Expression:
    return Expression(f"{function}({', '.join(map(str, arguments))})", arguments[0].dtype)
