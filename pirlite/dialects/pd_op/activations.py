"""These ops are the activation functions of neural networks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from pirlite.dialects.formula import Element, Math, clamp
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.samples import Samples, fed, image, weight
from pirlite.ir.attributes import Float32, to_float32
from pirlite.ir.fields import Argument
from pirlite.ir.op import Op
from pirlite.ir.types import Type, expect_float, expect_one_dtype, may_equal, product, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType


class Relu(Elementwise, name="pd_op.relu"):
    """max(x, 0)."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x <= 0.0, 0.0, x)

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        zero = np.zeros((), tensors_in(operands[0])[0].dtype)
        return lambda x: np.maximum(x, zero) + zero  # the sum turns -0.0 into 0.0


class Relu6(Elementwise, name="pd_op.relu6"):
    """x, limited to the range from 0 to 6."""

    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x, 0.0, 6.0)


class Sigmoid(Elementwise, name="pd_op.sigmoid"):
    """1 / (1 + exp(-x))."""

    def formula(self, m: Math, x: Element) -> Element:
        small = m.exp(-m.abs(x))  # exp(-x) would overflow while the result is still above 0
        return m.where(x < 0.0, small, 1.0) / (1.0 + small)


class Swish(Elementwise, name="pd_op.swish"):
    """x * sigmoid(x)."""

    def formula(self, m: Math, x: Element) -> Element:
        return x / (1.0 + m.exp(-x))


class Silu(Swish, name="pd_op.silu"):
    """The same as `swish`."""


class HardSwish(Elementwise, name="pd_op.hardswish"):
    """x * relu6(x + 3) / 6."""

    def formula(self, m: Math, x: Element) -> Element:
        return x * (clamp(m, x + 3.0, 0.0, 6.0) * (1 / 6))


class HardSigmoid(Elementwise, name="pd_op.hardsigmoid"):
    """x * slope + offset, limited to the range from 0 to 1."""

    slope: Float32 = 0.1666667
    offset: Float32 = 0.5

    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x * self.slope + self.offset, 0.0, 1.0)


class HardTanh(Elementwise, name="pd_op.hardtanh"):
    """x, limited to the range from `t_min` to `t_max`."""

    t_min: Float32 = -1.0
    t_max: Float32 = 1.0

    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x, self.t_min, self.t_max)


class LeakyRelu(Elementwise, name="pd_op.leaky_relu"):
    """x, or x * negative_slope below 0."""

    negative_slope: float = 0.01

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x < 0.0, x * self.negative_slope, x)


class ThresholdedRelu(Elementwise, name="pd_op.thresholded_relu"):
    """x where it is above the threshold, and `value` elsewhere."""

    threshold: Float32 = 1.0
    value: Float32 = 0.0

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x <= self.threshold, self.value, x)


class Elu(Elementwise, name="pd_op.elu"):
    """x, or alpha * (exp(x) - 1) below 0."""

    alpha: Float32 = 1.0

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x < 0.0, m.expm1(x) * self.alpha, x)


class Celu(Elementwise, name="pd_op.celu"):
    """x, or alpha * (exp(x / alpha) - 1) below 0."""

    alpha: Float32 = 1.0

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x < 0.0, m.expm1(x / self.alpha) * self.alpha, x)


class Selu(Elementwise, name="pd_op.selu"):
    """scale * elu(x, alpha)."""

    scale: Float32 = 1.0507009873554805
    alpha: Float32 = 1.6732632423543772

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x < 0.0, m.expm1(x) * self.alpha, x) * self.scale


class Gelu(Elementwise, name="pd_op.gelu"):
    """x times the standard normal CDF of x. With `approximate`, the CDF is estimated by `tanh`."""

    approximate: bool = False

    def formula(self, m: Math, x: Element) -> Element:
        if self.approximate:
            return x * 0.5 * (1.0 + m.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))
        return x * 0.5 * (1.0 + m.erf(x * math.sqrt(0.5)))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37)}
        yield {"x": fed(3, 37), "approximate": True}


class Softplus(Elementwise, name="pd_op.softplus"):
    """log(1 + exp(beta * x)) / beta, or x where beta * x is over the threshold."""

    beta: float = 1.0
    threshold: float = 20.0

    def formula(self, m: Math, x: Element) -> Element:
        scaled = x * self.beta
        return m.where(scaled > self.threshold, x, m.log1p(m.exp(scaled)) / self.beta)


class Mish(Elementwise, name="pd_op.mish"):
    """x * tanh(softplus(x)), with `lambda` as the threshold of `softplus`."""

    lambda_: Float32 = 20.0

    def formula(self, m: Math, x: Element) -> Element:
        return x * m.tanh(m.where(x > self.lambda_, x, m.log1p(m.exp(x))))


class LogSigmoid(Elementwise, name="pd_op.logsigmoid"):
    """log(sigmoid(x))."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x > 0.0, 0.0, x) - m.log1p(m.exp(-m.abs(x)))


class Softsign(Elementwise, name="pd_op.softsign"):
    """x / (1 + abs(x))."""

    def formula(self, m: Math, x: Element) -> Element:
        return x / (1.0 + m.abs(x))


class HardShrink(Elementwise, name="pd_op.hardshrink"):
    """0 where abs(x) is below the threshold, and x elsewhere."""

    threshold: Float32 = 0.5

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(m.abs(x) < self.threshold, 0.0, x)


class SoftShrink(Elementwise, name="pd_op.softshrink"):
    """x, moved toward 0 by up to the threshold."""

    threshold: Float32 = 0.5

    def formula(self, m: Math, x: Element) -> Element:
        return x - clamp(m, x, -self.threshold, self.threshold)


class TanhShrink(Elementwise, name="pd_op.tanh_shrink"):
    """x - tanh(x)."""

    def formula(self, m: Math, x: Element) -> Element:
        return x - m.tanh(x)


class Prelu(Op, name="pd_op.prelu"):
    """x, or x * alpha below 0. By `mode`, alpha is one value, one a channel or one an element."""

    x: Value
    alpha: Value
    data_format: Literal["NCHW", "NHWC"] = "NCHW"
    mode: Literal["all", "channel", "element"] = "all"

    def alpha_shape(self, x: Shape) -> Shape:
        """Returns the shape in which alpha broadcasts against the input."""
        if self.mode != "channel":
            return () if self.mode == "all" else x[1:]
        expect(len(x) >= 2, "an input with a channel axis", f"rank {len(x)}")
        return x[-1:] if self.data_format == "NHWC" else (x[1],) + (1,) * (len(x) - 2)

    def infer(self, x: TensorType, alpha: TensorType) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, alpha)
        count = product(self.alpha_shape(x.shape))
        expect(may_equal(count, product(alpha.shape)), f"{count} values of alpha", alpha)
        return x

    def reference(self, x: Array, alpha: Array) -> Array:
        slopes = widened(alpha).reshape(TensorType(self.alpha_shape(x.shape), x.dtype).sizes)
        return np.where(widened(x) < 0, widened(x) * slopes, widened(x)).astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "alpha": weight(1)}
        yield {"x": image(5), "alpha": weight(5), "mode": "channel"}
        yield {"x": fed(2, 3, 5), "alpha": weight(5), "mode": "channel", "data_format": "NHWC"}
        yield {"x": fed(2, 3, 5), "alpha": weight(1, 3, 5), "mode": "element"}


class Dropout(Elementwise, name="pd_op.dropout"):
    """Dropout at inference, which drops nothing: x, or x * (1 - p) for "downgrade_in_infer"."""

    p: Argument[Float32] = 0.5
    is_test: bool = True
    mode: Literal["upscale_in_train", "downgrade_in_infer"] = "upscale_in_train"
    seed: int = 0
    fix_seed: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        expect(self.is_test, "is_test = true (export the model in eval mode)", "false")
        expect(self.p is None or 0 <= self.p <= 1, "p between 0 and 1", self.p)
        return super().infer(*operands)

    def formula(self, m: Math, x: Element) -> Element:
        return x if self.mode == "upscale_in_train" else x * to_float32(1 - self.p)

    def is_view(self, x: TensorType) -> bool:
        return self.mode == "upscale_in_train"

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9)}
        yield {"x": fed(3, 9), "p": 0.2, "mode": "downgrade_in_infer"}


class RRelu(Elementwise, name="pd_op.rrelu"):
    """`leaky_relu` with the mean of `lower` and `upper` as its slope, as in inference."""

    lower: Float32 = 1 / 8
    upper: Float32 = 1 / 3
    is_test: bool = True

    def infer(self, x: TensorType) -> TensorType:
        expect(self.is_test, "is_test (export in eval mode)", "training mode")
        return super().infer(x)

    def formula(self, m: Math, x: Element) -> Element:
        return m.where(x < 0, x * (to_float32(self.lower + self.upper) / 2), x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37)}


class STanh(Elementwise, name="pd_op.stanh"):
    """`scale_b * tanh(scale_a * x)`."""

    scale_a: Float32 = 0.67
    scale_b: Float32 = 1.7159

    def formula(self, m: Math, x: Element) -> Element:
        return m.tanh(x * self.scale_a) * self.scale_b

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37)}
