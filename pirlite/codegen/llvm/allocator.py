"""Generates the bytecode interpreter's arena allocator, which keeps a table of blocks.

Allocation is first-fit, so small layers keep reusing memory that is in the cache.
"""

from pirlite.codegen.llvm.function import FunctionBuilder
from pirlite.codegen.llvm.values import Index, Int, Words
from pirlite.runtime import bytecode
from pirlite.runtime.bytecode import BLOCK_COUNT, BLOCK_WORDS, COUNTLESS, END, OWNERS, START
from pirlite.runtime.host_memory import ALIGNMENT

_MOST_BYTES = 2**60


class Allocator:
    """Emits the operations on the table of reference-counted blocks, which is sorted by address."""

    def __init__(self, f: FunctionBuilder, registers: Words) -> None:
        self.f, self.registers = f, registers

    def block(self, index: Index) -> Words:
        return self.registers.words(bytecode.BLOCKS) + index * BLOCK_WORDS

    def _write(self, index: Index, *words: Index) -> None:
        for field, word in enumerate(words):
            self.block(index)[field] = word

    def _move(self, target: Int, source: Int) -> None:
        self._write(target, *(self.block(source)[field] for field in range(BLOCK_WORDS)))

    def reset(self) -> None:
        self._write(0, 0, self.registers[bytecode.ARENA_START], COUNTLESS)
        self._write(1, self.registers[bytecode.ARENA_END], 0, COUNTLESS)
        self.registers[BLOCK_COUNT] = 2

    def rounded(self, count: Int) -> Int:
        """Rounds a byte count up to the alignment.

        An empty tensor takes room too, because an address must identify one block.
        """
        bounded = self.f.min(self.f.max(count, 1), _MOST_BYTES)
        return (bounded + (ALIGNMENT - 1)) // ALIGNMENT * ALIGNMENT

    def first_gap(self, size: Int) -> Int:
        """Returns the index of the block after the first gap that fits, or else the block count."""
        f, index = self.f, self.f.variable(self.f.integer(1))
        with f.forever() as searching:
            searching.leave_if(index.value >= self.registers[BLOCK_COUNT])
            gap = self.block(index.value)[START] - self.block(index.value - 1)[END]
            searching.leave_if(gap >= size)
            index.value += 1
        return index.value

    def insert(self, index: Int, size: Int) -> Int:
        """Inserts a block with one owner before block `index`, and returns its address."""
        f, registers = self.f, self.registers
        count, start = registers[BLOCK_COUNT], self.block(index - 1)[END]
        for moved in f.range(0, count - index):
            self._move(count - moved, count - moved - 1)
        self._write(index, start, start + size, 1)
        registers[BLOCK_COUNT] = count + 1
        is_higher = start + size > registers[bytecode.HIGH_WATER]
        with f.when(is_higher & (start < registers[bytecode.ARENA_END])):
            registers[bytecode.HIGH_WATER] = start + size
        return start

    def find(self, address: Int) -> Int:
        """Returns the index of the block that starts at `address`.

        An address outside the arena gives block 0, which is never released.
        """
        f, index = self.f, self.f.variable(self.registers[BLOCK_COUNT] - 1)
        with f.forever() as searching:
            index.value -= 1
            searching.leave_if(
                index.value.equals(0) | self.block(index.value)[START].equals(address)
            )
        return index.value

    def retain(self, address: Int) -> None:
        self.block(self.find(address))[OWNERS] += 1

    def release(self, address: Int) -> None:
        index, last = self.find(address), self.registers[BLOCK_COUNT] - 1
        self.block(index)[OWNERS] = owners = self.block(index)[OWNERS] - 1
        with self.f.when(owners.equals(0)):
            for later in self.f.range(index, last):
                self._move(later, later + 1)
            self.registers[BLOCK_COUNT] = last
