"""Values for a branch or a loop to hand on where the model has not set any."""

from typing import Any

from pirlite.ir.types import ArrayType, Type
from pirlite.runtime.tensor_type import TensorType


def stand_in(b: Any, type: Type, number: float | None = None) -> Any:
    """Something of that type. Without a number to hold, it is as empty as the type allows."""
    if isinstance(type, ArrayType):
        return b.create_array(type.element.shape, type.element.dtype)
    assert isinstance(type, TensorType)
    shape = [int(number is not None) if size is None else size for size in type.shape]
    return b.full(shape, number or 0, type.dtype)
