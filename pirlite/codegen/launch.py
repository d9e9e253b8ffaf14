"""The launch form: what a schedule makes of an op once the sizes are known."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import attrs

from pirlite.codegen.formulas.layout import Sizes
from pirlite.runtime.dtypes import Array, DType

# A launch table gives each argument as an offset from one of the bases of a call. The first base
# is 0, so that an offset from it is an address or a plain number. Then come the arena, and each
# array outside it.
ZERO_BASE, ARENA_BASE, FIRST_ARRAY_BASE = range(3)


@attrs.frozen
class Buffer:
    """A dense tensor whose shape is known. Where it lives is decided later."""

    storage: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class KernelCode(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def address(self) -> Any:
        """On a device, whatever stands for a function there."""


class Launch(NamedTuple):
    code: KernelCode
    arguments: tuple[Buffer | Array | int, ...]
    """Each is packed into 64 bits. An array is a constant, such as packed weights."""
    grid: int
    """The number of blocks, which are independent. On the CPU each is a task for any thread."""
    task_cycles: int
    """A rough cost of one task, which decides whether to share them out."""
    block: int = 1
    """The number of threads in one."""
    shared_memory_bytes: int = 0


class KernelCall(NamedTuple):
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    scratch: Callable[[tuple[int, ...], DType], Buffer]
    """Gives a buffer that lives as long as this call's launches."""
    threads: int = 1
    op: Any = None
    """With its late arguments as constants."""

    @property
    def output(self) -> Buffer:
        (output,) = self.outputs
        return output


class Schedule(ABC):
    """Computes a kernel's launch arguments for given sizes. The kernel is already compiled."""

    def result_shapes(self, inputs: tuple[Sizes, ...]) -> list[Sizes] | None:
        """What the op's shape rule gives, if the schedule has a quicker way to it."""
        return None

    @abstractmethod
    def launches(self, call: KernelCall) -> Iterable[Launch]:
        """Never asked when all outputs are empty."""
