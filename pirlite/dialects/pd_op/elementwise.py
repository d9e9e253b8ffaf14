"""The family of ops that apply a scalar formula to each element.

A formula is written once, against `Math`. NumPy runs it as the reference kernel, and the code
generator runs it on vector registers, so an op of this family fuses with no further work.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from pirlite.dialects.samples import fed, weight
from pirlite.ir.errors import expect
from pirlite.ir.op import Op
from pirlite.ir.types import Array, TensorType, broadcast, expect_one_dtype
from pirlite.ir.value import Value

Element: TypeAlias = Any
"""An array or a vector register. It has + - * / and comparisons, which have & and |."""


class Math(Protocol):
    def where(self, condition: Element, x: Element, y: Element, /) -> Element: ...
    def exp(self, x: Element, /) -> Element: ...
    def sqrt(self, x: Element, /) -> Element: ...


def clamp(m: Math, x: Element, low: float, high: float) -> Element:
    """A comparison with NaN is false, so NaN survives."""
    x = m.where(x < low, low, x)
    return m.where(x > high, high, x)


def widened(x: Array) -> Array:
    """float16 is computed in float32, and rounded once at the end of each op."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


class Elementwise(Op):
    KINDS: ClassVar[str] = "f"
    """The kinds of dtype that the op takes, as NumPy's letters."""

    x: Value

    def formula(self, m: Any, *elements: Any, **_: Any) -> Element:
        raise NotImplementedError

    def infer(self, *operands: TensorType) -> TensorType:
        expect_one_dtype(*operands)
        kinds = {"f": "floating-point tensors", "iuf": "numbers"}.get(self.KINDS, "")
        expect(operands[0].dtype.kind in self.KINDS, kinds, operands[0].dtype)
        return operands[0].with_shape(broadcast(*(operand.shape for operand in operands)))

    def reference(self, *operands: Array) -> Array:
        return np.asarray(self.formula(np, *map(widened, operands)), operands[0].dtype)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 37)}
        yield {"x": fed(unknown=())}
        yield {"x": fed(2, 5, dtype="float16")}


class Binary(Elementwise):
    y: Value

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 37), "y": fed(3, 37)}
        yield {"x": fed(2, 1, 9), "y": weight(4, 1)}
        yield {"x": fed(3, 1, unknown=(0, 1)), "y": fed(1, 19, unknown=(0, 1))}
        yield {"x": fed(0, 4), "y": weight()}
