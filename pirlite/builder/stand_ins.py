"""This module makes placeholder values for a branch or loop to yield where the model sets none."""

from typing import Any

from pirlite.ir.types import ArrayType, Type
from pirlite.runtime.tensor_type import TensorType


def stand_in(b: Any, type: Type, number: float | None = None) -> Any:
    """Adds a value of `type` that is filled with `number`, or else is as empty as `type` allows."""
    if isinstance(type, ArrayType):
        return b.create_array(type.element.shape, type.element.dtype)
    assert isinstance(type, TensorType)
    shape = [int(number is not None) if size is None else size for size in type.shape]
    return b.full(shape, number or 0, type.dtype)
