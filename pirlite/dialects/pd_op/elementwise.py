"""The family of ops that apply a scalar formula to each element.

A formula is written once, against `Math`. NumPy runs it as the reference kernel, and the code
generator runs it on vector registers, so an op of this family fuses with no further work.
"""

from typing import Any, ClassVar

import numpy as np

from pirlite.dialects.formula import NUMPY_MATH, Element, runs_on_registers
from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.dtypes import FLOAT32, Array, DType, kind_of, widened
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.op import Op
from pirlite.ir.types import TensorType, broadcast, expect_one_dtype
from pirlite.ir.value import Value

_KIND_NAMES = {"f": "floating-point tensors", "iuf": "numbers", "biu": "integers or bools"}


class Elementwise(Op):
    KINDS: ClassVar[str] = "f"
    """The kinds of dtype that the op takes, as NumPy's letters."""

    def formula(self, m: Any, *elements: Any, **_: Any) -> Element:
        raise PirliteError("the op has no formula: define `formula`")

    def result_dtype(self, operands: DType) -> DType:
        return operands

    def infer(self, *operands: Any, **_: Any) -> TensorType:
        expect_one_dtype(*operands)
        dtype = operands[0].dtype
        expect(kind_of(dtype) in self.KINDS, _KIND_NAMES.get(self.KINDS, "integers"), dtype)
        return TensorType(broadcast(*(x.shape for x in operands)), self.result_dtype(dtype))

    def on_integers(self, *operands: Any, **_: Any) -> Any:
        """The NumPy kernel for integers and bools, where the formula does not serve."""
        return self.formula(NUMPY_MATH, *operands)

    def reference(self, *operands: Any, **_: Any) -> Array:
        dtype = operands[-1].dtype
        if kind_of(dtype) == "f":
            result = self.formula(NUMPY_MATH, *map(widened, operands))
        else:
            result = self.on_integers(*operands)
        return np.asarray(result, self.result_dtype(dtype))

    @property
    def is_generated(self) -> bool:
        """Whether the code generator has all that this op needs."""
        is_float32 = all(value.dtype == FLOAT32 for value in self.inputs + self.outputs)
        if not is_float32 or self.late_arguments:
            return False
        return runs_on_registers(self.formula, len(self.inputs))


class Unary(Elementwise):
    x: Value

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37)}
        yield {"x": fed(unknown=())}


class Binary(Elementwise):
    x: Value
    y: Value

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(3, 37), "y": fed(3, 37)}
        yield {"x": fed(2, 1, 9), "y": weight(4, 1)}
        yield {"x": fed(3, 1, unknown=(0, 1)), "y": fed(1, 19, unknown=(0, 1))}
        yield {"x": fed(0, 4), "y": weight()}
