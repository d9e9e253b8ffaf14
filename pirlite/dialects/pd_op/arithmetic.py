"""These ops do elementwise arithmetic. Integers wrap on overflow, and never pass through floats."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.decomposing import in_float32, with_equal_sizes
from pirlite.dialects.formula import Element, Math, clamp
from pirlite.dialects.pd_op.elementwise import Binary, Broadcasting, Elementwise
from pirlite.dialects.pd_op.joining import first_of
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.attributes import Coefficient, DTypeName, Float32, Number
from pirlite.ir.fields import Argument, Vector
from pirlite.ir.op import Op
from pirlite.ir.types import Type, VectorType, expect_number, same_shape, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, converted, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class Add(Binary, name="pd_op.add"):
    """x + y."""

    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x + y


class Subtract(Binary, name="pd_op.subtract"):
    """x - y."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x - y


class Multiply(Binary, name="pd_op.multiply"):
    """x * y."""

    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x * y


class Divide(Binary, name="pd_op.divide"):
    """x / y. Integers divide as in `floor_divide`."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return x / y

    def on_integers(self, m: Math, x: Element, y: Element) -> Element:
        return m.floor_divide(x, y)


class FloorDivide(Binary, name="pd_op.floor_divide"):
    """x / y, rounded toward minus infinity. An integer divided by 0 is 0."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.floor_divide(x, y)


class TruncDivide(Binary, name="pd_op.trunc_divide"):
    """x / y, rounded toward 0. An integer divided by 0 is 0."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.trunc(x / y)

    def on_integers(self, m: Math, x: Element, y: Element) -> Element:
        floor = m.floor_divide(x, y)
        return m.where((floor < 0) & (m.remainder(x, y) != 0), floor + 1, floor)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": fed(9)}


class Remainder(Binary, name="pd_op.remainder"):
    """The remainder of `floor_divide`, which has the sign of y."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.remainder(x, y)


class ElementwisePow(Binary, name="pd_op.elementwise_pow"):
    """x to the power y."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.power(x, y)

    def on_integers(self, m: Math, x: Element, y: Element) -> Element:
        return _whole_power(x, y)


class Pow(Elementwise, name="pd_op.pow"):
    """x to a constant power."""

    KINDS: ClassVar[str] = "iuf"

    y: Coefficient = 1.0

    def formula(self, m: Math, x: Element) -> Element:
        return x * x if self.y == 2 else m.power(x, self.y)

    def on_integers(self, m: Math, x: Element) -> Element:
        return _whole_power(x.astype(INT64), converted(self.y, INT64)).astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": 2}
        yield {"x": fed(3, 9), "y": -3}


def _whole_power(x: Array, y: Array) -> Array:
    """Returns x ** y for integers. A negative power truncates to 0, unless x is 1 or -1."""
    powers = np.power(x, np.where(y < 0, y & 1, y))
    return np.where((y < 0) & (np.abs(x) != 1), 0, powers)


class Maximum(Binary, name="pd_op.maximum"):
    """The larger of x and y. NaN if either is."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x > y) | (x != x), x, y)


class Minimum(Binary, name="pd_op.minimum"):
    """The smaller of x and y. NaN if either is."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x < y) | (x != x), x, y)


class Fmax(Binary, name="pd_op.fmax"):
    """The larger of x and y. NaN only if both are."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x > y) | (y != y), x, y)


class Fmin(Binary, name="pd_op.fmin"):
    """The smaller of x and y. NaN only if both are."""

    KINDS: ClassVar[str] = "iuf"

    def formula(self, m: Math, x: Element, y: Element) -> Element:
        return m.where((x < y) | (y != y), x, y)


class Lerp(Broadcasting, name="pd_op.lerp"):
    """Linear interpolation: x + weight * (y - x)."""

    x: Value
    y: Value
    weight: Value

    def formula(self, m: Math, x: Element, y: Element, weight: Element) -> Element:
        return x + weight * (y - x)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "y": fed(9), "weight": weight(3, 1)}


class Scale(Elementwise, name="pd_op.scale"):
    """x * scale + bias or, without `bias_after_scale`, (x + bias) * scale.

    For an integer x, `scale` and `bias` are truncated first.
    """

    KINDS: ClassVar[str] = "iuf"

    scale: Argument[Coefficient] = 1.0
    bias: Coefficient = 0.0
    bias_after_scale: bool = True

    def formula(self, m: Math, x: Element) -> Element:
        return self._applied(x, self.scale, self.bias)

    def on_integers(self, m: Math, x: Element) -> Element:
        scale, bias = (converted(n, INT64).astype(x.dtype) for n in (self.scale, self.bias))
        return self._applied(x, scale, bias)

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        dtype = tensors_in(operands[0])[0].dtype
        if dtype not in (FLOAT32, FLOAT64) or not self.bias_after_scale:
            return self.reference
        scale, bias = converted(self.scale, dtype), converted(self.bias, dtype)
        return lambda x: x * scale + bias

    def _applied(self, x: Element, scale: Element, bias: Element) -> Element:
        return x * scale + bias if self.bias_after_scale else (x + bias) * scale

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "scale": 0.3, "bias": 2.0}
        yield {"x": fed(3, 9), "scale": -2, "bias": 0.1, "bias_after_scale": False}


class Increment(Elementwise, name="pd_op.increment"):
    """x + value."""

    KINDS: ClassVar[str] = "iuf"

    value: Float32 = 1.0

    def formula(self, m: Math, x: Element) -> Element:
        return x + self.value

    def on_integers(self, m: Math, x: Element) -> Element:
        return x + converted(self.value, INT64).astype(x.dtype)

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(1, unknown=()), "value": 3}


class Clip(Elementwise, name="pd_op.clip"):
    """Limits x to the range from `min` to `max`."""

    KINDS: ClassVar[str] = "iuf"

    min: Argument[Number] = -math.inf
    max: Argument[Number] = math.inf

    def infer(self, x: TensorType) -> TensorType:
        if None not in (self.min, self.max):
            expect(self.min <= self.max, "min to be at most max", f"{self.min} and {self.max}")
        return super().infer(x)

    def formula(self, m: Math, x: Element) -> Element:
        return clamp(m, x, float(self.min), float(self.max))

    def on_integers(self, m: Math, x: Element) -> Element:
        return clamp(m, x, *(nearest_integer(bound, x.dtype) for bound in (self.min, self.max)))

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 9), "min": -1, "max": 2.5}
        yield {"x": fed(3, 9), "max": 0.0}


def nearest_integer(number: float, dtype: DType) -> Array:
    """Converts a number to an integer dtype, saturating at the limits of the dtype."""
    limits = np.iinfo(dtype)
    return converted(min(max(number, limits.min), limits.max), dtype)


class Assign(Elementwise, name="pd_op.assign"):
    """x, unchanged."""

    KINDS: ClassVar[str] = "biuf"

    def formula(self, m: Math, x: Element) -> Element:
        return x

    def is_view(self, x: TensorType) -> bool:
        return True


class Cast(Elementwise, name="pd_op.cast"):
    """Converts x to `dtype`. A cast from complex to real numbers keeps the real part."""

    KINDS: ClassVar[str] = "biuf"

    dtype: DTypeName

    def result_dtype(self, operands: DType) -> DType:
        return np.dtype(self.dtype)

    def formula(self, m: Math, x: Element) -> Element:
        dtype = np.dtype(self.dtype)
        return m.cast(x.real if x.dtype.kind == "c" and dtype.kind not in "bc" else x, dtype)

    def is_view(self, x: TensorType) -> bool:
        return x.dtype == self.dtype

    @staticmethod
    def samples() -> Samples:
        for dtype in ("bool", "int32", "float16", "bfloat16", "float64"):
            yield {"x": fed(3, 9), "dtype": dtype}


class AddN(Op, name="pd_op.add_n"):
    """The sum of tensors of one shape."""

    inputs_: Vector

    def infer(self, inputs: VectorType) -> TensorType:
        expect_number(first := first_of(inputs))
        return first.with_shape(same_shape("tensors", *(x.shape for x in inputs.elements)))

    def reference(self, inputs: tuple[Array, ...]) -> Array:
        first, *rest = map(widened, inputs)
        return np.asarray(sum(rest, first), inputs[0].dtype)

    @in_float32
    def decomposition(self, b: Any, inputs: tuple[Value, ...]) -> Value:
        total, *rest = inputs
        for term in rest:
            total = b.add(*with_equal_sizes(b, total, term, range(len(term.shape))))
        return total

    @staticmethod
    def samples() -> Samples:
        yield {"inputs": [fed(2, 3), weight(2, 3), fed(2, 3)]}
