"""Inputs and outputs."""

from typing import ClassVar

from pirlite.ir.attributes import DTypeName, Sizes
from pirlite.ir.op import Declaration, Op
from pirlite.ir.types import Type
from pirlite.ir.value import Value
from pirlite.runtime.tensor_type import TensorType


class Data(Op, name="pd_op.data"):
    """An input, fed by name on each run."""

    HAS_EFFECT: ClassVar[bool] = True
    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ("shape", "dtype")

    name_: str
    shape: Sizes
    dtype: DTypeName = "float32"

    def infer(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    def declares(self) -> Declaration:
        return Declaration("input", self.name_)


class Fetch(Op, name="pd_op.fetch"):
    """An output. A run returns the outputs in the order of their ops."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    name_: str

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def declares(self) -> Declaration:
        return Declaration("output", self.name_)
