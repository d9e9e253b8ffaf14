"""These ops compare, do logic and bit operations, and select by a mask."""

from typing import ClassVar

from pirlite.dialects.formula import Element, Math
from pirlite.dialects.pd_op.elementwise import Binary, Broadcasting, Elementwise
from pirlite.dialects.samples import Samples, fed, mask, weight
from pirlite.ir.fields import Argument, Mask
from pirlite.ir.types import broadcast
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, DType
from pirlite.runtime.tensor_type import TensorType


class Predicate(Broadcasting):
    """Base of ops that take any dtype, and give bool."""

    KINDS: ClassVar[str] = "biuf"

    def result_dtype(self, operands: DType) -> DType:
        return BOOL


class Equal(Binary, Predicate, name="pd_op.equal"):
    """x == y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x == y


class NotEqual(Binary, Predicate, name="pd_op.not_equal"):
    """x != y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x != y


class LessThan(Binary, Predicate, name="pd_op.less_than"):
    """x < y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x < y


class LessEqual(Binary, Predicate, name="pd_op.less_equal"):
    """x <= y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x <= y


class GreaterThan(Binary, Predicate, name="pd_op.greater_than"):
    """x > y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x > y


class GreaterEqual(Binary, Predicate, name="pd_op.greater_equal"):
    """x >= y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x >= y


class LogicalAnd(Binary, Predicate, name="pd_op.logical_and"):
    """Whether both x and y are non-zero."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return (x != 0) & (y != 0)


class LogicalOr(Binary, Predicate, name="pd_op.logical_or"):
    """Whether x or y is non-zero."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return (x != 0) | (y != 0)


class LogicalXor(Binary, Predicate, name="pd_op.logical_xor"):
    """Whether exactly one of x and y is non-zero."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return (x != 0) ^ (y != 0)


class LogicalNot(Elementwise, Predicate, name="pd_op.logical_not"):
    """Whether x is 0."""

    def formula(self, m: Math, x: Element) -> Element:
        return x == 0


class IsNan(Elementwise, Predicate, name="pd_op.isnan"):
    """Whether x is NaN."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.isnan(x)


class IsInf(Elementwise, Predicate, name="pd_op.isinf"):
    """Whether x is an infinity."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.isinf(x)


class IsFinite(Elementwise, Predicate, name="pd_op.isfinite"):
    """Whether x is neither NaN nor an infinity."""

    def formula(self, m: Math, x: Element) -> Element:
        return m.isfinite(x)


def is_close(m: Math, x: Element, y: Element, rtol: float, atol: float, equal_nan: bool) -> Element:
    is_near = (x == y) | (m.abs(x - y) <= m.abs(y) * rtol + atol)
    return is_near | ((x != x) & (y != y)) if equal_nan else is_near


class IsClose(Binary, Predicate, name="pd_op.isclose"):
    """Whether x is within atol + rtol * abs(y) of y."""

    KINDS: ClassVar[str] = "f"

    rtol: Argument[float] = 1e-5
    atol: Argument[float] = 1e-8
    equal_nan: bool = False

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return is_close(m, x, y, self.rtol, self.atol, self.equal_nan)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": fed(3, 9), "rtol": 0.5, "atol": 1.0}


class Bitwise(Binary):
    KINDS: ClassVar[str] = "biu"

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9, dtype="int32"), "y": fed(9, dtype="int32")}


class BitwiseAnd(Bitwise, name="pd_op.bitwise_and"):
    """The bitwise AND of x and y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x & y


class BitwiseOr(Bitwise, name="pd_op.bitwise_or"):
    """The bitwise OR of x and y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x | y


class BitwiseXor(Bitwise, name="pd_op.bitwise_xor"):
    """The bitwise XOR of x and y."""

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x ^ y


class BitwiseLeftShift(Bitwise, name="pd_op.bitwise_left_shift"):
    """Shifts x left by y bits. A negative count shifts every bit out."""

    KINDS: ClassVar[str] = "iu"

    is_arithmetic: bool = True

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.left_shift(x, y)


class BitwiseRightShift(BitwiseLeftShift, name="pd_op.bitwise_right_shift"):
    """Shifts x right by y bits. With `is_arithmetic`, the sign bit is copied in.

    A negative count shifts every bit out.
    """

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        if self.is_arithmetic:
            return m.right_shift(x, y)
        unsigned = f"u{x.dtype.itemsize}"
        return m.right_shift(x.view(unsigned), y.view(unsigned)).view(x.dtype)


class BitwiseNot(Elementwise, name="pd_op.bitwise_not"):
    """Flips each bit."""

    KINDS: ClassVar[str] = "biu"

    def formula(self, m: Math, x: Element) -> Element:
        return ~x

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9, dtype="int32")}


class Where(Broadcasting, name="pd_op.where"):
    """x where the condition holds, and y elsewhere."""

    KINDS: ClassVar[str] = "biuf"

    condition: Mask
    x: Value
    y: Value

    def infer(self, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
        return super().infer(x, y).with_shape(broadcast(condition.shape, x.shape, y.shape))

    def formula(self, m: Math, condition: Element, x: Element, y: Element) -> Element:
        return m.where(condition, x, y)

    @staticmethod
    def samples() -> Samples:
        yield {"condition": mask(3, 9), "x": fed(3, 9), "y": weight(3, 9)}
        yield {"condition": mask(2, 1, 1), "x": fed(3, 1), "y": weight(9)}


class MaskedFill(Broadcasting, name="pd_op.masked_fill"):
    """`value` where the mask holds, and x elsewhere."""

    KINDS: ClassVar[str] = "biuf"

    x: Value
    mask: Mask
    value: Value

    def infer(self, x: TensorType, mask: TensorType, value: TensorType) -> TensorType:
        return super().infer(x, value).with_shape(broadcast(x.shape, mask.shape, value.shape))

    def formula(self, m: Math, x: Element, mask: Element, value: Element) -> Element:
        return m.where(mask, value, x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "mask": mask(9), "value": 2}
