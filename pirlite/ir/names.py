"""This module names values for the text form, and keeps those names stable across passes."""

import itertools
from collections.abc import Iterator

from xdsl.ir import Block

from pirlite.ir.op import Op, ops_of
from pirlite.ir.value import Value


def values_in(block: Block) -> Iterator[Value]:
    """Yields the block's values in text order, including those inside branches and bodies."""
    yield from map(Value, block.args)
    for op in ops_of(block):
        yield from op.outputs
        for inner in op.blocks:
            yield from values_in(inner)


def numbered(block: Block) -> dict[Value, str]:
    """Names the block's values %0, %1 and so on, in text order."""
    return {value: f"%{number}" for number, value in enumerate(values_in(block))}


def heading(op: Op, names: dict[Value, str]) -> str:
    """Returns the start of the op's line in the text, such as "%3 = pd_op.relu"."""
    results = ", ".join(names[value] for value in op.outputs if value in names)
    return f"{results} = {op.name}" if results else op.name


class Journal:
    """A record of what a pass did. A program logs replacements here while its `journal` is set."""

    def __init__(self) -> None:
        self.successors: dict[Value, Value] = {}
        self.misses: dict[tuple[str, Op], str] = {}
        """The reason why a rewrite left an op alone, by the rewrite's name and the op."""

    def note_successor(self, old: Value, new: Value) -> None:
        self.successors.pop(new, None)  # `new` is in use again; this prevents a cycle
        self.successors[old] = new

    def latest(self, value: Value) -> Value:
        """Follows the replacements of `value` to the value that its users read now."""
        while value in self.successors:
            value = self.successors[value]
        return value


class LastingNames:
    """Value names that stay the same while passes run, whereas printing would renumber them."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.names = numbered(block)
        self._numbers = itertools.count(len(self.names))

    def follow(self, journal: Journal, *, name_the_rest: bool = True) -> None:
        """Updates the names after a pass. A new value takes the name of the one it replaced."""
        live = dict.fromkeys(values_in(self.block))
        names = {value: name for value, name in self.names.items() if value in live}
        for value, name in self.names.items():
            if value not in live and (heir := journal.latest(value)) in live:
                names.setdefault(heir, name)
        for value in live if name_the_rest else ():
            if value not in names:
                names[value] = f"%{next(self._numbers)}"
        self.names = names
