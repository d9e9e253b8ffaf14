"""A plan, and the steps that it is made of. This is all that runs on each call."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import numpy as np

from pirlite.devices.interface import Tensor
from pirlite.interpreter.memory import Arena
from pirlite.interpreter.stats import Stats
from pirlite.ir.errors import PirliteError
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import TensorType, show_tensor
from pirlite.kernels.memory import dense
from pirlite.kernels.registry import Routine

if TYPE_CHECKING:
    from pirlite.devices.cpu_table import LaunchTable

Frame: TypeAlias = dict[int, Any]
"""The tensors of one call that are not in the arena, by storage."""


@attrs.frozen
class Ref:
    """A tensor in a plan.

    A storage is a block of memory, numbered by the slot of the tensor that was made in it. A view
    has the storage of what it views, and a type of its own.
    """

    storage: int
    type: TensorType

    def read(self, frame: Mapping[int, Any]) -> Tensor:
        tensor: Tensor = frame[self.storage]
        is_as_stored = tensor.shape == self.type.shape or None in self.type.shape
        return tensor if is_as_stored else tensor.reshape(self.type.sizes)


@attrs.frozen
class RoutineStep:
    """A NumPy kernel, a device's kernel, a copy or an engine."""

    op: Op
    routine: Routine
    operands: Sequence[Ref | tuple[Ref, ...]]
    results: Sequence[Ref]

    def run(self, frame: Frame, arena: Arena) -> None:
        try:
            results = self.routine(map_nested(lambda ref: ref.read(frame), self.operands))
        except PirliteError as error:
            raise self.op.error(error) from error.__cause__
        for ref, tensor in zip(self.results, flatten(results), strict=True):
            # Native kernels will trust the planned type with raw memory.
            if not ref.type.describes(tensor):
                found = show_tensor(tensor)
                raise self.op.error(f"its kernel gave {found}, but its shape rule {ref.type}")
            frame[ref.storage] = tensor


@attrs.frozen
class NativeStep:
    """Launches that run in one call of the native loop, without the GIL."""

    table: "LaunchTable"
    reads: Sequence[int]
    writes: Mapping[int, TensorType]
    """The arrays outside the arena. They are the table's bases, in this order."""

    def run(self, frame: Frame, arena: Arena) -> None:
        bases = [0, arena.address]
        for storage in self.reads:
            array = frame[storage] = dense(frame[storage])
            bases.append(array.ctypes.data)
        for storage, type in self.writes.items():
            array = frame[storage] = np.empty(type.sizes, type.dtype)
            bases.append(array.ctypes.data)
        self.table.run(bases)


@attrs.frozen
class Plan:
    """How to run a stage at one set of sizes. It is immutable, and shared between calls."""

    steps: Sequence[tuple[RoutineStep | NativeStep, Sequence[int]]]
    """Each with the storages that are released after it."""
    constants: Mapping[int, Tensor]
    outputs: Sequence[tuple[Ref, bool]]
    """Each with whether it must be copied to be the caller's own."""
    arena_size: int
    stats: Stats

    def run(self, frame: Frame, arena: Arena) -> list[Tensor]:
        frame.update(self.constants)
        arena.reserve(self.arena_size)
        for step, released in self.steps:
            step.run(frame, arena)
            for storage in released:
                del frame[storage]
        outputs = []
        for ref, is_shared in self.outputs:
            tensor = ref.read(frame)
            is_copied = is_shared and isinstance(tensor, np.ndarray)
            outputs.append(np.array(tensor, order="C") if is_copied else tensor)
        return outputs
