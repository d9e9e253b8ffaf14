"""These ops add a residual and a bias and then normalise, as in Paddle's language models."""

from typing import Any

from pirlite.dialects.composed import Composed, Tensor
from pirlite.dialects.decomposing import with_equal_sizes
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.types import (
    Type,
    expect_float,
    expect_one_dtype,
    may_equal,
    normal_axis,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class FusedNorm(Composed):
    """Base of the fused norms.

    With a residual, the sum is a second result. Without one, the norm ignores the bias, as in
    Paddle.
    """

    x: Value
    bias: Value | None = None
    residual: Value | None = None
    norm_weight: Value | None = None
    norm_bias: Value | None = None
    epsilon: Float32 = 1e-5
    begin_norm_axis: int = -1
    quant_scale: Float32 = -1.0
    quant_round_type: int = 0
    quant_max_bound: Float32 = 0.0
    quant_min_bound: Float32 = 0.0

    def normalized(self, b: Any, rows: Tensor, gain: Tensor | None, shift: Tensor | None) -> Tensor:
        """Normalises `rows` along the last axis, then applies `gain` and `shift`."""
        raise NotImplementedError

    def infer(
        self, x: TensorType, bias: TensorType | None, residual: TensorType | None, *norm: Any
    ) -> list[Type]:
        expect_float(x)
        expect_one_dtype(x, residual or x, bias or x)
        expect(self.quant_scale <= 0, "no quant_scale (a result in floats)", self.quant_scale)
        x = x.with_shape(same_shape("x and residual", x.shape, (residual or x).shape))
        width = product(x.shape[normal_axis(self.begin_norm_axis, x.rank) :])
        for vector in filter(None, (bias, *norm)):
            expect_float(vector)
            expect(may_equal(product(vector.shape), width), f"lists of {width} values", vector)
        return [x, x] if residual else [x]

    def composed(
        self, b: Any, x: Tensor, bias: Tensor | None, residual: Tensor | None, *norm: Tensor | None
    ) -> list[Tensor] | None:
        axis = self.begin_norm_axis % len(x.shape)
        if None in (sizes := x.shape[axis:]):
            return None

        def listed(vector: Tensor | None) -> Tensor | None:
            return None if vector is None else b.reshape(b.cast(vector, x.dtype), [product(sizes)])

        has_norm = any(vector is not None for vector in norm)
        if residual is not None:
            x, residual = with_equal_sizes(b, x, residual, range(len(x.shape)))
            x = x + residual * self.settings.get("residual_alpha", 1.0)
        if bias is not None and (residual is not None or not has_norm):
            x = x + b.reshape(b.flatten(bias), sizes)
        result = x
        if has_norm:
            result = self.normalized(b, b.flatten(x, axis), *map(listed, norm))
            result = b.reshape(result, [*[0] * axis, *sizes])
        return [result] if residual is None else [result, x]

    @staticmethod
    def samples() -> Samples:
        lists = dict.fromkeys(("bias", "norm_weight", "norm_bias"), weight(8))
        yield {"x": fed(2, 3, 8), "residual": fed(2, 3, 8), **lists}


class FusedLayerNorm(FusedNorm, name="pd_op.fused_bias_residual_layernorm"):
    """`layer_norm` of `x + residual * residual_alpha + bias`.

    With a residual, that sum is a second result. With neither `norm_weight` nor `norm_bias`, the op
    only adds.
    """

    residual_alpha: Float32 = 1.0

    def normalized(self, b: Any, rows: Tensor, gain: Tensor | None, shift: Tensor | None) -> Tensor:
        return b.layer_norm(rows, gain, shift, self.epsilon)


class FusedRmsNorm(FusedNorm, name="pd_op.fused_rms_norm_quant"):
    """`rms_norm` of `x + residual + bias`. With a residual, that sum is a second result."""

    def infer(
        self, x: TensorType, bias: TensorType | None, residual: TensorType | None, *norm: Any
    ) -> list[Type]:
        expect(norm[0], "a norm_weight", "none")
        return super().infer(x, bias, residual, *norm)

    def normalized(self, b: Any, rows: Tensor, gain: Tensor | None, shift: Tensor | None) -> Tensor:
        result = rows * b.rsqrt(b.mean(rows * rows, -1, True) + self.epsilon) * gain
        return result if shift is None else result + shift
