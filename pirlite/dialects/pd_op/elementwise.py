"""The family of ops that apply a scalar formula to each element.

A formula is written once, against `Math`. NumPy runs it as the reference kernel, and the code
generator traces it, so an op of this family fuses with no further work.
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
    KINDS: ClassVar[str] = "f"
    """The kinds of dtype that the op takes, as NumPy's letters. `COMPLEX_OPS` adds "c"."""

    def formula(self, m: Any, *elements: Any, **_: Any) -> Element:
        raise PirliteError("the op has no formula: define `formula`")

    def result_dtype(self, operands: DType) -> DType:
        return operands

    def infer(self, *operands: Any, **_: Any) -> TensorType:
        is_plain = all(isinstance(operand, TensorType) for operand in operands)
        expect(is_plain, "one tensor for each operand of an elementwise op", "none, or a list")
        expect_one_dtype(*operands)
        dtype = operands[0].dtype
        expect(kind_of(dtype) in self.KINDS + "c", _KIND_NAMES.get(self.KINDS, "integers"), dtype)
        return TensorType(broadcast(*(x.shape for x in operands)), self.result_dtype(dtype))

    def on_integers(self, m: Any, *elements: Any, **_: Any) -> Element:
        """The formula for integers and bools, where that for floats does not serve."""
        return self.formula(m, *elements)

    def traced(self, m: Math, operands: Sequence[Element]) -> Element:
        is_whole = operands[-1].dtype.kind not in "fc"
        return (self.on_integers if is_whole else self.formula)(m, *operands)

    def reference(self, *operands: Any, **_: Any) -> Array:
        result = self.traced(NUMPY_MATH, list(map(widened, operands)))
        return np.asarray(result, self.result_dtype(operands[-1].dtype))

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        dtype = tensors_in(operands[-1])[0].dtype
        is_plain = dtype in (FLOAT32, FLOAT64)
        return functools.partial(self.formula, NUMPY_MATH) if is_plain else self.reference


class Elementwise(Broadcasting):
    x: Value

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37)}
        yield {"x": fed(unknown=())}


class Binary(Broadcasting):
    x: Value
    y: Value

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37), "y": fed(3, 37)}
        yield {"x": fed(2, 1, 9), "y": weight(4, 1)}
        yield {"x": fed(3, 1, unknown=(0, 1)), "y": fed(1, 19, unknown=(0, 1))}
        yield {"x": fed(0, 4), "y": weight()}
