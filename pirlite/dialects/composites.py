"""These ops are whole layers that `canonicalize` recognises.

A model saved for Paddle or ONNX holds their decompositions instead.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from pirlite.dialects.decomposing import in_float32
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.samples import Samples, fed, mask, weight
from pirlite.ir.op import Op
from pirlite.ir.types import broadcast, expect_float, expect_one_dtype, may_equal
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, FLOAT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

T = TypeVar("T")


class RmsNorm(Op, name="pirlite.rms_norm"):
    """x / sqrt(mean(x * x) + epsilon) along the last axis, times `scale`, which broadcasts."""

    x: Value
    scale: Value | None = None
    epsilon: float = 1e-6

    def infer(self, x: TensorType, scale: TensorType | None) -> TensorType:
        expect_float(x)
        expect(x.rank, "an input with axes", x)
        expect_one_dtype(x, scale or x)
        return x.with_shape(broadcast(x.shape, (scale or x).shape))

    def reference(self, x: Array, scale: Array | None) -> Array:
        wide = widened(x)
        mean = (wide * wide).sum(-1, FLOAT64, keepdims=True) / x.shape[-1]
        result = wide / np.sqrt(mean.astype(wide.dtype) + self.epsilon)
        return np.asarray(result if scale is None else result * widened(scale), x.dtype)

    @in_float32
    def decomposition(self, b: Any, x: Value, scale: Value | None) -> Value:
        result: Value = x * b.rsqrt(b.mean(x * x, -1, keepdim=True) + self.epsilon)
        return result if scale is None else result * scale

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 37), "scale": weight(37)}
        yield {"x": fed(5), "epsilon": 0.1}


class Attention(Op, name="pirlite.attention"):
    """softmax(queries @ keys.mT * scale + mask) @ values.

    A bool mask is not added: it replaces the scores with `fill` where it is false. With
    `heads_last`, the queries, keys, values and result are [..., length, heads, features], as a
    linear layer gives them.
    """

    queries: Value
    keys: Value
    values: Value
    mask: Value | None = None
    scale: float = 1.0
    fill: float = -math.inf
    heads_last: bool = False

    def heads_first(self, axes: Sequence[T]) -> tuple[T, ...]:
        """Swaps the length and heads entries of a shape or of strides, if `heads_last` is set."""
        return (*axes[:-3], axes[-2], axes[-3], axes[-1]) if self.heads_last else tuple(axes)

    def infer(
        self, queries: TensorType, keys: TensorType, values: TensorType, mask: TensorType | None
    ) -> TensorType:
        expect_float(queries)
        expect_one_dtype(queries, keys, values, *[mask] if mask and mask.dtype != BOOL else [])
        least = 3 if self.heads_last else 2
        for operand in (queries, keys, values):
            expect(operand.rank >= least, f"operands of rank {least} or more", operand)
        queries, keys, values = (
            x.with_shape(self.heads_first(x.shape)) for x in (queries, keys, values)
        )
        expect(may_equal(queries.shape[-1], keys.shape[-1]), f"keys as wide as {queries}", keys)
        shapes = (*queries.shape[:-1], 1), (*keys.shape[:-2], 1, keys.shape[-2])
        *batch, rows, count = broadcast(*shapes, mask.shape if mask else ())
        expect(may_equal(count, values.shape[-2]), f"a value for each key of {keys}", values)
        outer = broadcast(tuple(batch), values.shape[:-2])
        return queries.with_shape(self.heads_first((*outer, rows, values.shape[-1])))

    def _swapped(self, x: Any) -> Any:
        return x.transpose(self.heads_first(range(x.ndim))) if self.heads_last else x

    def reference(self, queries: Array, keys: Array, values: Array, mask: Array | None) -> Array:
        queries, keys, values = map(self._swapped, (queries, keys, values))
        scores = widened(queries) @ widened(keys).mT * self.scale
        if mask is not None:
            is_a_choice = mask.dtype == BOOL
            scores = np.where(mask, scores, self.fill) if is_a_choice else scores + widened(mask)
        powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        shares = (powers / powers.sum(-1, FLOAT64, keepdims=True)).astype(scores.dtype)
        return np.asarray(self._swapped(shares @ widened(values)), queries.dtype)

    @in_float32
    def decomposition(
        self, b: Any, queries: Value, keys: Value, values: Value, mask: Value | None
    ) -> Value:
        queries, keys, values = map(self._swapped, (queries, keys, values))
        if isinstance(swap := keys.producer, Transpose) and swap.swaps_the_last_axes:
            scores = queries @ swap.x
        else:
            scores = b.matmul(queries, keys, transpose_y=True)
        scores = scores if self.scale == 1 else scores * self.scale
        if mask is not None:
            scores = b.where(mask, scores, self.fill) if mask.dtype == BOOL else scores + mask
        result: Value = self._swapped(b.softmax(scores) @ values)
        return result

    @staticmethod
    def samples() -> Samples:
        operands = {"queries": fed(2, 3, 5, 8), "keys": fed(2, 3, 7, 8), "values": fed(2, 3, 7, 4)}
        yield operands | {"scale": 0.25}
        yield operands | {"mask": fed(5, 7)}
        yield operands | {"mask": mask(5, 7), "fill": -100.0}
        yield dict.fromkeys(operands, fed(2, 5, 3, 8)) | {"heads_last": True}
