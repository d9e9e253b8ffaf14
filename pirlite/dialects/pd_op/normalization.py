"""Ops that normalise along an axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pirlite.dialects.pd_op.elementwise import widened
from pirlite.dialects.pd_op.image import DataFormat
from pirlite.dialects.samples import fed, image, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.errors import expect
from pirlite.ir.fields import if_absent
from pirlite.ir.op import Op
from pirlite.ir.types import Array, TensorType, expect_float, may_equal, normal_axis
from pirlite.ir.value import Value


class BatchNorm(Op, name="pd_op.batch_norm"):
    """Batch normalisation at inference: by the stored mean and variance."""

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

    def channel_shape(self, rank: int) -> tuple[int, ...]:
        """The shape in which a vector of channels broadcasts against the input."""
        return (-1,) + (1,) * (rank - 2 if self.data_format == "NCHW" else 0)

    def infer(self, x: TensorType, *statistics: TensorType) -> TensorType:
        is_inference = self.use_global_stats or (self.is_test and not self.trainable_statistics)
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
        return x.with_shape((*x.shape[:axis], channels, *x.shape[axis + 1 :]))

    def reference(self, x: Array, *statistics: Array) -> Array:
        shape = self.channel_shape(x.ndim)
        mean, variance, scale, bias = (widened(vector).reshape(shape) for vector in statistics)
        return np.asarray((x - mean) * (scale / np.sqrt(variance + self.epsilon)) + bias, x.dtype)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        statistics = dict.fromkeys(("mean", "variance", "scale", "bias"), weight(5, positive=True))
        yield {"x": image(5), **statistics}
        yield {"x": fed(3, 5), **statistics, "epsilon": 0.1}
        yield {"x": fed(3, 2, 5), **statistics, "data_format": "NHWC"}
        yield {"x": image(5), "mean": weight(5), "variance": weight(5, positive=True)}


class Softmax(Op, name="pd_op.softmax"):
    x: Value
    axis: int = -1

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        normal_axis(self.axis, max(x.rank, 1))
        return x

    def reference(self, x: Array) -> Array:
        values = widened(np.atleast_1d(x))
        powers = np.exp(values - values.max(self.axis, keepdims=True, initial=-np.inf))
        total = powers.sum(self.axis, np.float64, keepdims=True)
        return np.asarray(powers / total, x.dtype).reshape(x.shape)

    @staticmethod
    def samples() -> Iterator[dict[str, Any]]:
        yield {"x": fed(3, 37, unknown=(0, 1))}
        yield {"x": fed(2, 5, 11), "axis": 1}
        yield {"x": fed(unknown=())}
