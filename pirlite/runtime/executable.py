"""An Executable: all that running a program needs, as plain data. It refers to no IR."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.stats import Stats


class ObjectCode(NamedTuple):
    """A relocatable object file."""

    exports: tuple[str, ...]
    data: bytes
    math_functions: tuple[str, ...] = ()
    """Those of the C library that it may call."""


class Operand(NamedTuple):
    """A value of the host function, by its registers. With no address, only its type is given."""

    address: int | None
    """If Python holds the value, it does so under this number."""
    shape: tuple[int, ...]
    dtype: DType | None
    """None for a tensor array."""
    elements: tuple[int, ...] | None = None
    """For a few integers that are in no memory."""
    is_lent: bool = False
    """Python does not hold it, and may look at its memory only during the step."""


class NewArray(NamedTuple):
    """Asks for an array outside the arena: an output, or what a Python step is going to read."""

    address: int
    shape: tuple[int, ...]
    dtype: DType


class EarlyArray(NamedTuple):
    """An array that is made before the host function starts, which spares that a stop."""

    address: int
    dtype: DType
    shape: tuple[int, ...] = ()
    like: int | None = None
    """The position of an argument whose shape it has instead."""


class Drop(NamedTuple):
    """Values that Python holds have had their last use."""

    addresses: tuple[int, ...]


class PassOn(NamedTuple):
    """Tensor arrays go into or out of a block. As in Paddle, that copies them."""

    targets: tuple[int, ...]
    sources: tuple[int, ...]


class Draw(NamedTuple):
    """Asks for standard normal float64 numbers from the random stream, in the arena."""

    address: int
    size: int
    seed: int
    """The op's own, and not a register."""


StepKind: TypeAlias = Literal[
    "run", "infer", "bad sizes", "too large", "bad data", "start", "prepared", "end"
]


class PythonStep(NamedTuple):
    """Work that needs the compiler's objects.

    It runs an op, applies a user's shape rule, words a failed check, or notes a time.
    """

    kind: StepKind
    op: int
    """Its position in the lowered program's `walk()`."""
    operands: tuple[Operand, ...] = ()
    results: tuple[Operand, ...] = ()


Request: TypeAlias = NewArray | Drop | PassOn | Draw | PythonStep


class Result(NamedTuple):
    address: int
    shape: tuple[int, ...] | None
    """None if the array has it already."""
    is_new: bool
    """Otherwise something else may refer to its memory, and the caller gets a copy."""


class Executable(NamedTuple):
    code: Array
    """The host function, as `bytecode` describes it."""
    registers: Array
    """What they hold at the start."""
    machine: ObjectCode
    kernels: Mapping[int, ObjectCode]
    constants: Mapping[int, Any]
    """Both by the register that gets the address. Weights are packed as their kernels want."""
    early_arrays: Sequence[EarlyArray]
    requests: Sequence[Request]
    """What the host function may ask of Python."""
    entry: int
    """The register that says where to go on. Each argument's address and sizes follow it."""
    arguments: Mapping[int, int]
    """The register of each one's address, and its rank."""
    results: Sequence[Result]
    block_stats: Sequence[Stats]
    """What one run of each block adds to a call's figures. Each but the first has a counter."""
    most_blocks: int
    most_arguments: int
