"""These ops normalise a tensor along some of its axes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.formula import Element, Fusible, Math
from pirlite.dialects.pd_op.image import DataFormat
from pirlite.dialects.samples import Samples, fed, image, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.fields import if_absent
from pirlite.ir.op import Op
from pirlite.ir.types import expect_float, may_equal, normal_axis, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, Size, TensorType


class BatchNorm(Op, name="pd_op.batch_norm"):
    """Normalises each channel by the stored mean and variance, then applies `scale` and `bias`.

    With `trainable_statistics` and without `use_global_stats`, the batch's own mean and variance
    are used. The stored statistics are never updated.
    """

    x: Value
    mean: Value
    variance: Value
    scale: Value = if_absent(1.0)
    bias: Value = if_absent(0.0)
    is_test: bool = True
    momentum: Float32 = 0.9
    epsilon: Float32 = 1e-5
    data_format: DataFormat = "NCHW"
    use_global_stats: bool = True
    trainable_statistics: bool = False

    @property
    def measures_the_batch(self) -> bool:
        return self.trainable_statistics and not self.use_global_stats

    def channel_shape(self, rank: int) -> tuple[int, ...]:
        """Returns the shape in which a per-channel vector broadcasts against the input."""
        return (-1,) + (1,) * (rank - 2 if self.data_format == "NCHW" else 0)

    def infer(self, x: TensorType, *statistics: TensorType) -> TensorType:
        is_inference = self.use_global_stats or self.is_test
        expect(is_inference, "is_test or use_global_stats (export in eval mode)", "training mode")
        expect_float(x)
        expect(2 <= x.rank <= 5, "an input of rank 2 to 5", x)
        axis = x.rank - len(self.channel_shape(x.rank))
        channels = x.shape[axis]
        for name, vector in zip(("mean", "variance", "scale", "bias"), statistics, strict=True):
            expect_float(vector)
            if vector.rank == 0:
                continue
            fits = vector.rank == 1 and may_equal(vector.shape[0], channels)
            expect(fits, f"a {name} for each of the {channels or 'input'} channels", vector)
            channels = vector.shape[0] if channels is None else channels
        return x.with_size(axis, channels)

    def reference(self, x: Array, *statistics: Array) -> Array:
        shape = self.channel_shape(x.ndim)
        mean, variance, scale, bias = (widened(vector).reshape(shape) for vector in statistics)
        if self.measures_the_batch and x.size:
            others = tuple(axis for axis in range(x.ndim) if axis != x.ndim - len(shape))
            wide = x.astype(FLOAT64)
            mean, variance = wide.mean(others).reshape(shape), wide.var(others).reshape(shape)
        return np.asarray(
            (widened(x) - mean) * (scale / np.sqrt(variance + self.epsilon)) + bias, x.dtype
        )

    @staticmethod
    def samples() -> Samples:
        statistics = dict.fromkeys(("mean", "variance", "scale", "bias"), weight(5, positive=True))
        yield {"x": image(5), **statistics}
        yield {"x": fed(3, 5), **statistics, "epsilon": 0.1}
        yield {"x": image(5), **statistics, "use_global_stats": False, "trainable_statistics": True}
        yield {"x": fed(3, 2, 5), **statistics, "data_format": "NHWC"}
        yield {"x": image(5), "mean": weight(5), "variance": weight(5, positive=True)}


class AlongAnAxis(Fusible):
    """Base of `softmax` and `log_softmax`."""

    REDUCES_ROWS: ClassVar[bool] = True

    x: Value
    axis: int = -1

    def of_shifted(self, m: Math, shifted: Element) -> Element:
        """The formula, for a row shifted so that its maximum is 0.

        Any NaN makes the row's sum NaN.
        """
        raise NotImplementedError

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        (x,), rank = operands, len(self.x.shape)
        is_last = rank and self.axis % rank == rank - 1
        return self.of_shifted(m, x - m.row_max(x)) if is_last else None

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        normal_axis(self.axis, max(x.rank, 1))
        return x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37, unknown=(0, 1))}
        yield {"x": fed(2, 5, 11), "axis": 1}
        yield {"x": fed(unknown=())}


class Softmax(AlongAnAxis, name="pd_op.softmax"):
    """exp(x) / sum(exp(x)) along an axis."""

    def of_shifted(self, m: Math, shifted: Element) -> Element:
        power = m.exp(shifted)
        return power * m.cast(1.0 / m.row_sum(power), power.dtype)

    def reference(self, x: Array) -> Array:
        values = widened(np.atleast_1d(x))
        powers = np.exp(values - values.max(self.axis, keepdims=True, initial=-np.inf))
        total = powers.sum(self.axis, np.float64, keepdims=True)
        return np.asarray(powers / total, x.dtype).reshape(x.shape)


class LogSoftmax(AlongAnAxis, name="pd_op.log_softmax"):
    """log(softmax(x)), without underflow."""

    def of_shifted(self, m: Math, shifted: Element) -> Element:
        return shifted - m.log1p(m.cast(m.row_sum(m.exp(shifted)) - 1.0, shifted.dtype))

    def reference(self, x: Array) -> Array:
        values = np.atleast_1d(x).astype(FLOAT64)
        shifted = values - values.max(self.axis, keepdims=True, initial=-np.inf)
        result = shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))
        return np.asarray(result, x.dtype).reshape(x.shape)


class Standardizing(Op):
    """Base of ops that give parts of x mean 0 and variance 1, and then scale and shift them.

    A subclass declares `epsilon`.
    """

    x: Value
    scale: Value | None = None
    bias: Value | None = None

    def affine_shape(self, x: Shape) -> Shape:
        """Returns the shape in which `scale` and `bias` broadcast against the input."""
        raise NotImplementedError

    def standardized(self, x: Array) -> Array:
        raise NotImplementedError

    def over(self, x: Array, axes: Any) -> Array:
        """Returns x with mean 0 and variance 1 over `axes`."""
        count = product(x.shape[axis] for axis in axes)
        centred = x - x.sum(tuple(axes), keepdims=True) / count
        variance = np.square(centred).sum(tuple(axes), keepdims=True) / count
        return np.asarray(centred / np.sqrt(variance + self.settings["epsilon"]))

    def infer(self, x: TensorType, scale: TensorType | None, bias: TensorType | None) -> TensorType:
        expect_float(x)
        count = product(self.affine_shape(x.shape))
        for name, vector in (("scale", scale), ("bias", bias)):
            if vector is not None:
                expect_float(vector)
                expect(may_equal(product(vector.shape), count), f"{count} values as {name}", vector)
        return x

    def reference(self, x: Array, scale: Array | None, bias: Array | None) -> Array:
        result = self.standardized(x.astype(FLOAT64))
        shape = TensorType(self.affine_shape(x.shape), x.dtype).sizes
        if scale is not None:
            result *= scale.astype(FLOAT64).reshape(shape)
        if bias is not None:
            result += bias.astype(FLOAT64).reshape(shape)
        return result.astype(x.dtype)


class LayerNorm(Standardizing, Fusible, name="pd_op.layer_norm"):
    """Normalises over the axes from `begin_norm_axis` on, then applies `scale` and `bias`."""

    REDUCES_ROWS: ClassVar[bool] = True

    epsilon: Float32 = 1e-5
    begin_norm_axis: int = -1

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        (row, *lists), given = self.inputs, self.by_field(operands)
        is_last = self.begin_norm_axis % len(row.shape) == len(row.shape) - 1
        if not is_last or any(len(value.shape) != 1 for value in lists):
            return None
        x = given["x"]
        # The mean is subtracted in two parts, since its rounding error may rival the row's spread.
        mean = m.row_sum(x) / m.cast(m.row_length(), FLOAT64)
        coarse = m.cast(mean, x.dtype)
        centred = x - coarse - m.cast(mean - m.cast(coarse, FLOAT64), x.dtype)
        wide = m.cast(centred, FLOAT64)
        result = centred * m.cast(1.0 / m.sqrt(m.row_mean(wide * wide) + self.epsilon), x.dtype)
        result = result * m.cast(given["scale"], x.dtype) if "scale" in given else result
        return result + m.cast(given["bias"], x.dtype) if "bias" in given else result

    def affine_shape(self, x: Shape) -> Shape:
        return x[normal_axis(self.begin_norm_axis, len(x)) :]

    def standardized(self, x: Array) -> Array:
        return self.over(x, range(self.begin_norm_axis % x.ndim, x.ndim))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 37), "scale": weight(37), "bias": weight(37)}
        yield {"x": fed(2, 3, 4), "bias": weight(12), "begin_norm_axis": 1}


class InstanceNorm(Standardizing, name="pd_op.instance_norm"):
    """Normalises each channel of each image. The channels are axis 1."""

    epsilon: Float32 = 1e-5

    def affine_shape(self, x: Shape) -> Shape:
        expect(len(x) >= 2, "an input with a channel axis", f"rank {len(x)}")
        return (x[1],) + (1,) * (len(x) - 2)

    def standardized(self, x: Array) -> Array:
        return self.over(x, range(2, x.ndim))

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "scale": weight(3), "bias": weight(3)}
        yield {"x": fed(2, 3, 7)}


class GroupNorm(Standardizing, name="pd_op.group_norm"):
    """Normalises each group of channels of each image."""

    epsilon: float = 1e-5
    groups: int = 1
    data_format: DataFormat = "NCHW"

    def affine_shape(self, x: Shape) -> Shape:
        expect(len(x) >= 2, "an input with a channel axis", f"rank {len(x)}")
        channels: Size = x[1 if self.data_format == "NCHW" else -1]
        divides = self.groups > 0 and (channels or 0) % self.groups == 0
        expect(divides, f"groups to divide {channels}", self.groups)
        return (channels,) + (1,) * (len(x) - 2 if self.data_format == "NCHW" else 0)

    def standardized(self, x: Array) -> Array:
        axis = 1 if self.data_format == "NCHW" else -1
        first = np.moveaxis(x, axis, 1)
        batch, channels, *sizes = first.shape
        grouped = first.reshape(batch, self.groups, channels // self.groups, *sizes)
        return np.moveaxis(self.over(grouped, range(2, x.ndim + 1)).reshape(first.shape), 1, axis)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(6), "scale": weight(6), "bias": weight(6), "groups": 3}
        yield {"x": fed(2, 5, 3, 4), "groups": 2, "data_format": "NHWC"}
