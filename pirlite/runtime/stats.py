"""What a call did."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Stats:
    """Constants, views and shape arithmetic are in no figure."""

    kernels_compiled: int = 0
    """So far, for this program. Code that was taken from a cache is not counted."""
    launches: int = 0
    """Of native kernels, NumPy kernels and engines. This and the rest are of one call."""
    fallback_ops: list[str] = field(default_factory=list)
    """The names of the ops that ran on NumPy kernels, each once."""
    ops_by_place: dict[str, int] = field(default_factory=dict)
    """A fusion group counts its ops, and so does an engine, under its own name."""
    copies: int = 0
    """Between the host and a device."""
    recompilations: int = field(default=0, repr=False)
    """So far: how often a call that changed a value's rank had the program compiled again."""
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
    """Notes how often each piece of work ran. The sums wait until someone asks for them."""

    def __init__(self) -> None:
        self._entries: dict[int, list[Any]] = {}

    def count(self, stats: Stats) -> None:
        self._entries.setdefault(id(stats), [stats, 0])[1] += 1

    def add_to(self, total: Stats) -> Stats:
        for stats, times in self._entries.values():
            total.add(stats, times)
        return total
