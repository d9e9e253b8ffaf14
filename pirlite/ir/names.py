"""What the text calls each value, and how a name follows its value through passes."""

import itertools
from collections.abc import Iterator

from xdsl.ir import Block

from pirlite.ir.op import Op, ops_of
from pirlite.ir.value import Value


def values_in(block: Block) -> Iterator[Value]:
    """In the order of the text, with those inside branches and bodies."""
    yield from map(Value, block.args)
    for op in ops_of(block):
        yield from op.outputs
        for inner in op.blocks:
            yield from values_in(inner)


def numbered(block: Block) -> dict[Value, str]:
    return {value: f"%{number}" for number, value in enumerate(values_in(block))}


def heading(op: Op, names: dict[Value, str]) -> str:
    """The start of the op's line in the text."""
    results = ", ".join(names[value] for value in op.outputs if value in names)
    return f"{results} = {op.name}" if results else op.name


class Journal:
    """What a pass did. A program writes in one while it has one."""

    def __init__(self) -> None:
        self.successors: dict[Value, Value] = {}
        self.misses: dict[tuple[str, Op], str] = {}
        """Why a rewrite, by name, left an op alone."""

    def note_successor(self, old: Value, new: Value) -> None:
        self.successors.pop(new, None)  # it is in use again, so no cycle can form
        self.successors[old] = new

    def latest(self, value: Value) -> Value:
        """The value that its users read now."""
        while value in self.successors:
            value = self.successors[value]
        return value


class LastingNames:
    """Names that stay as they are while passes run, where printing would number them again."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.names = numbered(block)
        self._numbers = itertools.count(len(self.names))

    def follow(self, journal: Journal, *, name_the_rest: bool = True) -> None:
        """A new value takes the name of the one that it replaced."""
        live = dict.fromkeys(values_in(self.block))
        names = {value: name for value, name in self.names.items() if value in live}
        for value, name in self.names.items():
            if value not in live and (heir := journal.latest(value)) in live:
                names.setdefault(heir, name)
        for value in live if name_the_rest else ():
            if value not in names:
                names[value] = f"%{next(self._numbers)}"
        self.names = names
