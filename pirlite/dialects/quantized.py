"""These ops multiply 8-bit integers. `find_quantized_products` finds them in quantised models."""

from typing import Any, Literal

import numpy as np

from pirlite.dialects.pd_op.image import DataFormat, ImageOp, PaddingAlgorithm, Window
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.attributes import Paddings, Pair
from pirlite.ir.op import Op
from pirlite.ir.types import expect_rank, may_equal
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, as_dtype
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType


class QuantizedProduct(Op):
    """Base of ops that quantise x and multiply it by integer weights, with exact sums."""

    x: Value
    weights: Value
    scale: Value
    zero: Value
    bias: Value | None = None
    dtype: Literal["float32", "int32"] = "float32"
    keeps_nan: bool = False

    def takes_epilogue(self) -> bool:
        return self.dtype == "float32"

    def check_operands(
        self,
        x: TensorType,
        weights: TensorType,
        outputs: int | None,
        scale: TensorType,
        zero: TensorType,
        bias: TensorType | None,
    ) -> None:
        expect(x.dtype == FLOAT32 and x.rank, "a float32 input with axes", x)
        expect(weights.dtype.name in ("int8", "int16"), "weights of int8 or int16", weights)
        expect(scale.dtype == FLOAT32 and not scale.rank, "one float32 as the scale", scale)
        is_a_byte = zero.dtype.name in ("int8", "uint8") and not zero.rank
        expect(is_a_byte, "one int8 or uint8 as the zero", zero)
        fits = bias is None or (bias.dtype == INT32 and bias.shape == (outputs,))
        expect(fits, "an int32 bias for each output", bias)
        expect(self.dtype == "float32" or not self.keeps_nan, "float32 to keep NaN", self.dtype)

    def product(self, b: Any, levels: Value, weights: Value, bias: Value | None) -> Value:
        """Builds the matmul or convolution in float64, which holds each sum exactly."""
        raise NotImplementedError

    def decomposition(
        self, b: Any, x: Value, weights: Value, scale: Value, zero: Value, bias: Value | None
    ) -> Value:
        limits, offset = np.iinfo(zero.dtype), zero.astype(FLOAT32)
        levels = b.clip(b.round(x / scale) + offset, int(limits.min), int(limits.max))
        levels = (levels if self.keeps_nan else levels.astype(zero.dtype).astype(FLOAT32)) - offset
        wide_bias = None if bias is None else bias.astype(FLOAT64)
        sums = self.product(b, levels.astype(FLOAT64), weights.astype(FLOAT64), wide_bias)
        return sums.astype(self.dtype)


class QuantizedMatmul(QuantizedProduct, name="pirlite.quantized_matmul"):
    """Quantises x to the dtype of `zero`, and multiplies it by [depth, columns] integer weights.

    A quantised level is `round(x / scale)`, clipped so that it fits that dtype once `zero` is
    added. A NaN gets the level `-zero` or, with `keeps_nan`, makes every sum that uses it NaN.
    """

    def infer(self, x: TensorType, weights: TensorType, *others: Any) -> TensorType:
        expect_rank("weights", weights, 2)
        self.check_operands(x, weights, weights.shape[1], *others)
        expect(may_equal(x.shape[-1], weights.shape[0]), f"rows that suit {weights}", x)
        return TensorType((*x.shape[:-1], weights.shape[1]), as_dtype(self.dtype))

    def product(self, b: Any, levels: Value, weights: Value, bias: Value | None) -> Value:
        sums: Value = levels @ weights
        return sums if bias is None else sums + bias

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 7, 13), **_sample_constants(13, 21)}
        bias = np.arange(5, dtype=INT32)
        yield {"x": fed(3, 6), **_sample_constants(6, 5), "bias": bias, "dtype": "int32"}


class QuantizedConv2d(QuantizedProduct, ImageOp, name="pirlite.quantized_conv2d"):
    """As `quantized_matmul`, for a convolution with one group. The padding has the level 0."""

    strides: Pair = (1, 1)
    paddings: Paddings = (0, 0)
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"
    dilations: Pair = (1, 1)
    data_format: DataFormat = "NCHW"

    reference = Op.reference

    def takes_epilogue(self) -> bool:
        return self.is_channels_last and super().takes_epilogue()

    def windows(self, filter_shape: Shape) -> list[Window]:
        taps = TensorType(filter_shape, INT64).sizes[2:]
        return Window.each(
            taps, self.strides, self.paddings, self.padding_algorithm, self.dilations
        )

    def infer(self, x: TensorType, *others: Any) -> TensorType:
        return super().infer(x, *others).with_dtype(as_dtype(self.dtype))

    def infer_nhwc(self, x: TensorType, weights: TensorType, *others: Any) -> Shape:
        expect_rank("weights", weights, 4)
        expect(all(weights.shape), "weights whose sizes are known, and not 0", weights)
        self.check_operands(x, weights, weights.shape[0], *others)
        expect(may_equal(x.shape[3], weights.shape[1]), f"channels that suit {weights}", x)
        places = map(Window.positions, self.windows(weights.shape), x.shape[1:3])
        return x.shape[0], *places, weights.shape[0]

    def product(self, b: Any, levels: Value, weights: Value, bias: Value | None) -> Value:
        names = "strides", "paddings", "padding_algorithm", "dilations", "data_format"
        sums: Value = b.conv2d(levels, weights, **{name: getattr(self, name) for name in names})
        if bias is None:
            return sums
        return sums + (bias if self.is_channels_last else bias[:, None, None])

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(5), **_sample_constants(7, 5, 3, 3), "paddings": [1, 1]}
        yield {"x": image(5), **_sample_constants(7, 5, 1, 1), "dtype": "int32"}


def _sample_constants(*shape: int) -> dict[str, Array]:
    weights = (np.arange(np.prod(shape)) * 37).astype("int8").reshape(shape)
    return {"weights": weights, "scale": np.array(2**-5, FLOAT32), "zero": np.array(100, "uint8")}
