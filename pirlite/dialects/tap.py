"""This module defines the op by which pirlite's own tools look at a value while a program runs."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeAlias, cast

from pirlite.ir.op import Op
from pirlite.ir.types import Type
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import TensorType

Handler: TypeAlias = Callable[[Array], Any]


class Tap(Op):
    """Calls `handler` with its operand. It is not registered, as text cannot hold a function."""

    name = "lab.tap"
    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    handler: Annotated[str, lambda function: function]

    def infer(self, x: TensorType) -> list[Type]:
        return []

    def reference(self, x: Array) -> list[Array]:
        cast(Handler, self.handler)(x)
        return []
