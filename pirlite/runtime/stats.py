"""This module defines the statistics that a call reports."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Stats:
    """The statistics of a call, as `CompiledProgram.stats` and `InterpreterCore.stats` give them.

    Constants, views and shape arithmetic are not counted, unless the arithmetic needs a kernel.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [2])), "y")
        >>> run = pl.compile(b.program, opt=0)
        >>> _ = run({"x": [-1, 1]})
        >>> run.stats.launches, run.stats.fallback_ops
        (1, ['pd_op.relu'])
    """

    kernels_compiled: int = 0
    """The number of kernels compiled for this program so far, without those found in a cache."""
    launches: int = 0
    """The number of launches of native kernels, NumPy kernels and engines in the call."""
    fallback_ops: list[str] = field(default_factory=list)
    """The names of the ops that ran on NumPy kernels in the call, each listed once."""
    ops_by_place: dict[str, int] = field(default_factory=dict)
    """The number of ops that ran on each place, such as `{"cpu": 40}`.

    Each op of a fusion group counts. An engine's ops count under the engine's name.
    """
    copies: int = 0
    """The number of copies between the host and a device in the call."""
    recompilations: int = field(default=0, repr=False)
    """How often so far the program was compiled again, because a call changed a value's rank."""
    narrow_products: int = field(default=0, repr=False)
    """How many matmuls and convolutions ran in int16, as `precision="high"` allows."""

    def add(self, other: "Stats", times: int = 1) -> None:
        self.launches += other.launches * times
        self.copies += other.copies * times
        self.narrow_products += other.narrow_products * times
        self.fallback_ops += [name for name in other.fallback_ops if name not in self.fallback_ops]
        for place, count in other.ops_by_place.items():
            self.ops_by_place[place] = self.ops_by_place.get(place, 0) + count * times

    def add_to(self, total: "Stats") -> "Stats":
        total.add(self)
        return total


class CallStats:
    """Counts how often each piece of work ran. The totals are computed only on demand."""

    def __init__(self) -> None:
        self._entries: dict[int, list[Any]] = {}

    def count(self, stats: Stats) -> None:
        self._entries.setdefault(id(stats), [stats, 0])[1] += 1

    def add_to(self, total: Stats) -> Stats:
        for stats, times in self._entries.values():
            total.add(stats, times)
        return total
