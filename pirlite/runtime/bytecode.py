"""This module defines the bytecode of host functions, which a small native interpreter runs.

A host function computes a call's sizes, allocates its buffers and launches its kernels. Its code is
a list of 64-bit words: an opcode, and then its operands. An operand is the number of a register,
unless it is called a word, which is an immediate. Constants have registers too. A tensor is one
register with its address, and the registers of its sizes.
"""

import enum

from pirlite.runtime.dtypes import as_dtype


class Opcode(enum.IntEnum):
    """The instructions. The note on each lists its operands in order."""

    # result, left, right. Arithmetic on sizes saturates, so an overflow fails the next check.
    ADD = 0
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    WRAPPING_ADD = enum.auto()
    WRAPPING_MULTIPLY = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    """As in Python, except that this and the next two give 0 for a divisor of 0."""
    REMAINDER = enum.auto()
    TRUNCATING_DIVIDE = enum.auto()
    MINIMUM = enum.auto()
    MAXIMUM = enum.auto()
    GCD = enum.auto()
    SCALE = enum.auto()
    """`int(left * right)`, where the right register holds a float64."""
    NARROW = enum.auto()
    """The low `right` bits, as a signed number."""
    LESS = enum.auto()
    AT_MOST = enum.auto()
    EQUAL = enum.auto()
    DIFFERENT = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()

    SELECT = enum.auto()
    """result, condition, chosen, otherwise."""
    MOVE = enum.auto()
    """result, source."""
    LOAD = enum.auto()
    """result, address, and two words: an index, and a position in `INTEGER_DTYPES`."""
    STORE = enum.auto()
    """As `LOAD`, with the value first."""

    # A distance is a word, and counts from the end of its instruction.
    JUMP_UNLESS = enum.auto()
    """condition, distance."""
    REPEAT_IF = enum.auto()
    """condition, distance. Now and then it stops with `PAUSE`, so that Python sees signals."""
    CHECK = enum.auto()
    """left, right, request. Stops with the request unless left <= right; resuming checks again."""
    STOP = enum.auto()
    """A word: the number of a request, or `FINISHED`."""

    # Arena blocks are reference-counted. An address outside the arena has `COUNTLESS` owners.
    RESET = enum.auto()
    """Empties the arena."""
    ALLOCATE = enum.auto()
    """result, bytes."""
    RETAIN = enum.auto()
    """address."""
    RELEASE = enum.auto()
    """address."""
    HAS_ONE_OWNER = enum.auto()
    """result, address."""
    COPY = enum.auto()
    """target, source, bytes."""
    LAUNCH = enum.auto()
    """kernel, tasks, cycles of a task, a word with the number of arguments, and the arguments."""


INTEGER_DTYPES = list(map(as_dtype, ["int64", "int32", "bool", "int16", "int8", "uint8"]))

# The reasons for the interpreter to stop, other than a request.
FINISHED, NEEDS_MEMORY, NEEDS_WORKERS, PAUSE = -1, -2, -3, -4

# The registers that every host function has.
(
    THREADS,
    BYTE_LIMIT,  # of one tensor
    STATUS,  # see `codegen.launch.STATUS`
    STATUS_ADDRESS,
    ARGUMENTS,  # the address of room for a launch's arguments
    BLOCKS,  # the address of the arena's table
    BLOCK_COUNT,
    ARENA_START,
    ARENA_END,
    HIGH_WATER,  # the highest end of any block in the last chunk
    WANTED_BYTES,  # with `NEEDS_MEMORY`
    CYCLES,  # since the last `PAUSE`
    LAUNCHES,  # the counters of blocks come right after
) = range(FIXED_REGISTERS := 13)

# The arena's table lists the blocks in order, each as these words. The address ranges before,
# between and after the chunks are listed too, as blocks that are never released.
START, END, OWNERS = range(BLOCK_WORDS := 3)
COUNTLESS = 2**62
