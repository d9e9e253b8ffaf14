"""These ops resize images. Positions are computed in float32, as in Paddle."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from pirlite.dialects.formula import NUMPY_MATH, Element, Math
from pirlite.dialects.pd_op.image import ImageOp, expect_pixels
from pirlite.dialects.samples import Samples, fed, image
from pirlite.ir.fields import Argument, IntList
from pirlite.ir.sizes import ensured, scaled
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64, Array, converted, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import Shape, TensorType


class Resizing(ImageOp):
    """Base of resize ops, with the attributes that can give the output size."""

    TAKES_INTEGERS: ClassVar[bool] = True

    out_size: IntList = ()
    size_tensor: IntList = ()
    scale_tensor: Argument[Sequence[float]] = ()
    data_format: Literal["NCHW", "NHWC", "NCDHW", "NDHWC"] = "NCHW"
    out_d: int = -1
    out_h: int = -1
    out_w: int = -1
    scale: Sequence[float] = ()
    interp_method: str = ""
    align_corners: bool = False
    align_mode: int = 1

    def factors(self, count: int) -> Sequence[float | None] | None:
        """Returns the scale of each of `count` axes, or None if no scale sets the output size."""
        factors = self.scale_tensor or self.scale
        if self.size_tensor or self.out_size or not factors:
            return None
        is_valid = len(factors) in (1, count) and all(x is None or 0 < x < 2**31 for x in factors)
        expect(is_valid, f"one or {count} positive scales", list(factors))
        return list(factors) * (count // len(factors))

    def resized(self, sizes: Shape) -> Shape:
        """Returns the spatial sizes of the output, given those of the input."""
        expect_pixels(*sizes)
        if factors := self.factors(len(sizes)):
            pairs = zip(sizes, factors, strict=True)
            counts = tuple(None if n is None or x is None else scaled(n, x) for n, x in pairs)
            has_output = all(ensured(count != 0) for count in counts)
            expect(has_output, "a scale that leaves some output", f"{factors} for {sizes}")
            return counts
        stated = (self.out_d, self.out_h, self.out_w)[-len(sizes) :]
        given = self.size_tensor or self.out_size or stated
        is_valid = len(given) == len(sizes) and all(n is None or ensured(n > 0) for n in given)
        expect(is_valid, f"a scale or {len(sizes)} sizes", list(given))
        return tuple(given)

    def infer_nhwc(self, x: TensorType) -> Shape:
        return x.shape[0], *self.resized(x.shape[1:-1]), x.shape[-1]


class Resize(Resizing):
    """Base of resizes in which each output reads a fixed number of inputs.

    The backends have kernels for these ops.
    """

    def steps(self, sizes: Sequence[int]) -> list[tuple[Array, Any]]:
        """Returns, for each axis, the output positions and their spacing in the input."""
        counts = TensorType(self.resized(tuple(sizes)), FLOAT32).sizes
        factors = self.factors(len(sizes)) or [None] * len(sizes)
        is_copy = counts == tuple(sizes)  # Paddle then copies the image, whatever the scale
        return [
            (np.arange(n, dtype=FLOAT32), np.float32(is_copy or self.step(NUMPY_MATH, size, n, x)))
            for size, n, x in zip(sizes, counts, factors, strict=True)
        ]

    def step(self, m: Math, size: Element, count: Element, factor: float | None) -> Element:
        """Returns the spacing of the outputs in the input, in a resize of `size` to `count`."""
        if factor and not self.align_corners:
            return m.where(count == 1, np.float32(0), np.float32(1 / factor))
        ends = int(self.align_corners)
        gaps = m.cast(m.where(count == 1, 1, count - ends), FLOAT32)
        return m.where(count == 1, np.float32(0), m.cast(size - ends, FLOAT32) / gaps)


class NearestInterp(Resize, name="pd_op.nearest_interp"):
    """Nearest-neighbour resize.

    The first of these that is given sets the output size: `size_tensor`, `out_size`,
    `scale_tensor`, `scale`, or `out_d`, `out_h` and `out_w`.
    """

    RANKS: ClassVar[tuple[int, ...]] = (4, 5)

    interp_method: Literal["nearest"] = "nearest"

    def takes_epilogue(self) -> bool:
        return self.is_channels_last and len(self.x.shape) == 4 and not self.late_arguments

    def source(self, m: Math, positions: Element, step: Element) -> Element:
        """Returns the input position that each output position copies. It may lie past the end."""
        return m.cast(
            m.cast(positions * step, FLOAT64) + (0.5 if self.align_corners else 0.0), INT64
        )

    def sources(self, *sizes: int) -> list[Array]:
        """Returns, for each axis, the input position that each output position copies."""
        pairs = zip(sizes, self.steps(sizes), strict=True)
        return [np.minimum(self.source(NUMPY_MATH, *pair), size - 1) for size, pair in pairs]

    def reference_nhwc(self, x: Array) -> Array:
        for axis, sources in enumerate(self.sources(*x.shape[1:-1]), 1):
            x = x.take(sources, axis)
        return x

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(11), "scale": [2.0, 1.5]}
        yield {"x": image(3), "out_h": 4, "out_w": 17}
        yield {"x": image(8), "out_size": [13, 1], "align_corners": True}


class Blending(Resize):
    """Base of resizes that take weighted sums of neighbouring inputs, one axis at a time."""

    def neighbours(self, m: Math, positions: Element, step: Element) -> list[tuple[Any, Any]]:
        """Returns (input positions, weights) for each neighbour. A position may be out of range."""
        if self.align_mode == 0 and not self.align_corners:
            centres = (positions + 0.5) * step - 0.5
            centres = m.where(centres < 0, 0, centres)
        else:
            centres = positions * step
        below = m.floor(centres)
        return [(below, 1 - (centres - below)), (below + 1, centres - below)]

    def reference_nhwc(self, x: Array) -> Array:
        if self.resized(x.shape[1:-1]) == x.shape[1:-1]:
            return x
        result = widened(x)
        for axis, (positions, step) in enumerate(self.steps(x.shape[1:-1]), 1):
            spread = (-1,) + (1,) * (x.ndim - axis - 1)
            first, *rest = (
                result.take(at.astype(INT64), axis, mode="clip") * weights.reshape(spread)
                for at, weights in self.neighbours(np, positions, step)
            )
            result = sum(rest, first)
        return converted(result, x.dtype)


class BilinearInterp(Blending, name="pd_op.bilinear_interp"):
    """Bilinear resize. Without `align_corners`, an `align_mode` of 0 aligns pixel centres."""

    interp_method: Literal["bilinear"] = "bilinear"

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "scale": [2.0, 1.5], "align_mode": 0}
        yield {"x": image(3), "out_h": 4, "out_w": 17}
        yield {"x": image(3), "out_size": [13, 1], "align_corners": True}


class LinearInterp(Blending, name="pd_op.linear_interp"):
    """As `bilinear_interp`, with one spatial axis."""

    RANKS: ClassVar[tuple[int, ...]] = (3,)

    interp_method: Literal["linear"] = "linear"

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, 5), "out_w": 8}


class TrilinearInterp(Blending, name="pd_op.trilinear_interp"):
    """As `bilinear_interp`, on volumes."""

    RANKS: ClassVar[tuple[int, ...]] = (5,)

    interp_method: Literal["trilinear"] = "trilinear"

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 2, 3, 4, 5), "out_size": [4, 3, 7], "align_mode": 0}


class BicubicInterp(Blending, name="pd_op.bicubic_interp"):
    """Bicubic resize, with Keys' kernel at a = -0.75."""

    interp_method: Literal["bicubic"] = "bicubic"

    def neighbours(self, m: Math, positions: Element, step: Element) -> list[tuple[Any, Any]]:
        centres = positions * step if self.align_corners else (positions + 0.5) * step - 0.5
        around = [m.floor(centres) + offset for offset in (-1, 0, 1, 2)]
        return [(at, cubic(m, m.abs(centres - at))) for at in around]

    @staticmethod
    def samples() -> Samples:
        yield {"x": image(3), "scale": [2.0, 1.5]}
        yield {"x": image(3), "out_h": 4, "out_w": 17, "align_corners": True}


def cubic(m: Math, distance: Element, a: float = -0.75) -> Element:
    """Returns the weight of Keys' cubic convolution kernel at `distance`."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return m.where(distance <= 1, near, far)
