"""A plan, and the steps that it is made of. This is all that runs on each call."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from pirlite.codegen.launch import Launch
from pirlite.codegen.registry import Routine
from pirlite.devices.tensor import Tensor, place_of
from pirlite.interpreter.checks import run_checked
from pirlite.interpreter.stats import Stats
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import TensorType
from pirlite.runtime.arena import Arena
from pirlite.runtime.host_memory import address_of, dense
from pirlite.runtime.interruptions import reraise_interruption

if TYPE_CHECKING:
    from pirlite.codegen.llvm.launch_table import LaunchTable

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

    @staticmethod
    def to(storage: int, tensor: Tensor) -> "Ref":
        return Ref(storage, TensorType(tensor.shape, tensor.dtype, place_of(tensor)))

    def read(self, frame: Mapping[int, Any]) -> Tensor:
        tensor: Tensor = frame[self.storage]
        return tensor if tensor.shape == self.type.shape else tensor.reshape(self.type.sizes)


@attrs.frozen
class RoutineStep:
    """A NumPy kernel, a device's kernel, a copy or an engine."""

    op: Op
    routine: Routine
    operands: Sequence[Ref | tuple[Ref, ...]]
    results: Sequence[Ref]
    shortcut: Callable[..., Any] | None = None
    """The kernel of a `NumpyStep`, if one can stand in."""

    def run(self, frame: Frame, arena: Arena) -> None:
        operands = map_nested(lambda ref: ref.read(frame), self.operands)
        results = run_checked(self.op, self.routine, operands, [ref.type for ref in self.results])
        for ref, tensor in zip(self.results, results, strict=True):
            frame[ref.storage] = tensor


class NumpyStep:
    """A built-in NumPy kernel with one result, on operands as they are stored.

    It is a `RoutineStep` with less to do, which it leaves to that step when anything is amiss.
    """

    def __init__(self, step: RoutineStep, kernel: Callable[..., Any]) -> None:
        (result,) = step.results
        self.step, self.kernel = step, kernel
        self.reads = [ref.storage for ref in flatten(step.operands)]
        self.storage, self.shape, self.dtype = result.storage, result.type.shape, result.type.dtype

    def run(self, frame: Frame, arena: Arena) -> None:
        try:
            result = frame[self.storage] = self.kernel(*map(frame.__getitem__, self.reads))
            if (
                type(result) is np.ndarray
                and result.dtype is self.dtype
                and result.shape == self.shape
            ):
                return
        except Exception as error:  # the other step runs it again, and says what went wrong
            reraise_interruption(error)
        self.step.run(frame, arena)


class NativeWork(NamedTuple):
    """The launches of one op."""

    op: Op
    operands: Sequence[Ref]
    results: Sequence[Ref]
    place: str
    launches: Sequence[Launch]
    written: Mapping[int, TensorType]
    """Its result and its scratch, by storage."""
    storages: list[int]
    """All that its launches touch."""


@attrs.frozen
class NativeStep:
    """Launches that run in one call of the native loop, without the GIL."""

    table: "LaunchTable"
    reads: Sequence[int]
    writes: Mapping[int, TensorType]
    """The arrays outside the arena. They are the table's bases, in this order."""

    def run(self, frame: Frame, arena: Arena) -> None:
        self.table.run(self.prepare(frame, arena))

    def prepare(self, frame: Frame, arena: Arena) -> list[int]:
        bases = [0, arena.address]
        for storage in self.reads:
            array = frame[storage] = dense(frame[storage])
            bases.append(address_of(array))
        for storage, type in self.writes.items():
            array = frame[storage] = arena.new_array(type.shape, type.dtype)  # type: ignore[arg-type]
            bases.append(address_of(array))
        return bases

    def launch(self, bases: list[int]) -> None:
        self.table.run(bases)

    def finish(self) -> None:
        """Its launches are done when they return."""


@attrs.frozen
class Plan:
    """How to run a stage at one set of sizes. It is immutable, and shared between calls."""

    steps: Sequence[tuple[Callable[[Frame, Arena], None], Sequence[int]]]
    """Each with the storages that are released after it."""
    constants: Mapping[int, Tensor]
    outputs: Sequence[Ref]
    fresh: Sequence[int]
    """The positions of the outputs whose memory is new on each run, and no other output's."""
    arena_size: int
    stats: Stats
    uses_numpy: bool

    def run(self, frame: Frame, arena: Arena) -> list[Tensor]:
        frame.update(self.constants)
        if self.arena_size > arena.needed:
            arena.reserve(self.arena_size)
        if self.uses_numpy:
            with np.errstate(all="ignore"):  # an overflow or a NaN is a result, not a warning
                return self._run_steps(frame, arena)
        return self._run_steps(frame, arena)

    def _run_steps(self, frame: Frame, arena: Arena) -> list[Tensor]:
        for run, released in self.steps:
            run(frame, arena)
            for storage in released:
                del frame[storage]
        return [ref.read(frame) for ref in self.outputs]
