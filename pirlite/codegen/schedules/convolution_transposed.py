"""Transposed convolutions in NHWC.

Along an axis, output p takes tap t of input i when p + padding = i * stride + t * dilation. So the
outputs with one remainder of (p + padding) by the stride, a phase, share their taps and form an
ordinary convolution. Each phase is a launch, and no work is spent on inserted zeros.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.anchored import Anchor, Epilogue
from pirlite.codegen.schedules.convolution import Convolver
from pirlite.codegen.schedules.filters import constant_filter, has_usable_filter
from pirlite.dialects.pd_op.convolution import Conv2dTranspose
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.value import Value
from pirlite.kernels.launch import Buffer, Call, Launch


class _Phase:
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


class TransposedSchedule(Anchor):
    def __init__(
        self, op: Conv2dTranspose, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        self.strides = op.strides
        grouped = filter.reshape(op.groups, -1, *filter.shape[1:]).transpose(0, 3, 4, 1, 2)
        phases = ([_Phase(w, r) for r in range(w.stride)] for w in op.windows(filter.shape))
        self.phases = []
        for down, across in itertools.product(*phases):
            taps = grouped[:, down.taps][:, :, across.taps]
            convolver = Convolver(taps, (1, 1), (down.dilation, across.dilation), epilogue, compile)
            self.phases.append((down, across, convolver))

    @staticmethod
    def accepts(op: Conv2dTranspose, operands: Sequence[Value]) -> bool:
        return has_usable_filter(operands) and math.prod(op.strides) <= 1024

    def launches(self, call: Call, extras: Sequence[Buffer]) -> Iterator[Launch]:
        _, height, width, _ = call.inputs[0].shape
        _, out_height, out_width, _ = call.output.shape
        for down, across, convolver in self.phases:
            (row, top), (column, left) = down.place(height), across.place(width)
            if row < out_height and column < out_width:
                yield convolver.launch(call, extras, (top, left), (row, column), self.strides)
