"""Builds the blocks of a host function, and converts its values to the form that a use needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np

from pirlite.analysis.scalars import range_of
from pirlite.codegen.host.statements import (
    Allocate,
    HostBlock,
    HostValue,
    Load,
    Memory,
    Statement,
    Store,
)
from pirlite.devices.tensor import place_of
from pirlite.ir.sizes import SizeGraph, Undecided, is_symbolic
from pirlite.ir.types import ArrayType
from pirlite.runtime.bytecode import INTEGER_DTYPES
from pirlite.runtime.dtypes import DType
from pirlite.runtime.tensor_type import HOST, Shape

MOST_ELEMENTS = 64
"""The largest tensor whose elements may be held as expressions, in registers."""


def constant_value(tensor: Any) -> HostValue:
    memory = Memory(is_held=True, is_lasting=True, constant=tensor)
    return HostValue(tensor.shape, tensor.dtype, memory, place=place_of(tensor))


class HostWriter:
    """Appends statements to the current block of a host function."""

    def __init__(self) -> None:
        self.graph, self.block = SizeGraph(), HostBlock()

    def add(self, statement: Statement) -> None:
        self.block.statements.append(statement)

    @contextmanager
    def inside(self, block: HostBlock) -> Iterator[HostBlock]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def sizes(self, declared: Shape) -> tuple[int, ...]:
        """Returns the shape with a new symbol for each unknown size."""
        return tuple(self.graph.symbol() if size is None else size for size in declared)

    def held_value(self, type: Any, place: str | None, **kind: bool) -> HostValue:
        """Returns a new value that Python supplies: an argument, or the result of a step."""
        memory = Memory(is_held=True, **kind)
        if isinstance(type, ArrayType):
            return HostValue((), None, memory)
        return HostValue(self.sizes(type.shape), type.dtype, memory, place=place)

    def allocate(self, shape: Sequence[int], dtype: DType, like: Memory | None = None) -> HostValue:
        self.add(Allocate(value := HostValue(tuple(shape), dtype, Memory(is_new=True)), like))
        return value

    def in_memory(self, value: HostValue) -> HostValue:
        """Returns the value in memory, storing its elements first if they are in registers."""
        if value.memory:
            return value
        assert value.elements is not None
        if not any(map(is_symbolic, value.elements)):
            return constant_value(np.array(value.elements, value.dtype).reshape(value.shape))
        stored = self.allocate(value.shape, value.dtype)
        assert stored.memory
        self.add(Store(value.elements, stored.memory, value.dtype))
        return stored

    def held(self, value: HostValue, *, may_lend: bool = False) -> HostValue:
        """Returns the value as an object that Python can keep.

        The value's producer then writes straight into an array, and not into the arena. A value
        that control flow carries has no known producer, so it is copied unless `may_lend` is set.
        """
        if value.memory is None:  # the runtime makes an array of the elements
            return value
        if value.memory.is_carried and not value.memory.is_held:
            if may_lend:
                return value
            value = self.allocate(value.shape, value.dtype, value.memory)
        assert value.memory
        value.memory.is_held = True
        return value

    def with_elements(self, value: HostValue) -> HostValue:
        """Returns a short integer tensor with its elements in registers, or raises `Undecided`."""
        if value.elements is not None:
            return value
        is_short = not any(map(is_symbolic, value.shape)) and value.size <= MOST_ELEMENTS
        if not (
            is_short and value.memory and value.place == HOST and value.dtype in INTEGER_DTYPES
        ):
            raise Undecided
        if (constant := value.memory.constant) is not None:
            elements = tuple(map(int, constant.flat))
        else:
            elements = tuple(self.graph.symbol(*range_of(value.dtype)) for _ in range(value.size))
            self.add(Load(elements, value.memory, value.dtype))
        return attrs.evolve(value, memory=None, elements=elements)
