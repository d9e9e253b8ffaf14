"""This module defines `Executable`: all that running a program needs, as plain data with no IR."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.stats import Stats


class ObjectCode(NamedTuple):
    """A relocatable object file."""

    exports: tuple[str, ...]
    data: bytes
    math_functions: tuple[str, ...] = ()
    """The functions of the C library that the code may call."""


class Operand(NamedTuple):
    """A value of the host function, by its register numbers. With no address it is only a type."""

    address: int | None
    """The register with the address. If Python holds the value, this is also its key there."""
    shape: tuple[int, ...]
    dtype: DType | None
    """None for a tensor array."""
    elements: tuple[int, ...] | None = None
    """The registers of the elements, for a few integers that are not in memory."""
    is_lent: bool = False
    """Whether Python only borrows the memory, and may read it only during the step."""


class NewArray(NamedTuple):
    """Requests an array outside the arena: an output, or an operand of a Python step."""

    address: int
    shape: tuple[int, ...]
    dtype: DType


class EarlyArray(NamedTuple):
    """An array that is allocated before the host function starts, which saves a `NewArray` stop."""

    address: int
    dtype: DType
    shape: tuple[int, ...] = ()
    like: int | None = None
    """The position of an argument whose shape to use instead of `shape`."""


class Drop(NamedTuple):
    """Requests that Python release values that have had their last use."""

    addresses: tuple[int, ...]


class PassOn(NamedTuple):
    """Requests that tensor arrays pass into or out of a block. As in Paddle, that copies them."""

    targets: tuple[int, ...]
    sources: tuple[int, ...]


class Draw(NamedTuple):
    """Requests standard normal float64 numbers from the random stream, written into the arena."""

    address: int
    size: int
    seed: int
    """The op's own seed. Unlike the other fields, it is not a register number."""


StepKind: TypeAlias = Literal[
    "run", "infer", "bad sizes", "too large", "bad data", "start", "prepared", "end"
]


class PythonStep(NamedTuple):
    """Requests work that needs the compiler's objects.

    A step runs an op, applies a user's shape rule, reports a failed check, or records a time.
    """

    kind: StepKind
    op: int
    """The op's position in the lowered program's `walk()`."""
    operands: tuple[Operand, ...] = ()
    results: tuple[Operand, ...] = ()


Request: TypeAlias = NewArray | Drop | PassOn | Draw | PythonStep


class Result(NamedTuple):
    """Where to find one of the program's results when the host function has finished."""

    address: int
    shape: tuple[int, ...] | None
    """The registers of the sizes, or None if the array has the right shape already."""
    is_new: bool
    """Whether the array is the call's own.

    If not, it may be aliased, and the caller gets a copy.
    """


class Executable(NamedTuple):
    """A compiled program: the host function's bytecode, its kernels and its constants."""

    code: Array
    """The host function, as `bytecode` describes it."""
    registers: Array
    """The initial contents of the registers."""
    machine: ObjectCode
    """The bytecode interpreter."""
    kernels: Mapping[int, ObjectCode]
    """The kernels, keyed by the register that gets each one's address."""
    constants: Mapping[int, Any]
    """The constants, keyed likewise. Weights are packed in the layout that their kernels need."""
    early_arrays: Sequence[EarlyArray]
    requests: Sequence[Request]
    """What the host function may ask of Python."""
    entry: int
    """The register with the address to resume at. Each argument's address and sizes follow it."""
    arguments: Mapping[int, int]
    """Maps the register of each argument's address to the argument's rank."""
    results: Sequence[Result]
    block_stats: Sequence[Stats]
    """What one run of each block adds to a call's statistics. All but the first have a counter."""
    most_blocks: int
    most_arguments: int
