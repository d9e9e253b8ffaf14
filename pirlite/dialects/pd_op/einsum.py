"""This op computes sums of products that are written in Einstein notation."""

import re
import string
from collections import Counter
from typing import Any

import numpy as np

from pirlite.dialects.decomposing import in_float32
from pirlite.dialects.pd_op.contraction import EinsumOperand, contract
from pirlite.dialects.pd_op.joining import first_of
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.fields import Vector
from pirlite.ir.op import Op
from pirlite.ir.types import VectorType, broadcast, expect_number, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Size, TensorType

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class Einsum(Op, name="pd_op.einsum"):
    """The sum of products that `equation` describes, as in NumPy's `einsum`."""

    x: Vector
    equation: str

    def _terms(self, ranks: list[int]) -> tuple[list[str], str]:
        """Returns the subscripts of each operand and of the result, with a letter for each axis."""
        left, arrow, right = self.equation.replace(" ", "").partition("->")
        terms = left.split(",")
        is_valid = len(terms) == len(ranks) and all(map(_TERM.fullmatch, [*terms, right]))
        expect(is_valid, f"an equation for {len(ranks)} operands", repr(self.equation))
        hidden = [
            rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)
        ]
        for term, count, rank in zip(terms, hidden, ranks, strict=True):
            expect(count == 0 or (count > 0 and "..." in term), f"{rank} axes", repr(term))
        spare = "".join(letter for letter in string.ascii_letters if letter not in self.equation)
        dots = spare[: max(hidden)]
        expect(len(dots) == max(hidden), "at most 52 distinct axes", repr(self.equation))
        if not arrow:
            once = (letter for letter, count in Counter(left).items() if count == 1)
            right = "..." + "".join(sorted(filter(str.isalpha, once)))
        terms = [
            x.replace("...", dots[len(dots) - n :]) for x, n in zip(terms, hidden, strict=True)
        ]
        result = right.replace("...", dots)
        is_valid = len(set(result)) == len(result) and set(result) <= set("".join(terms))
        expect(is_valid, "a result with distinct axes of the operands", repr(right))
        return terms, result

    def spelt_out(self, ranks: list[int]) -> str:
        """Returns the equation with an explicit result, and with letters in place of "..."."""
        terms, result = self._terms(ranks)
        return f"{','.join(terms)}->{result}"

    def infer(self, x: VectorType) -> TensorType:
        expect_number(first := first_of(x))
        terms, result = self._terms([operand.rank for operand in x.elements])
        sizes: dict[str, Size] = {}
        for term, operand in zip(terms, x.elements, strict=True):
            for letter in set(term):
                own = [
                    (n,) for other, n in zip(term, operand.shape, strict=True) if other == letter
                ]
                (sizes[letter],) = broadcast((sizes.get(letter, 1),), same_shape("diagonals", *own))
        return first.with_shape(sizes[letter] for letter in result)

    def reference(self, x: tuple[Array, ...]) -> Array:
        equation = self.spelt_out([operand.ndim for operand in x])
        return np.asarray(np.einsum(equation, *map(widened, x), optimize=len(x) > 1), x[0].dtype)

    @in_float32
    def decomposition(self, b: Any, x: tuple[Value, ...]) -> Value | None:
        terms, result = self._terms([len(operand.shape) for operand in x])
        takes_a_diagonal = any(len(set(term)) < len(term) for term in terms)
        return None if takes_a_diagonal else contract(b, list(map(EinsumOperand, x, terms)), result)

    @staticmethod
    def samples() -> Samples:
        yield {"x": [fed(2, 3, 4), weight(4, 5)], "equation": "...i,ij->...j"}
        yield {"x": [fed(2, 3), weight(3, 4)], "equation": "ij,jk"}
        yield {"x": [fed(3, 3, unknown=())], "equation": "ii->i"}
