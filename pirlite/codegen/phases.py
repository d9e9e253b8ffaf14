"""A transposed convolution as several ordinary ones.

Along an axis, output p takes tap t of input i when p + padding = i * stride + t * dilation. So the
outputs with one remainder of (p + padding) by the stride, a phase, share their taps and form an
ordinary convolution. Each phase is a launch, and no work is spent on inserted zeros.
"""

import itertools
import math
from collections.abc import Iterator

from pirlite.dialects.pd_op.convolution import Conv2dTranspose
from pirlite.dialects.pd_op.image import Window
from pirlite.runtime.dtypes import Array

MOST_PHASES = 1024


class Phase:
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
    """Down, across, and their filter as [groups, rows, columns, inputs, outputs]."""
    grouped = filter.reshape(op.groups, -1, *filter.shape[1:]).transpose(0, 3, 4, 1, 2)
    phases = ([Phase(w, r) for r in range(w.stride)] for w in op.windows(filter.shape))
    for down, across in itertools.product(*phases):
        yield down, across, grouped[:, down.taps][:, :, across.taps]
