"""These ops apply a mathematical function to each element."""

from typing import ClassVar

from pirlite.dialects.formula import Element, Math, clamp
from pirlite.dialects.pd_op.elementwise import Binary, Elementwise
from pirlite.dialects.samples import Samples, fed
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, DType, kind_of, real_dtype
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class RealValued(Elementwise):
    """Base of functions that convert integers to float32 first."""

    KINDS: ClassVar[str] = "iuf"

    def result_dtype(self, operands: DType) -> DType:
        return operands if kind_of(operands) in "fc" else FLOAT32

    def on_integers(self, m: Math, x: Element) -> Element:
        return self.formula(m, m.cast(x, FLOAT32))


class Rounding(Elementwise):
    """Base of rounding functions, which leave integers unchanged."""

    KINDS: ClassVar[str] = "iuf"

    def on_integers(self, m: Math, x: Element) -> Element:
        return x


class Abs(Elementwise, name="pd_op.abs"):
    """The absolute value."""

    KINDS: ClassVar[str] = "iuf"

    def result_dtype(self, operands: DType) -> DType:
        return real_dtype(operands)

    def formula(self, m: Math, x: Element) -> Element:
        return m.abs(x)


class Sign(Elementwise, name="pd_op.sign"):
    """The sign of x: -1, 0 or 1."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element) -> Element:
        return m.sign(x)


class Square(Elementwise, name="pd_op.square"):
    """x * x."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element) -> Element:
        return x * x


class Reciprocal(RealValued, name="pd_op.reciprocal"):
    """1 / x."""

    def formula(self, m: Math, x: Element) -> Element:
        return 1.0 / x


class Sqrt(RealValued, name="pd_op.sqrt"):
    """The square root."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.sqrt(x)


class Rsqrt(RealValued, name="pd_op.rsqrt"):
    """1 / sqrt(x)."""

    def formula(self, m: Math, x: Element) -> Element:
        return 1.0 / m.sqrt(x)


class Exp(RealValued, name="pd_op.exp"):
    """e to the power x."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.exp(x)


class Expm1(RealValued, name="pd_op.expm1"):
    """exp(x) - 1, accurate near 0."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.expm1(x)


class Log(RealValued, name="pd_op.log"):
    """The natural logarithm."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.log(x)


class Log1p(RealValued, name="pd_op.log1p"):
    """log(1 + x), accurate near 0."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.log1p(x)


class Log2(RealValued, name="pd_op.log2"):
    """The logarithm to base 2."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.log2(x)


class Log10(RealValued, name="pd_op.log10"):
    """The logarithm to base 10."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.log10(x)


class Erf(RealValued, name="pd_op.erf"):
    """The error function."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.erf(x)


class Sin(RealValued, name="pd_op.sin"):
    """The sine."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.sin(x)


class Cos(RealValued, name="pd_op.cos"):
    """The cosine."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.cos(x)


class Tan(RealValued, name="pd_op.tan"):
    """The tangent."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.tan(x)


class Asin(RealValued, name="pd_op.asin"):
    """The inverse of `sin`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arcsin(x)


class Acos(RealValued, name="pd_op.acos"):
    """The inverse of `cos`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arccos(x)


class Atan(RealValued, name="pd_op.atan"):
    """The inverse of `tan`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arctan(x)


class Sinh(RealValued, name="pd_op.sinh"):
    """The hyperbolic sine."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.sinh(x)


class Cosh(RealValued, name="pd_op.cosh"):
    """The hyperbolic cosine."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.cosh(x)


class Tanh(RealValued, name="pd_op.tanh"):
    """The hyperbolic tangent."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.tanh(x)


class Asinh(RealValued, name="pd_op.asinh"):
    """The inverse of `sinh`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arcsinh(x)


class Acosh(RealValued, name="pd_op.acosh"):
    """The inverse of `cosh`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arccosh(x)


class Atanh(RealValued, name="pd_op.atanh"):
    """The inverse of `tanh`."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.arctanh(x)


class Floor(Rounding, name="pd_op.floor"):
    """Rounds toward minus infinity."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.floor(x)


class Ceil(Rounding, name="pd_op.ceil"):
    """Rounds toward infinity."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.ceil(x)


class Trunc(Rounding, name="pd_op.trunc"):
    """Rounds toward 0."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.trunc(x)


class Round(Rounding, name="pd_op.round"):
    """Rounds to `decimals` places. Ties go to the even neighbour."""

    decimals: int = 0

    def infer(self, x: TensorType) -> TensorType:
        expect(abs(self.decimals) <= 38, "decimals from -38 to 38", self.decimals)
        return super().infer(x)

    def formula(self, m: Math, x: Element) -> Element:
        unit = 10.0 ** abs(self.decimals)
        return m.rint(x / unit) * unit if self.decimals < 0 else m.rint(x * unit) / unit

    @staticmethod
    def samples() -> Samples:
        for decimals in (0, 2, -1):
            yield {"x": fed(3, 37), "decimals": decimals}


class Logit(Elementwise, name="pd_op.logit"):
    """The inverse of `sigmoid`.

    With an `eps`, x is first clipped to the range from eps to 1 - eps.
    """

    eps: float = 0.0

    def formula(self, m: Math, x: Element) -> Element:
        x = clamp(m, x, self.eps, 1 - self.eps) if self.eps else x
        return m.log(x / (1.0 - x))


class Atan2(Binary, name="pd_op.atan2"):
    """The arctangent of x / y, in the quadrant that their signs give. Integers give float64."""

    KINDS: ClassVar[str] = "iuf"

    def result_dtype(self, operands: DType) -> DType:
        return operands if kind_of(operands) == "f" else FLOAT64

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.arctan2(x, y)

    def on_integers(self, m: Math, x: Element, y: Element) -> Element:
        return self.formula(m, m.cast(x, FLOAT64), m.cast(y, FLOAT64))


class CopySign(Binary, name="pd_op.copysign"):
    """The magnitude of x with the sign of y. -0.0 counts as negative, and NaN as positive."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((y < 0) | (1.0 / y < 0), -m.abs(x), m.abs(x))

    def on_integers(self, m: Math, x: Element, y: Element) -> Element:
        return m.where(y < 0, -m.abs(x), m.abs(x))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": fed(9)}


class Heaviside(Binary, name="pd_op.heaviside"):
    """1 where x is positive, y where x is 0, and 0 elsewhere."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where(x == 0, y, m.cast(x > 0, x.dtype))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": fed(9)}
