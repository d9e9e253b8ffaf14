"""These ops are small layers, each of which decomposes into a few core ops."""

from typing import Any, Literal

import numpy as np

from pirlite.dialects.composed import Composed, Tensor
from pirlite.dialects.decomposing import size_of, with_equal_sizes, with_size
from pirlite.dialects.pd_op.image import DataFormat
from pirlite.dialects.pd_op.shuffles import divided
from pirlite.dialects.samples import Samples, fed, image, weight
from pirlite.ir.attributes import Float32
from pirlite.ir.types import (
    expect_float,
    expect_one_dtype,
    expect_rank,
    may_equal,
    normal_axis,
    product,
    same_shape,
)
from pirlite.ir.value import Value
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def _split_axis(b: Any, x: Tensor, axis: int, width: int) -> Tensor:
    """Splits `axis` into two axes, of which the second has size `width`."""
    sizes = [0] * (len(x.shape) + 1)
    sizes[axis : axis + 2] = size_of(b, x, axis) // width, width
    return b.reshape(b.unsqueeze(x, axis + 1), sizes)


class SwiGlu(Composed, name="pd_op.swiglu"):
    """`silu(x) * y`. Without y, the two halves of the last axis of x serve as x and y."""

    x: Value
    y: Value | None = None

    def infer(self, x: TensorType, y: TensorType | None) -> TensorType:
        expect_float(x)
        if y is None:
            last = normal_axis(-1, x.rank)
            return x.with_size(last, divided(x.shape[last], 2, "two halves"))
        expect_one_dtype(x, y)
        return x.with_shape(same_shape("operands", x.shape, y.shape))

    def composed(self, b: Any, x: Tensor, y: Tensor | None) -> Tensor:
        if y is None:
            x, y = b.split_with_num(x, 2, len(x.shape) - 1)
        else:
            x, y = with_equal_sizes(b, x, y, range(len(x.shape)))
        return b.silu(x) * y

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 8)}
        yield {"x": fed(2, 5), "y": fed(2, 5)}


class Maxout(Composed, name="pd_op.maxout"):
    """The maximum of each run of `groups` consecutive channels."""

    x: Value
    groups: int = 2
    axis: Literal[1, 3, -1] = 1

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        expect_rank("an image batch", x, 4)
        return x.with_size(self.axis % 4, divided(x.shape[self.axis], self.groups, "groups"))

    def composed(self, b: Any, x: Tensor) -> Tensor:
        return b.max(_split_axis(b, x, self.axis % 4, self.groups), self.axis % 4 + 1)

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(6, 2, 3), "groups": 3}


class TemporalShift(Composed, name="pd_op.temporal_shift"):
    """In each clip of `seg_num` images, moves some channels a frame later and some a frame earlier.

    Each of the two moved parts is `shift_ratio` of the channels. Zeros fill the gaps.
    """

    x: Value
    seg_num: int
    shift_ratio: Float32 = 0.25
    data_format: DataFormat = "NCHW"

    def infer(self, x: TensorType) -> TensorType:
        expect_float(x)
        expect_rank("an image batch", x, 4)
        expect(0 <= self.shift_ratio <= 0.5, "a shift_ratio from 0 to 0.5", self.shift_ratio)
        divided(x.shape[0], self.seg_num, "seg_num")
        return x

    def composed(self, b: Any, x: Tensor) -> Tensor | None:
        axis = 1 if self.data_format == "NCHW" else 3
        if (channels := x.shape[axis]) is None:
            return None
        share = np.float32(channels) * np.float32(self.shift_ratio)
        first, second, clips = int(share), int(share * 2), _split_axis(b, x, 0, self.seg_num)

        def moved(start: int, end: int, frames: slice, zeros: list[int]) -> Tensor:
            part = b.slice(clips, [axis + 1], [start], [end])[:, frames]
            return b.pad(part, [0, 0, *zeros, *[0] * 6])

        later = moved(0, first, slice(self.seg_num - 1), [1, 0])
        earlier = moved(first, second, slice(1, None), [0, 1])
        rest = b.slice(clips, [axis + 1], [second], [channels])
        return b.flatten(b.concat([later, earlier, rest], axis + 1), 0, 1)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(6, 5, 2, 3), "seg_num": 3}


class Bilinear(Composed, name="pd_op.bilinear"):
    """`x @ weight[k] @ y + bias[k]` for each pair of rows and each k."""

    x: Value
    y: Value
    weight: Value
    bias: Value | None = None

    def infer(
        self, x: TensorType, y: TensorType, weight: TensorType, bias: TensorType | None
    ) -> TensorType:
        expect_float(x)
        expect_one_dtype(x, y, weight, bias or x)
        expect_rank("a weight", weight, 3)
        outputs, *depths = weight.shape
        rows, _ = same_shape("x and what the weight needs", x.shape, (None, depths[0]))
        rows, _ = same_shape("y and what x and the weight need", y.shape, (rows, depths[1]))
        if bias:
            _, outputs = same_shape("a bias and a row of outputs", bias.shape, (1, outputs))
        return x.with_shape((rows, outputs))

    def composed(self, b: Any, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, y = with_equal_sizes(b, x, with_size(b, y, 1, size_of(b, weight, 2)), range(1))
        result = b.transpose(b.sum(b.matmul(x, weight) * y, -1), [1, 0])
        if bias is None:
            return result
        return result + with_size(b, with_size(b, bias, 0, 1), 1, size_of(b, weight, 0))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "y": fed(2, 4), "weight": weight(5, 3, 4), "bias": weight(1, 5)}


class SpectralNorm(Composed, name="pd_op.spectral_norm"):
    """Divides `weight` by its largest singular value, estimated by power iteration from u and v.

    `weight` is treated as a matrix whose rows are axis `dim`. Neither u nor v is updated.
    """

    weight: Value
    u: Value
    v: Value
    dim: int = 0
    power_iters: int = 1
    eps: Float32 = 1e-12

    def infer(self, weight: TensorType, u: TensorType, v: TensorType) -> TensorType:
        expect_float(weight)
        expect_one_dtype(weight, u, v)
        expect(weight.rank >= 2, "a weight of rank 2 or more", weight)
        expect(self.dim in (0, 1), "a dim of 0 or 1", self.dim)
        expect(0 <= self.power_iters <= 256, "0 to 256 power_iters", self.power_iters)
        others = list(weight.shape)
        for name, vector, count in (("u", u, others.pop(self.dim)), ("v", v, product(others))):
            expect(may_equal(product(vector.shape), count), f"{count} values as {name}", vector)
        return weight

    def composed(self, b: Any, weight: Tensor, u: Tensor, v: Tensor) -> Tensor | None:
        if None in weight.shape:
            return None

        def unit(vector: Tensor) -> Tensor:
            return vector / (b.sqrt(b.sum(vector * vector)) + self.eps)

        order = self.dim, 1 - self.dim, *range(2, len(weight.shape))
        matrix, u, v = b.flatten(b.transpose(weight, order), 1), b.flatten(u), b.flatten(v)
        for _ in range(self.power_iters):
            v = unit(b.matmul(u, matrix))
            u = unit(b.matmul(matrix, v))
        return weight / b.matmul(u, b.matmul(matrix, v))

    @staticmethod
    def samples() -> Samples:
        yield {"weight": fed(3, 2, 2, unknown=()), "u": weight(3), "v": weight(4)}
