"""These ops make complex numbers, and take them apart."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.formula import Element, Math
from pirlite.dialects.pd_op.elementwise import Elementwise
from pirlite.dialects.samples import Samples, fed
from pirlite.ir.op import Op
from pirlite.ir.types import broadcast, expect_one_dtype, may_equal
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, DType, real_dtype
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


def complex_dtype_for(parts: DType) -> DType:
    expect(parts in (FLOAT32, FLOAT64), "float32 or float64", parts)
    return np.promote_types(parts, "complex64")


def expect_complex(x: TensorType) -> None:
    expect(x.dtype.kind == "c", "complex numbers", x)


def _joined(real: Array, imag: Array) -> Array:
    """Returns real + imag * 1j without arithmetic, which would turn an infinity into NaN."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), complex_dtype_for(real.dtype))
    result.real, result.imag = real, imag
    return result


class Complex(Op, name="pd_op.complex"):
    """The complex numbers with the parts `real` and `imag`, which broadcast."""

    real: Value
    imag: Value

    def infer(self, real: TensorType, imag: TensorType) -> TensorType:
        expect_one_dtype(real, imag)
        return TensorType(broadcast(real.shape, imag.shape), complex_dtype_for(real.dtype))

    def reference(self, real: Array, imag: Array) -> Array:
        return _joined(real, imag)

    @staticmethod
    def samples() -> Samples:
        yield {"real": fed(2, 3), "imag": fed(3)}


class AsComplex(Op, name="pd_op.as_complex"):
    """Complex numbers, from a last axis that holds the real and the imaginary part."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        expect(x.rank and may_equal(x.shape[-1], 2), "a last axis of size 2", x)
        return TensorType(x.shape[:-1], complex_dtype_for(x.dtype))

    def reference(self, x: Array) -> Array:
        return _joined(x[..., 0], x[..., 1])

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 2)}


class Real(Op, name="pd_op.real"):
    """The real part."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        expect_complex(x)
        return x.with_dtype(real_dtype(x.dtype))

    def reference(self, x: Array) -> Array:
        return x.real.copy()

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3, dtype="complex64")}


class Imag(Real, name="pd_op.imag"):
    """The imaginary part."""

    def reference(self, x: Array) -> Array:
        return x.imag.copy()


class AsReal(Real, name="pd_op.as_real"):
    """The real and the imaginary part, along a new last axis."""

    def infer(self, x: TensorType) -> TensorType:
        return super().infer(x).with_shape([*x.shape, 2])

    def reference(self, x: Array) -> Array:
        return np.stack([x.real, x.imag], -1)


class Conj(Elementwise, name="pd_op.conj"):
    """The complex conjugate. A real number is unchanged."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element) -> Element:
        return m.conj(x) if x.dtype.kind == "c" else x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3)}


class Angle(Elementwise, name="pd_op.angle"):
    """The angle to the positive real axis, from -pi to pi."""

    def result_dtype(self, operands: DType) -> DType:
        return real_dtype(operands)

    def formula(self, m: Math, x: Element) -> Element:
        if x.dtype.kind == "c":
            return m.angle(x)
        return m.where(x < 0, np.pi, m.where(x == x, 0.0, x))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3)}
