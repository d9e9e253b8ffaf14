"""The launch form: what a schedule makes of an op. For the CPU, its sizes are expressions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import attrs

from pirlite.ir.sizes import possible
from pirlite.runtime.dtypes import Array, DType


@attrs.frozen
class Buffer:
    """A dense tensor. Where it lives is decided later."""

    storage: Any
    """Stands for its memory, which views share."""
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


STATUS = Buffer("status", ())
"""A kernel that meets bad data, such as an index out of range, leaves 1 or more in this word."""


class KernelCode(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def address(self) -> Any:
        """Whatever stands for a function on its device."""


class Launch(NamedTuple):
    code: Any
    """A `CompiledKernel` on the CPU, and a `KernelCode` on a device."""
    arguments: tuple[Buffer | Array | int, ...]
    """Each is packed into 64 bits. An array is a constant, such as packed weights."""
    grid: int
    """The number of blocks, which are independent. On the CPU each is a task for any thread."""
    task_cycles: int
    """A rough cost of one task, which decides whether to share them out."""
    block: int = 1
    """The number of threads in one."""
    shared_memory_bytes: int = 0
    condition: bool = True
    """On the sizes. The launch is skipped where it does not hold."""

    def only_if(self, condition: bool) -> "Launch":
        return self._replace(condition=self.condition & condition)


def only_if(condition: bool, launches: Iterable[Launch]) -> Iterator[Launch]:
    """If it can never hold, a generator is not even started, and so compiles nothing."""
    return (launch.only_if(condition) for launch in (launches if possible(condition) else ()))


class KernelCall(NamedTuple):
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    scratch: Callable[[tuple[int, ...], DType], Buffer]
    """Gives a buffer that lives as long as this call's launches."""
    threads: int = 1
    op: Any = None
    """With its late arguments as constants."""
    counted: Mapping[str, Any] = {}
    """What a `CountingSchedule` has handed on from its count."""

    @property
    def output(self) -> Buffer:
        (output,) = self.outputs
        return output


class Schedule(ABC):
    """Computes a kernel's launch arguments for given sizes."""

    CHECKS_DATA: ClassVar[bool] = False
    """Its launches take `STATUS`, and run even if all outputs are empty."""
    UPDATES_ITS_OPERAND: ClassVar[bool] = False
    """Its output starts as its first operand: the same memory, if nothing else reads that."""
    READS_LATE_TENSORS: ClassVar[bool] = False
    """Its late arguments are None in the call's op, and come as further inputs."""
    DRAWS_NORMALS: ClassVar[bool] = False
    """Its only input is a standard normal float64 for each element, from the random stream."""

    @abstractmethod
    def launches(self, call: KernelCall) -> Iterable[Launch]:
        """They do not run when all outputs are empty."""


class Count(NamedTuple):
    """The launches that find a size in the data."""

    launches: Sequence[Launch]
    total: Buffer
    """The int64 in which they leave it."""
    arguments: Mapping[str, Any]
    """For the launches that write the results, such as where each task's rows start."""


class CountingSchedule(Schedule):
    """For an op whose rule leaves one size open, since it depends on data.

    The host function runs the count, reads the size, and only then allocates the results.
    """

    @abstractmethod
    def count(self, call: KernelCall) -> Count:
        """The call has no outputs yet."""
