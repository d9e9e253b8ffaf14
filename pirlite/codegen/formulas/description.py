"""Describes what a fused kernel computes. Equal descriptions share one compiled kernel."""

import enum
import functools
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import attrs

from pirlite.codegen.formulas.graph import FormulaNode


class Extent(enum.IntEnum):
    """How often a value changes as the kernel walks its rows."""

    ONCE = 0
    ROW = 1
    ELEMENT = 2


class Port(NamedTuple):
    """An input or an output. Its node has the dtype that is in memory."""

    node: int
    extent: Extent


class Sweep(NamedTuple):
    """One pass along a row, which computes some of the reductions."""

    reductions: list[int]
    spilled: int | None
    """A node that the sweep stores in `Description.spill_output`, for later sweeps to reload."""


@attrs.frozen(cache_hash=True, slots=False)
class Description:
    """The formula of a fused kernel: a graph of scalar nodes, with its inputs and outputs."""

    nodes: tuple[FormulaNode, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @functools.cached_property
    def extents(self) -> list[Extent]:
        extents: list[Extent] = []
        for node in self.nodes:
            if node.primitive == "input":
                extents.append(self.inputs[node.detail].extent)
            elif node.primitive in ("reduce", "length"):
                extents.append(Extent.ROW)
            else:
                extents.append(max((extents[x] for x in node.operands), default=Extent.ONCE))
        return extents

    @functools.cached_property
    def externs(self) -> list[str]:
        return list(dict.fromkeys(x.detail for x in self.nodes if x.primitive == "extern"))

    @functools.cached_property
    def spill_output(self) -> int | None:
        """An output whose row is free until the last sweep writes it."""
        ports = enumerate(self.outputs)
        return next((index for index, port in ports if port.extent is Extent.ELEMENT), None)

    @functools.cached_property
    def sweeps(self) -> list[Sweep]:
        """The sweeps that reduce. A last sweep, which writes the outputs, is not listed."""
        depths: list[int] = []
        for node in self.nodes:
            below = max((depths[x] for x in node.operands), default=0)
            depths.append(below + (node.primitive == "reduce"))
        reductions = [x for x, node in enumerate(self.nodes) if node.primitive == "reduce"]
        rounds = [[x for x in reductions if depths[x] == n + 1] for n in range(max(depths))]
        reduced = [[self.nodes[x].operands[0] for x in each] for each in rounds]
        written = [port.node for port in self.outputs]
        return [
            Sweep(each, self._worth_spilling(reduced[index], [written, *reduced[index + 1 :]]))
            for index, each in enumerate(rounds)
        ]

    def _worth_spilling(self, now: list[int], later: list[list[int]]) -> int | None:
        """The costliest value of this sweep that a later one would compute again."""
        if self.spill_output is None:
            return None
        dtype = self.nodes[self.outputs[self.spill_output].node].dtype
        shared = self._work_for(now) & self._work_for(x for each in later for x in each)
        costs = {
            x: len(self._work_for([x])) for x in sorted(shared) if self.nodes[x].dtype == dtype
        }
        return max((x for x in costs if costs[x] > 2), key=costs.__getitem__, default=None)

    def _work_for(self, roots: Iterable[int]) -> set[int]:
        """Returns the nodes that `roots` need and that are computed for each element."""
        found, waiting = set(), list(roots)
        while waiting:
            position = waiting.pop()
            if position not in found and self.extents[position] is Extent.ELEMENT:
                found.add(position)
                waiting += self.nodes[position].operands
        return found

    def needed_for(self, position: int, known: Container[int]) -> list[int]:
        """Returns the nodes to compute for `position`, in order, without those in `known`."""
        needed, waiting = set[int](), [position]
        while waiting:
            if (each := waiting.pop()) not in known and each not in needed:
                needed.add(each)
                waiting += self.nodes[each].operands
        return sorted(needed)

    def uniform_operands(self, roots: Sequence[int]) -> list[int]:
        """Returns the nodes that `roots` read and that are constant along the row."""
        operands = (x for each in self._work_for(roots) for x in self.nodes[each].operands)
        return sorted({x for x in (*roots, *operands) if self.extents[x] < Extent.ELEMENT})

    @functools.cached_property
    def cost(self) -> int:
        """Rough cycles for a vector of elements."""
        calls = sum(node.primitive in ("libm", "extern") for node in self.nodes)
        return self.extents.count(Extent.ELEMENT) // 2 + len(self.outputs) + 1 + 100 * calls
