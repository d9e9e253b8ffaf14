"""Supports kernels that iterate along one axis, with neighbouring lines in neighbouring lanes."""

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
    """A tensor viewed as three axes. A line runs along the middle axis."""

    outer: int
    length: int
    inner: int

    @staticmethod
    def of(shape: Sequence[int], first: int, end: int) -> "Lines":
        """Returns the view whose middle axis merges the axes `first` to `end - 1`."""
        return Lines(*map(math.prod, (shape[:first], shape[first:end], shape[end:])))

    def launches(
        self, kernel: Callable[[int], CompiledKernel], least: int = 1, **given: Any
    ) -> Iterator[Launch]:
        """Yields the launch of `kernel(width)` for the widest strip that fits in `inner`.

        Nothing is launched if `inner` is less than `least`.
        """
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
    """Emits the loop over strips, each of which is `width` neighbouring lines."""

    def __init__(self, k: KernelBuilder, width: int) -> None:
        self.k, self.width = k, width
        self.length, self.inner, self._strips = k.sizes("length", "inner", "strips")

    def __iter__(self) -> Iterator[tuple[Int, Int]]:
        """Yields each strip's outer and inner index. The last strip overlaps, to avoid a mask."""
        for _, outer, strip in each_item_in_rows(self.k, self._strips):
            yield outer, self.k.min(strip * self.width, self.inner - self.width)
