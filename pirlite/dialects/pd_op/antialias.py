"""This op resizes with an antialiasing filter, which widens as the image shrinks."""

import math
from typing import ClassVar, Literal

import numpy as np

from pirlite.dialects.formula import NUMPY_MATH
from pirlite.dialects.pd_op.resize import Resizing, cubic
from pirlite.dialects.samples import Samples, image
from pirlite.runtime.dtypes import INT64, Array, DType, widened
from pirlite.runtime.tensor_type import TensorType


class InterpAntialias(Resizing, name="pd_op.interp_antialias"):
    """A bilinear or bicubic resize to which every input pixel contributes, as in Pillow."""

    TAKES_INTEGERS: ClassVar[bool] = False

    interp_method: Literal["bilinear", "bicubic"] = "bilinear"

    def _taps(self, size: int, count: int, factor: float | None, dtype: DType) -> list[Array]:
        """Returns the input positions and the weights for each output position along an axis."""
        if self.align_corners:
            step = dtype.type(size - 1) / (count - 1) if count > 1 else dtype.type(0)
        else:
            step = dtype.type(1 / factor) if factor else dtype.type(size) / count
        width = max(step, 1)
        reach = width * (1 if self.interp_method == "bilinear" else 2)
        centres = (np.arange(count, dtype=dtype)[:, None] + 0.5) * step
        firsts = np.maximum(centres - reach + 0.5, 0).astype(INT64)
        places = firsts + np.arange(min(2 * math.ceil(reach) + 1, size))
        distances = np.abs(places.astype(dtype) - centres + 0.5) / width
        is_bilinear = self.interp_method == "bilinear"
        weights = 1 - distances if is_bilinear else cubic(NUMPY_MATH, distances, -0.5)
        weights = np.where((places < size) & (distances < reach / width), weights, 0)
        totals = weights.sum(1, keepdims=True)
        return [np.minimum(places, size - 1), weights / np.where(totals == 0, 1, totals)]

    def reference_nhwc(self, x: Array) -> Array:
        result, sizes = widened(x), x.shape[1:-1]
        counts = TensorType(self.resized(sizes), x.dtype).sizes
        factors = self.factors(2) or [None, None]
        for axis in (1, 0) if counts != sizes else ():
            places, weights = self._taps(sizes[axis], counts[axis], factors[axis], result.dtype)
            spread = weights.T.reshape(*weights.T.shape, *[1] * (2 - axis))
            first, *rest = (  # a NaN pixel with a weight of 0 must not reach the sum
                np.where(weight == 0, 0, result.take(at, axis + 1) * weight)
                for at, weight in zip(places.T, spread, strict=True)
            )
            result = sum(rest, first)
        return result

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(2), "out_h": 4, "out_w": 17}
