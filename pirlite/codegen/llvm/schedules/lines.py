"""For kernels that walk along one axis. Neighbouring lines go side by side, one in each lane."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pirlite.codegen.launch import Launch
from pirlite.codegen.llvm.compiler import CompiledKernel
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.items import each_item_in_rows, share_items
from pirlite.codegen.llvm.values import Int
from pirlite.ir.sizes import ceil_div, possible

_WIDTHS = 16, 4, 1
"""A strip of 16 float32 is a cache line."""


class Lines(NamedTuple):
    """A tensor as three axes, of which the middle one is walked."""

    outer: int
    length: int
    inner: int

    @staticmethod
    def of(shape: Sequence[int], first: int, end: int) -> "Lines":
        """Along the axes from `first` to before `end`, taken as one."""
        return Lines(*map(math.prod, (shape[:first], shape[first:end], shape[end:])))

    def launches(
        self, kernel: Callable[[int], CompiledKernel], least: int = 1, **given: Any
    ) -> Iterator[Launch]:
        """Of the kernel for the widest strip that fits, if `inner` is at least `least`."""
        is_left = self.inner >= least
        for width in _WIDTHS:
            if possible(is_chosen := is_left & (self.inner >= width)):
                strips = ceil_div(self.inner, width)
                tasks, cycles, items = share_items(self.outer * strips, 10 + 4 * self.length)
                sizes = {"length": self.length, "inner": self.inner, "strips": strips}
                launch = kernel(width).launch(tasks, cycles, **sizes, **items, **given)
                yield launch.only_if(is_chosen)
            is_left &= self.inner < width


class Strips:
    def __init__(self, k: KernelBuilder, width: int) -> None:
        self.k, self.width = k, width
        self.length, self.inner, self._strips = k.sizes("length", "inner", "strips")

    def __iter__(self) -> Iterator[tuple[Int, Int]]:
        """Each strip's place on the outer and the inner axis. The last overlaps, with no mask."""
        for _, outer, strip in each_item_in_rows(self.k, self._strips):
            yield outer, self.k.min(strip * self.width, self.inner - self.width)
