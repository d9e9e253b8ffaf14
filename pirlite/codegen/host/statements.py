"""Defines a host function before assembly: nested blocks of statements over sizes and memory.

Nothing here says when a size is computed or a buffer released. The assembler works that out.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

from pirlite.codegen.launch import Buffer, Launch
from pirlite.runtime.dtypes import DType
from pirlite.runtime.executable import StepKind
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST


@attrs.define(eq=False)
class Memory:
    """The memory of a value, which its views share.

    A kernel's result is in the arena, unless a later use needs Python to hold it. So the flags are
    final only once all statements are written. Lasting memory is always held.
    """

    is_held: bool = False
    """Whether the memory is an object that Python holds. Otherwise it is in the arena."""
    is_lasting: bool = False
    """Whether the memory stays until the call ends, as an argument or a constant does."""
    is_carried: bool = False
    """Whether this is a variable of an `if` or a `while`, of which only the address is known."""
    is_new: bool = False
    """Whether an op made it for this value alone, so that the caller can have it."""
    constant: Any = None


@attrs.frozen(eq=False)
class HostValue:
    """A tensor or, with no dtype, a tensor array."""

    shape: tuple[int, ...]
    dtype: Any
    memory: Memory | None = None
    elements: tuple[int, ...] | None = None
    """For a few integers or bools that need no memory, the expression of each element."""
    place: str | None = HOST

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * int(self.dtype.itemsize)

    def without_data(self) -> "HostValue":
        return HostValue(self.shape, self.dtype)


def _memories(*values: Any) -> list[Memory]:
    found = (x.memory if isinstance(x, HostValue) else x for x in values)
    return [x for x in found if isinstance(x, Memory)]


class Statement:
    @property
    def reads(self) -> Sequence[Memory]:
        return ()

    @property
    def makes(self) -> Sequence[Memory]:
        return ()


@attrs.frozen(eq=False)
class Step(Statement):
    """Calls Python, which sets the results' symbolic sizes. See `runtime.executable.PythonStep`."""

    kind: StepKind
    op: int
    operands: Sequence[HostValue] = ()
    results: Sequence[HostValue] = ()

    reads = property(lambda self: _memories(*self.operands))
    makes = property(lambda self: _memories(*self.results))


@attrs.frozen(eq=False)
class CheckSizes(Statement):
    """Checks that a condition on sizes holds."""

    condition: int
    failure: Step


@attrs.frozen(eq=False)
class CheckBytes(Statement):
    """Checks that a tensor's number of bytes is within the limit."""

    count: int
    failure: Step


@attrs.frozen(eq=False)
class CheckData(Statement):
    """Checks that no kernel has met bad data. The failure gets the status as its last operand."""

    failure: Step

    reads = property(lambda self: self.failure.reads)


@attrs.frozen(eq=False)
class Allocate(Statement):
    value: HostValue
    like: Memory | None = None
    """The initial contents. If nothing else needs that memory, it is reused without a copy."""

    reads = property(lambda self: _memories(self.like))
    makes = property(lambda self: _memories(self.value))


@attrs.frozen(eq=False)
class Load(Statement):
    """Reads a tensor's elements into symbols."""

    symbols: Sequence[int]
    memory: Memory
    dtype: DType

    reads = property(lambda self: [self.memory])


@attrs.frozen(eq=False)
class Store(Statement):
    """Writes expressions into a tensor's elements."""

    elements: Sequence[int]
    memory: Memory
    dtype: DType

    reads = property(lambda self: [self.memory])


@attrs.frozen(eq=False)
class FillWithNormals(Statement):
    """Fills memory with standard normal numbers. See `runtime.executable.Draw`."""

    memory: Memory
    size: int
    seed: int

    reads = property(lambda self: [self.memory])


@attrs.frozen(eq=False)
class Run(Statement):
    launch: Launch

    @property
    def reads(self) -> Sequence[Memory]:
        return _memories(*(x.storage for x in self.launch.arguments if type(x) is Buffer))


Variable: TypeAlias = Memory | int
"""A variable of an `if` or a `while`: a memory, or a symbol."""


@attrs.frozen(eq=False)
class AssignVariables(Statement):
    """Sets variables, all at once. A memory's source is a value."""

    variables: Sequence[Variable]
    sources: Sequence[HostValue | int]

    reads = property(lambda self: _memories(*self.sources))


@attrs.define(eq=False, slots=False)
class HostBlock:
    arguments: Sequence[Variable] = ()
    statements: list[Statement] = attrs.Factory(list)
    stats: Stats = attrs.Factory(Stats)

    @functools.cached_property
    def reads(self) -> list[Memory]:
        """The memories that the block reads. This is cached, so ask only once it is complete."""
        return list(dict.fromkeys(x for each in self.statements for x in each.reads))


@attrs.frozen(eq=False)
class IfElse(Statement):
    """Runs the first block or else the second. The results are set when it ends."""

    condition: int
    blocks: tuple[HostBlock, HostBlock]
    results: Sequence[Variable]

    reads = property(lambda self: self.blocks[0].reads + self.blocks[1].reads)
    makes = property(lambda self: _memories(*self.results))


@attrs.frozen(eq=False)
class Repeat(Statement):
    """Runs a block, and again as long as its first argument is true after it."""

    body: HostBlock

    reads = property(lambda self: self.body.reads)


@attrs.frozen(eq=False)
class Rename(Statement):
    """Makes the final values of a loop's variables visible in the enclosing block."""

    results: Sequence[Variable]
    variables: Sequence[Variable]

    makes = property(lambda self: _memories(*self.results))


@attrs.frozen(eq=False)
class Finish(Statement):
    """Returns the results from the host function."""

    results: Sequence[HostValue]

    reads = property(lambda self: _memories(*self.results))
