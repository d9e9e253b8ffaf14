"""Activation functions."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pirlite.dialects.pd_op.elementwise import Element, Elementwise, Math, clamp
from pirlite.dialects.samples import fed
from pirlite.ir.attributes import Float32, to_float32
from pirlite.ir.errors import expect
from pirlite.ir.fields import Argument
from pirlite.ir.types import TensorType


class Relu(Elementwise, name="pd_op.relu"):
    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x <= 0.0, 0.0, x)


class Relu6(Elementwise, name="pd_op.relu6"):
    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x, 0.0, 6.0)


class Sigmoid(Elementwise, name="pd_op.sigmoid"):
    def formula(self, m: Math, x: Element) -> Element:
        return 1.0 / (1.0 + m.exp(-x))


class Swish(Elementwise, name="pd_op.swish"):
    def formula(self, m: Math, x: Element) -> Element:
        return x / (1.0 + m.exp(-x))


class Silu(Swish, name="pd_op.silu"):
    pass


class HardSwish(Elementwise, name="pd_op.hardswish"):
    def formula(self, m: Math, x: Element) -> Element:
        return x * (clamp(m, x + 3.0, 0.0, 6.0) * (1 / 6))


class HardSigmoid(Elementwise, name="pd_op.hardsigmoid"):
    slope: Float32 = 0.1666667
    offset: Float32 = 0.5

    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x * self.slope + self.offset, 0.0, 1.0)


class Dropout(Elementwise, name="pd_op.dropout"):
    """Dropout at inference: it drops nothing, and in one mode it scales."""

    PADDLE_OPERANDS: ClassVar[tuple[str | None, ...]] = ("x", None, "p")

    p: Argument[Float32] = 0.5
    is_test: bool = True
    mode: Literal["upscale_in_train", "downgrade_in_infer"] = "upscale_in_train"
    seed: int = 0
    fix_seed: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        expect(self.is_test, "is_test = true (export the model in eval mode)", "false")
        expect(0 <= self.p <= 1, "p between 0 and 1", self.p)
        return super().infer(*operands)

    def formula(self, m: Math, x: Element) -> Element:
        return x if self.mode == "upscale_in_train" else x * to_float32(1 - self.p)

    def is_view(self, x: TensorType) -> bool:
        return self.mode == "upscale_in_train"

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 9)}
        yield {"x": fed(3, 9), "p": 0.2, "mode": "downgrade_in_infer"}
