"""A host function before it is assembled: nested blocks of statements, over sizes and memories.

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
    """Where a value lives. Views share one.

    A kernel's result is in the arena, unless a later use needs Python to hold it. So the flags are
    final only once all statements are written. Whatever is lasting is held too.
    """

    is_held: bool = False
    """Whether it is an object that Python holds. Otherwise it is in the arena."""
    is_lasting: bool = False
    """It stays until the call ends, as an argument or a constant does."""
    is_carried: bool = False
    """It stands for whatever `if` or `while` has been handed, so only its address is known."""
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
    """For a few integers or bools: the expression of each. They need no memory."""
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
    """See `runtime.executable.PythonStep`. It sets the symbols among its results' sizes."""

    kind: StepKind
    op: int
    operands: Sequence[HostValue] = ()
    results: Sequence[HostValue] = ()

    reads = property(lambda self: _memories(*self.operands))
    makes = property(lambda self: _memories(*self.results))


@attrs.frozen(eq=False)
class CheckSizes(Statement):
    """That a condition on sizes holds."""

    condition: int
    failure: Step


@attrs.frozen(eq=False)
class CheckBytes(Statement):
    """That a tensor is within the limit."""

    count: int
    failure: Step


@attrs.frozen(eq=False)
class CheckData(Statement):
    """That no kernel has met bad data. The failure gets the status word as a last operand."""

    failure: Step

    reads = property(lambda self: self.failure.reads)


@attrs.frozen(eq=False)
class Allocate(Statement):
    value: HostValue
    like: Memory | None = None
    """What it starts as. If nothing else needs that, it takes its place with no copy."""

    reads = property(lambda self: _memories(self.like))
    makes = property(lambda self: _memories(self.value))


@attrs.frozen(eq=False)
class Load(Statement):
    symbols: Sequence[int]
    memory: Memory
    dtype: DType

    reads = property(lambda self: [self.memory])


@attrs.frozen(eq=False)
class Store(Statement):
    elements: Sequence[int]
    memory: Memory
    dtype: DType

    reads = property(lambda self: [self.memory])


@attrs.frozen(eq=False)
class FillWithNormals(Statement):
    """See `runtime.executable.Draw`."""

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
"""What `if` and `while` hand on: a memory, or a symbol."""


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
        """Ask only once it is complete."""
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
    """Makes the last state of a loop's variables known to the block around it."""

    results: Sequence[Variable]
    variables: Sequence[Variable]

    makes = property(lambda self: _memories(*self.results))


@attrs.frozen(eq=False)
class Finish(Statement):
    results: Sequence[HostValue]

    reads = property(lambda self: _memories(*self.results))
