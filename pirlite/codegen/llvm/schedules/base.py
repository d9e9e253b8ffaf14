"""What schedules share: their base class, and arithmetic on shapes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pirlite.codegen.launch import Schedule
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.values import Index


class Plain(Schedule):
    """A schedule that takes no epilogue."""

    @abstractmethod
    def __init__(self, op: Any, compile: Compiler) -> None: ...


def dot(coordinates: Sequence[Index], strides: Sequence[Index]) -> Index:
    offset: Index = 0
    for coordinate, stride in zip(coordinates, strides, strict=True):
        offset = offset + coordinate * stride
    return offset
