"""Splits a transposed convolution into several ordinary ones.

Along an axis, output p takes tap t of input i when p + padding = i * stride + t * dilation. So the
outputs with one remainder of (p + padding) by the stride, a phase, share their taps and form an
ordinary convolution. Each phase is a launch, and no work is spent on inserted zeros.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

from pirlite.codegen.launch import KernelCall
from pirlite.dialects.pd_op.convolution import Conv2dTranspose
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import possible
from pirlite.runtime.dtypes import Array

MOST_PHASES = 1024
T = TypeVar("T")


class Phase:
    """The outputs along one axis that have the same remainder, and the taps that reach them."""

    def __init__(self, window: Window, remainder: int) -> None:
        self.window, self.remainder = window, remainder
        taps = reversed(range(window.taps))  # a later tap reads an earlier input
        self.taps = [tap for tap in taps if tap * window.dilation % window.stride == remainder]
        self.dilation = window.dilation // math.gcd(window.dilation, window.stride)

    def place(self, size: int) -> tuple[int, int]:
        """The phase's first output position, and how far before the input its window starts."""
        window, (padding, _) = self.window, self.window.padding(size)
        first = (self.remainder - padding) % window.stride
        reach = self.taps[0] * window.dilation if self.taps else 0
        return first, (reach - first - padding) // window.stride


def phases_of(op: Conv2dTranspose, filter: Array) -> Iterator[tuple[Phase, Phase, Array]]:
    """Yields each pair of a vertical and a horizontal phase, with the pair's filter.

    The filter is [groups, rows, columns, inputs, outputs].
    """
    grouped = filter.reshape(op.groups, -1, *filter.shape[1:]).transpose(0, 3, 4, 1, 2)
    phases = ([Phase(w, r) for r in range(w.stride)] for w in op.windows(filter.shape))
    for down, across in itertools.product(*phases):
        yield down, across, grouped[:, down.taps][:, :, across.taps]


def phases_that_write(
    phases: Iterable[tuple[Phase, Phase, T]], call: KernelCall
) -> Iterator[tuple[tuple[Phase, Phase, T], tuple[int, int], tuple[int, int]]]:
    """Each phase that may have outputs in the call, with its padding and its first output."""
    (_, height, width, _), (_, out_height, out_width, _) = call.inputs[0].shape, call.output.shape
    for phase in phases:
        (row, top), (column, left) = phase[0].place(height), phase[1].place(width)
        if possible((row < out_height) & (column < out_width)):
            yield phase, (top, left), (row, column)
