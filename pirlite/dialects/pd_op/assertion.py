"""This op checks a model's own assertions at run time."""

from typing import ClassVar

from pirlite.dialects.pd_op.control_flow import expect_condition
from pirlite.ir.attributes import Int64
from pirlite.ir.fields import Mask, Vector
from pirlite.ir.op import Op
from pirlite.ir.types import Type, VectorType
from pirlite.runtime.dtypes import Array, widened
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType


class Assert(Op, name="pd_op.assert"):
    """Raises an error unless `cond` holds, showing `summarize` elements of each `data` tensor."""

    HAS_EFFECT: ClassVar[bool] = True

    cond: Mask
    data: Vector = ()  # type: ignore[assignment]
    summarize: Int64 = 20

    def infer(self, cond: TensorType, data: VectorType) -> list[Type]:
        expect_condition(cond)
        return []

    def reference(self, cond: Array, data: tuple[Array, ...]) -> list[Array]:
        if not cond.all():
            raise PirliteError("; ".join(["the model's assertion fails", *map(self._shown, data)]))
        return []

    def _shown(self, x: Array) -> str:
        count = x.size if self.summarize < 0 else self.summarize
        elements = [*map(str, widened(x).flat[:count]), *["..."] * (x.size > count)]
        return f"{TensorType.of(x)} = [{', '.join(elements)}]"
