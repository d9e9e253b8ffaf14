"""Defines schedules, and the launches into which they turn an op.

For the CPU, sizes may be symbolic expressions. For a device they are concrete.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import attrs

from pirlite.ir.sizes import possible
from pirlite.runtime.dtypes import Array, DType


@attrs.frozen
class Buffer:
    """A contiguous tensor, whose address is decided later."""

    storage: Any
    """An identifier of the tensor's memory, which views share."""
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
        """The device's handle for the function."""


class Launch(NamedTuple):
    """One call of a kernel, with its arguments and its grid."""

    code: Any
    """A `CompiledKernel` on the CPU, and a `KernelCode` on a device."""
    arguments: tuple[Buffer | Array | int, ...]
    """Each is packed into 64 bits. An array is a constant, such as packed weights."""
    grid: int
    """The number of blocks, which are independent. On the CPU each is a task for any thread."""
    task_cycles: int
    """A rough cost of one task, which decides whether the tasks are spread over threads."""
    block: int = 1
    """The number of threads in a block."""
    shared_memory_bytes: int = 0
    condition: bool = True
    """A condition on the sizes. The launch is skipped where it does not hold."""

    def only_if(self, condition: bool) -> "Launch":
        return self._replace(condition=self.condition & condition)


def only_if(condition: bool, launches: Iterable[Launch]) -> Iterator[Launch]:
    """Adds a condition to each launch.

    If the condition can never hold, a generator of launches is not started, so compiles nothing.
    """
    return (launch.only_if(condition) for launch in (launches if possible(condition) else ()))


class KernelCall(NamedTuple):
    """The buffers and the op for which a schedule computes launches."""

    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    scratch: Callable[[tuple[int, ...], DType], Buffer]
    """Gives a buffer that lives as long as this call's launches."""
    threads: int = 1
    op: Any = None
    """The op, with its late arguments as constants."""
    counted: Mapping[str, Any] = {}
    """The `arguments` of a `CountingSchedule`'s `Count`."""

    @property
    def output(self) -> Buffer:
        (output,) = self.outputs
        return output


class Schedule(ABC):
    """Computes a kernel's launch arguments for given sizes."""

    CHECKS_DATA: ClassVar[bool] = False
    """Whether the launches take `STATUS`, and run even if all outputs are empty."""
    UPDATES_ITS_OPERAND: ClassVar[bool] = False
    """Whether the output starts as the first operand, in place if nothing else reads that."""
    READS_LATE_TENSORS: ClassVar[bool] = False
    """Whether late arguments come as further inputs, and are None in the call's op."""
    DRAWS_NORMALS: ClassVar[bool] = False
    """Whether the only input is a standard normal float64 per element, from the random stream."""

    @abstractmethod
    def launches(self, call: KernelCall) -> Iterable[Launch]:
        """Returns the call's launches, in order. They do not run when all outputs are empty."""


class Count(NamedTuple):
    """The launches that compute a data-dependent size."""

    launches: Sequence[Launch]
    total: Buffer
    """The int64 buffer in which the launches leave the size."""
    arguments: Mapping[str, Any]
    """Values for the launches that write the results, such as where each task's rows start."""


class CountingSchedule(Schedule):
    """The schedule of an op with one result size that depends on data.

    The host function runs the count, reads the size, and only then allocates the results.
    """

    @abstractmethod
    def count(self, call: KernelCall) -> Count:
        """Returns the launches that compute the size. The call has no outputs yet."""
