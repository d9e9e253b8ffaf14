"""Provides vectors of any dtype, for kernels whose steps are short formulas on `Term` values."""

from collections.abc import Callable
from typing import Any

import attrs

from pirlite.codegen.formulas import halves
from pirlite.codegen.formulas.description import Description
from pirlite.codegen.formulas.graph import Graph, Term
from pirlite.codegen.llvm.emitter import Emitter, Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Bytes, Emitted, Index
from pirlite.runtime.dtypes import DType, as_dtype, is_half

_INT16 = as_dtype("int16")


def _largest(best: Term, x: Term) -> Term:
    largest: Term = ((x > best) | (x != x)).choose(x, best)
    return largest


def _smallest(best: Term, x: Term) -> Term:
    smallest: Term = ((x < best) | (x != x)).choose(x, best)
    return smallest


COMBINE: dict[str, Callable[[Term, Term], Term]] = {
    "add": lambda total, x: total + x,
    "mul": lambda total, x: total * x,
    "max": _largest,
    "min": _smallest,
}
"""The combining step of each kind of reduction. Every step propagates NaN."""


def rounded(x: Term, dtype: DType) -> Term:
    """Converts `x` as the `cast` op does. A 16-bit float result is held in a float32."""
    return halves.from_bits(halves.to_bits(x, dtype), dtype) if is_half(dtype) else x.to(dtype)


@attrs.frozen(eq=False)
class TypedVector:
    """A vector that knows its dtype."""

    ir: Any
    dtype: DType


class Vectors:
    """Emits operations on typed vectors of one width. With a width of 1 they are scalars."""

    def __init__(self, k: KernelBuilder, width: int) -> None:
        self.k, self.lanes = k, Lanes(k, width)

    def apply(self, formula: Callable[..., Term], *operands: TypedVector) -> TypedVector:
        (result,) = self.apply_all(lambda *terms: [formula(*terms)], *operands)
        return result

    def apply_all(
        self, formula: Callable[..., list[Term]], *operands: TypedVector
    ) -> list[TypedVector]:
        graph = Graph()
        inputs = (graph.add("input", x.dtype, detail=at) for at, x in enumerate(operands))
        results = formula(*inputs)
        description = Description(tuple(graph.positions), (), ())
        emit = Emitter(self.lanes, description, lambda at: operands[at].ir, self.lanes.width)
        return [TypedVector(emit(result.position), result.dtype) for result in results]

    def constant(self, number: float, dtype: DType) -> TypedVector:
        return TypedVector(self.lanes.constant(number, dtype), dtype)

    def load(
        self, memory: Bytes, at: Index, dtype: DType, count: Index | None = None
    ) -> TypedVector:
        """Loads a vector, widening 16-bit floats to float32. Only an `Int` count masks lanes."""
        stored = _INT16 if is_half(dtype) else dtype
        count = self.lanes.width if count is None else count
        x = TypedVector(self.lanes.load((memory + at * dtype.itemsize).ir, stored, count), stored)
        return self.apply(lambda bits: halves.from_bits(bits, dtype), x) if is_half(dtype) else x

    def broadcast(self, memory: Bytes, at: Index, dtype: DType) -> TypedVector:
        return TypedVector(self.lanes.load_one((memory + at * dtype.itemsize).ir, dtype), dtype)

    def store(self, memory: Bytes, at: Index, x: TypedVector, dtype: DType) -> None:
        """Stores a whole vector, converted to `dtype` as the `cast` op does."""
        x = self.apply(lambda x: halves.to_bits(x, dtype) if is_half(dtype) else x.to(dtype), x)
        self.lanes.store((memory + at * dtype.itemsize).ir, x.ir, x.dtype, self.lanes.width)

    def lane(self, x: TypedVector, number: int) -> TypedVector:
        """Broadcasts one lane of `x`, which may have any width, to every lane."""
        scalar = self.k.builder.extract_element(x.ir, self.k.integer(number).ir)
        return TypedVector(self.lanes.spread(scalar), x.dtype)


class Running:
    """A `TypedVector` variable that a loop updates."""

    def __init__(self, k: KernelBuilder, initial: TypedVector) -> None:
        self._builder, self._dtype = k.builder, initial.dtype
        self._variable = k.variable(Emitted(k.builder, initial.ir))

    @property
    def value(self) -> TypedVector:
        return TypedVector(self._variable.value.ir, self._dtype)

    @value.setter
    def value(self, new: TypedVector) -> None:
        self._variable.value = Emitted(self._builder, new.ir)
