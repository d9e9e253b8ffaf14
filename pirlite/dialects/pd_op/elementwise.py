"""This module has the base classes of ops that apply a scalar formula to each element.

A formula is written once, against `Math`. NumPy runs the formula as the reference kernel, and the
code generator traces it, so an op of this family fuses with no further work.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.formula import NUMPY_MATH, Element, Fusible, Math
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.types import Type, broadcast, expect_one_dtype, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, DType, kind_of, widened
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

_KIND_NAMES = {"f": "floating-point tensors", "iuf": "numbers", "biu": "integers or bools"}


class Broadcasting(Fusible):
    """Base of ops that compute `formula` for each element of their broadcast operands."""

    KINDS: ClassVar[str] = "f"
    """The accepted dtypes, as NumPy's kind letters.

    An op listed in `COMPLEX_OPS` also takes "c".
    """

    def formula(self, m: Any, *elements: Any, **_: Any) -> Element:
        """Computes the result for one element of each operand. A subclass must define this.

        Args:
            m: A namespace with NumPy's elementwise functions, and `erf`.
            *elements: One argument for each operand: an array on NumPy, or a symbolic term while
                code is generated. Choose between values with `m.where`, not with `if`.

        Returns:
            The result's element.
        """
        raise PirliteError("the op has no formula: define `formula`")

    def result_dtype(self, operands: DType) -> DType:
        """Returns the dtype of the result, given the dtype that the operands share."""
        return operands

    def infer(self, *operands: Any, **_: Any) -> TensorType:
        """Returns the result's type, whose shape is the broadcast of the operands' shapes.

        Args:
            *operands: The `TensorType` of each operand.

        Raises:
            PirliteError: If the operands differ in dtype, have a dtype that the op does not take,
                or do not broadcast.
        """
        is_plain = all(isinstance(operand, TensorType) for operand in operands)
        expect(is_plain, "one tensor for each operand of an elementwise op", "none, or a list")
        expect_one_dtype(*operands)
        dtype = operands[0].dtype
        expect(kind_of(dtype) in self.KINDS + "c", _KIND_NAMES.get(self.KINDS, "integers"), dtype)
        return TensorType(broadcast(*(x.shape for x in operands)), self.result_dtype(dtype))

    def on_integers(self, m: Any, *elements: Any, **_: Any) -> Element:
        """The formula for integers and bools. Override it where the formula for floats is wrong."""
        return self.formula(m, *elements)

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        is_whole = operands[-1].dtype.kind not in "fc"
        return (self.on_integers if is_whole else self.formula)(m, *operands)

    def reference(self, *operands: Any, **_: Any) -> Array:
        """Computes the result by running the formula on NumPy, with 16-bit floats as float32.

        Args:
            *operands: An array for each operand.

        Returns:
            An array of the result's dtype.
        """
        result = self.traced(NUMPY_MATH, list(map(widened, operands)))
        return np.asarray(result, self.result_dtype(operands[-1].dtype))

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        """Returns a function that computes what `reference` does, for operands of these types.

        For float32 and float64 that function is the formula itself, which needs no conversions.

        Args:
            operands: The type of each operand.
        """
        dtype = tensors_in(operands[-1])[0].dtype
        is_plain = dtype in (FLOAT32, FLOAT64)
        return functools.partial(self.formula, NUMPY_MATH) if is_plain else self.reference


class Elementwise(Broadcasting):
    """Base class for an op that applies a scalar formula to each element.

    A subclass gives the op a name and defines `formula(self, m, x)`, where `m` has NumPy's
    elementwise functions, and `erf`. The shape rule and the NumPy kernel are inherited. Annotated
    fields become attributes, or further operands if they are of type `Value`. The operands are
    floats of one dtype, and they broadcast.

    The formula becomes generated code, and fuses with neighbouring ops, if it uses only the
    operators and functions that docs/own-ops.md lists. Any other formula runs on NumPy.

    Example:
        A leaky ReLU with one attribute::

            class Leaky(pl.Elementwise, name="demo.leaky"):
                slope: float = 0.01

                def formula(self, m, x):
                    return m.where(x < 0, x * self.slope, x)


            b = pl.Builder()
            b.fetch(b.op(Leaky, b.data("x", [2]), slope=0.5), "y")
    """

    x: Value
    """The tensor to whose elements the formula is applied."""

    @staticmethod
    def samples() -> Samples:
        """Yields field values for the conformance tests: a matrix and a scalar as `x`."""
        yield {"x": fed(3, 37)}
        yield {"x": fed(unknown=())}


class Binary(Broadcasting):
    """Base of elementwise ops with the two operands x and y."""

    x: Value
    y: Value

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37), "y": fed(3, 37)}
        yield {"x": fed(2, 1, 9), "y": weight(4, 1)}
        yield {"x": fed(3, 1, unknown=(0, 1)), "y": fed(1, 19, unknown=(0, 1))}
        yield {"x": fed(0, 4), "y": weight()}
