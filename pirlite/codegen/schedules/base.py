"""What schedules share: their base class, and arithmetic on shapes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pirlite.codegen.pool import Compiler
from pirlite.codegen.values import Index
from pirlite.kernels.launch import Schedule


class Plain(Schedule):
    """A schedule that takes no epilogue."""

    @abstractmethod
    def __init__(self, op: Any, compile: Compiler) -> None: ...


def dot(coordinates: Sequence[Index], strides: Sequence[Index]) -> Index:
    offset: Index = 0
    for coordinate, stride in zip(coordinates, strides, strict=True):
        offset = offset + coordinate * stride
    return offset
