"""These ops simulate quantisation in floats.

A scale is the largest magnitude, not the step size.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pirlite.dialects.composed import Composed, Tensor
from pirlite.dialects.decomposing import size_of, with_size
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import Vector, if_absent
from pirlite.ir.sizes import ensured
from pirlite.ir.types import (
    Type,
    VectorType,
    expect_float,
    expect_one_dtype,
    may_equal,
    product,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import kind_of
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

_WHOLE = -1
"""The quantisation axis that means one scale for the whole tensor."""
_FLOAT8_LIMITS = 448, 57344


def _largest_level(bits: int) -> int:
    expect(2 <= bits <= 31, "2 to 31 bits", bits)
    return (1 << bits - 1) - 1


def _expect_inference(is_test: bool) -> None:
    expect(is_test, "is_test (export in eval mode)", "training mode")


def _expect_levels(x: TensorType) -> None:
    expect(kind_of(x.dtype) in "iuf", "integers or real floats", x.dtype)


def _expect_scales(scale: TensorType, x: TensorType, axis: int) -> None:
    expect_float(scale)
    expect(axis < x.rank, f"a quant_axis of {x}", axis)
    count = 1 if axis < 0 else x.shape[axis]
    wanted = "a single scale" if axis < 0 else f"a scale for each entry of axis {axis} of {x}"
    expect(may_equal(product(scale.shape), count), wanted, scale)


def _spread(b: Any, scale: Tensor, x: Tensor, axis: int) -> Tensor:
    """Reshapes the scales so that they broadcast against x along `axis`."""
    if axis < 0:
        return b.reshape(scale, [])
    listed = with_size(b, b.flatten(scale), 0, size_of(b, x, axis))
    return listed[(slice(None), *[None] * (len(x.shape) - axis - 1))]


def _levels(b: Any, x: Tensor, scale: Tensor, largest: int, round_type: int) -> Tensor:
    """Quantises x to whole numbers, which stay floats.

    The operations are in Paddle's order, which decides the rounding near a tie.
    """
    factor = 1 / b.where(scale <= 1e-30, scale + 1e-6, scale) * float(largest)
    if round_type == 0:
        return b.clip(b.round(x * factor), -largest - 1, largest)
    exact = b.minimum(b.maximum(x, -scale), scale) * factor
    whole = b.trunc(exact)
    return whole + b.trunc((exact - whole) * 2)  # a half goes away from zero


class Linear(Composed):
    """Base of linear quantisation ops.

    As in Paddle, `zero_point`, `qmin` and `bit_length` are unused.
    """

    x: Value
    scale: Value
    zero_point: Value = if_absent(0.0)
    quant_axis: int = 0
    bit_length: int = 8
    qmin: int = -128
    qmax: int = 127
    round_type: Literal[0, 1] = 0
    is_test: bool = True
    only_observer: bool = False

    def infer(self, x: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        _expect_levels(x)
        expect_float(scale)
        expect(self.qmax > 0, "a positive qmax", self.qmax)
        if not self.only_observer:
            _expect_scales(scale, x, self.quant_axis)
        return x.with_dtype(scale.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "scale": weight(2, positive=True)}


class QuantizeLinear(Linear, name="pd_op.quantize_linear"):
    """Rounds `x / scale * qmax`, and clips the result. A `quant_axis` of -1 means a single scale.

    A `round_type` of 0 rounds ties to even, and 1 rounds them away from zero.
    """

    def infer(self, x: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        expect_one_dtype(x, scale)
        if not self.only_observer:
            _expect_inference(self.is_test)
            is_float8 = self.qmax in _FLOAT8_LIMITS and self.round_type == 0
            expect(not is_float8, "a qmax of integers", f"{self.qmax}, which stands for float8")
        return super().infer(x, scale, zero_point)

    def composed(self, b: Any, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        if self.only_observer:
            return x
        return _levels(b, x, _spread(b, scale, x, self.quant_axis), self.qmax, self.round_type)


class DequantizeLinear(Linear, name="pd_op.dequantize_linear"):
    """`x * scale / qmax`, in the dtype of the scale. A `quant_axis` of -1 means a single scale."""

    def composed(self, b: Any, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        x = b.cast(x, scale.dtype)
        return x if self.only_observer else x * _spread(b, scale, x, self.quant_axis) / self.qmax


class FakeDequantize(Composed, name="pd_op.fake_dequantize_max_abs"):
    """`x * scale / max_range`, in the dtype of the scale."""

    x: Value
    scale: Value
    max_range: Float32 = 127.0

    def infer(self, x: TensorType, scale: TensorType) -> TensorType:
        _expect_levels(x)
        _expect_scales(scale, x, _WHOLE)
        return x.with_dtype(scale.dtype)

    def composed(self, b: Any, x: Tensor, scale: Tensor) -> Tensor:
        return b.cast(x, scale.dtype) * _spread(b, scale, x, _WHOLE) / self.max_range

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "scale": weight(1)}


class FakeDequantizeChannels(Composed, name="pd_op.fake_channel_wise_dequantize_max_abs"):
    """Multiplies x by one or two scales, and divides by the largest integer of each `quant_bits`.

    A lone scale applies along `quant_axis`. Of two scales, the first applies along axis
    `x_num_col_dims`, and the second is a single number.
    """

    x: Value
    scales: Vector
    quant_bits: Sequence[int] = (8,)
    quant_axis: int = 0
    x_num_col_dims: int = 1

    def _axes(self, count: int) -> list[int]:
        return [self.quant_axis] if count == 1 else [self.x_num_col_dims, _WHOLE]

    def _divisor(self, count: int) -> float:
        expect(len(self.quant_bits) >= count, "quant_bits for each scale", list(self.quant_bits))
        return float(math.prod(map(_largest_level, self.quant_bits[:count])))

    def infer(self, x: TensorType, scales: VectorType) -> TensorType:
        _expect_levels(x)
        expect((count := len(scales.elements)) in (1, 2), "one or two scales", count)
        expect_one_dtype(*scales.elements)
        self._divisor(count)
        expect(self._axes(count)[0] >= 0, "an axis of 0 or more", self._axes(count)[0])
        for scale, axis in zip(scales.elements, self._axes(count), strict=True):
            _expect_scales(scale, x, axis)
        return x.with_dtype(scales.elements[0].dtype)

    def composed(self, b: Any, x: Tensor, scales: tuple[Tensor, ...]) -> Tensor:
        x = b.cast(x, scales[0].dtype)
        for scale, axis in zip(scales, self._axes(len(scales)), strict=True):
            x = x * _spread(b, scale, x, axis)
        return x / self._divisor(len(scales))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4), "scales": [weight(3), weight(1)], "quant_bits": [8, 4]}


class FakeQuantizing(Composed):
    """Base of ops that round as `quantize_linear` does, to integers of `bit_length` bits."""

    DEQUANTIZES: ClassVar[bool] = False

    x: Value

    def rounded(self, b: Any, x: Tensor, scale: Tensor) -> Tensor:
        largest = _largest_level(self.settings["bit_length"])
        levels = _levels(b, x, scale, largest, self.settings["round_type"])
        return levels * scale / float(largest) if self.DEQUANTIZES else levels


class ByStoredScale(FakeQuantizing):
    """Base of ops that quantise with a scale recorded in training."""

    in_scale: Value
    bit_length: int = 8
    round_type: Literal[0, 1] = 1
    is_test: bool = True

    def infer(self, x: TensorType, in_scale: TensorType) -> TensorType:
        _expect_inference(self.is_test)
        _largest_level(self.bit_length)
        expect_one_dtype(x, in_scale)
        _expect_scales(in_scale, x, _WHOLE)
        return x

    def composed(self, b: Any, x: Tensor, in_scale: Tensor) -> Tensor:
        return self.rounded(b, x, _spread(b, in_scale, x, _WHOLE))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 9), "in_scale": weight(1, positive=True)}


class FakeQuantizeRange(ByStoredScale, name="pd_op.fake_quantize_range_abs_max"):
    """Quantises to `bit_length` bits with `in_scale`, taken from a window of training steps."""

    window_size: int = 10000


class FakeQuantizeAverage(ByStoredScale, name="pd_op.fake_quantize_moving_average_abs_max"):
    """Quantises to `bit_length` bits with `in_scale`, which is a moving average from training."""

    moving_rate: Float32 = 0.9


class FakeRoundTripAverage(
    FakeQuantizeAverage, name="pd_op.fake_quantize_dequantize_moving_average_abs_max"
):
    """Quantises as `fake_quantize_moving_average_abs_max` does, and dequantises the result."""

    DEQUANTIZES: ClassVar[bool] = True


class FakeQuantize(FakeQuantizing, name="pd_op.fake_quantize_abs_max"):
    """Quantises to `bit_length` bits, with the largest magnitude in x as the scale.

    The scale is the second result.
    """

    bit_length: int = 8
    round_type: Literal[0, 1] = 1

    @property
    def _axis(self) -> int:
        return int(self.settings.get("quant_axis", _WHOLE))

    def infer(self, x: TensorType) -> list[Type]:
        expect_float(x)
        _largest_level(self.bit_length)
        expect(self._axis < x.rank, f"a quant_axis of {x}", self._axis)
        expect(all(n is None or ensured(n > 0) for n in x.shape), "elements to measure", x)
        return [x, x.with_shape([1 if self._axis < 0 else x.shape[self._axis]])]

    def composed(self, b: Any, x: Tensor) -> list[Tensor]:
        others = [axis for axis in range(len(x.shape)) if axis != self._axis]
        scale = b.max(abs(x), others, True) if others else abs(x)
        return [self.rounded(b, x, scale), b.flatten(scale)]

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 4)}


class FakeRoundTrip(FakeQuantize, name="pd_op.fake_quantize_dequantize_abs_max"):
    """Quantises as `fake_quantize_abs_max` does, and dequantises the result."""

    DEQUANTIZES: ClassVar[bool] = True


class FakeQuantizeChannels(FakeQuantize, name="pd_op.fake_channel_wise_quantize_abs_max"):
    """As `fake_quantize_abs_max`, with a scale for each index along `quant_axis`."""

    quant_axis: Literal[0, 1] = 0
    is_test: bool = False

    def infer(self, x: TensorType) -> list[Type]:
        expect(not self.is_test, "no is_test, with which Paddle reads its own result", "is_test")
        return super().infer(x)


class FakeRoundTripChannels(
    FakeQuantize, name="pd_op.fake_channel_wise_quantize_dequantize_abs_max"
):
    """Quantises as `fake_channel_wise_quantize_abs_max` does, and dequantises the result."""

    DEQUANTIZES: ClassVar[bool] = True

    quant_axis: Literal[0, 1] = 0


class ObserveScale(Composed, name="pd_op.moving_average_abs_max_scale"):
    """x, unchanged. In training, Paddle records the largest magnitude of x."""

    x: Value
    moving_rate: Float32 = 0.9
    is_test: bool = True

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        return x

    def composed(self, b: Any, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3)}
