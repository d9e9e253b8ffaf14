"""Elementwise arithmetic."""

from collections.abc import Iterator
from typing import Any, ClassVar

from pirlite.dialects.pd_op.elementwise import Binary, Element, Elementwise, Math
from pirlite.dialects.samples import fed
from pirlite.ir.fields import Argument
from pirlite.ir.types import TensorType


class Add(Binary, name="pd_op.add"):
    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x + y


class Subtract(Binary, name="pd_op.subtract"):
    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x - y


class Multiply(Binary, name="pd_op.multiply"):
    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x * y


class Divide(Binary, name="pd_op.divide"):
    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x / y


class Maximum(Binary, name="pd_op.maximum"):
    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x > y) | (x != x), x, y)


class Minimum(Binary, name="pd_op.minimum"):
    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x < y) | (x != x), x, y)


class Exp(Elementwise, name="pd_op.exp"):
    def formula(self, m: Math, x: Element) -> Element:
        return m.exp(x)


class Sqrt(Elementwise, name="pd_op.sqrt"):
    def formula(self, m: Math, x: Element) -> Element:
        return m.sqrt(x)


class Scale(Elementwise, name="pd_op.scale"):
    """Multiplies by a constant and adds another."""

    scale: Argument[float] = 1.0
    bias: float = 0.0
    bias_after_scale: bool = True

    def formula(self, m: Math, x: Element) -> Element:
        return x * self.scale + self.bias if self.bias_after_scale else (x + self.bias) * self.scale

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 9), "scale": 0.3, "bias": 2.0}
        yield {"x": fed(3, 9), "scale": -2, "bias": 0.1, "bias_after_scale": False}


class Assign(Elementwise, name="pd_op.assign"):
    """The same tensor."""

    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element) -> Element:
        return x

    def is_view(self, x: TensorType) -> bool:
        return True
