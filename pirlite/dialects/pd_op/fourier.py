"""These ops compute discrete Fourier transforms over some axes.

`normalization` names the direction that divides by the length; with "ortho", both directions divide
by its square root. The spectrum of real numbers is symmetric, so half of the last transformed axis
is enough to hold it.
"""

from typing import Literal, TypeAlias

import numpy as np

from pirlite.dialects.pd_op.complex_numbers import complex_dtype_for, expect_complex
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import Int64, Int64s
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import normal_axes
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, real_dtype
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType

Normalization: TypeAlias = Literal["backward", "forward", "ortho"]

# A transform is computed from the opposite direction's by conjugating, with this normalisation.
_OPPOSITE: dict[Normalization, Normalization] = {
    "backward": "forward",
    "forward": "backward",
    "ortho": "ortho",
}


class Fft(Op):
    x: Value
    axes: Int64s = (-1,)
    normalization: Normalization = "backward"

    def last_axis(self, x: TensorType) -> int:
        """Checks the transformed axes, and returns the last of them."""
        expect(axes := normal_axes(self.axes, x.rank), "at least one axis", "none")
        sizes = (x.shape[axis] for axis in axes)
        expect(all(n is None or ensured(n > 0) for n in sizes), "elements to transform", x)
        return axes[-1]

    def both_halves(self, x: Array, forward: bool) -> Array:
        """Returns the full, two-sided transform."""
        transform = np.fft.fftn if forward else np.fft.ifftn
        return transform(x, axes=self.axes, norm=self.normalization)


class FftC2C(Fft, name="pd_op.fft_c2c"):
    """The Fourier transform of complex numbers, or its inverse."""

    forward: bool = True

    def infer(self, x: TensorType) -> TensorType:
        expect_complex(x)
        self.last_axis(x)
        return x

    def reference(self, x: Array) -> Array:
        return self.both_halves(x, self.forward)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4, dtype="complex64"), "axes": [0, 1], "forward": False}


class FftR2C(Fft, name="pd_op.fft_r2c"):
    """The Fourier transform of real numbers, or its inverse. `onesided` keeps half the spectrum."""

    forward: bool = True
    onesided: bool = True

    def infer(self, x: TensorType) -> TensorType:
        size = x.shape[axis := self.last_axis(x)]
        size = size // 2 + 1 if self.onesided and size is not None else size
        return x.with_size(axis, size).with_dtype(complex_dtype_for(x.dtype))

    def reference(self, x: Array) -> Array:
        if not self.onesided:
            return self.both_halves(x, self.forward)
        if self.forward:
            return np.fft.rfftn(x, axes=self.axes, norm=self.normalization)
        return np.fft.rfftn(x, axes=self.axes, norm=_OPPOSITE[self.normalization]).conj()

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 6), "axes": [1], "normalization": "ortho"}


class FftC2R(Fft, name="pd_op.fft_c2r"):
    """The real signal for a one-sided spectrum.

    `last_dim_size` is the result's size on the last transformed axis; 0 means 2 * (n - 1) for a
    spectrum of size n.
    """

    forward: bool = False
    last_dim_size: Int64 = 0

    def infer(self, x: TensorType) -> TensorType:
        expect_complex(x)
        half = x.shape[axis := self.last_axis(x)]
        size = self.last_dim_size or (None if half is None else 2 * (half - 1))
        expect(size is None or ensured(size > 0), "a result of size 1 or more", size)
        return x.with_size(axis, size).with_dtype(real_dtype(x.dtype))

    def reference(self, x: Array) -> Array:
        shape = self.infer(TensorType.of(x)).sizes
        sizes = [shape[axis] for axis in self.axes]
        if self.forward:
            return np.fft.irfftn(x.conj(), sizes, self.axes, _OPPOSITE[self.normalization])
        return np.fft.irfftn(x, sizes, self.axes, self.normalization)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 4, dtype="complex64"), "axes": [1], "last_dim_size": 7}
