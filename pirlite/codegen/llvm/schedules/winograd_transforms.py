"""Defines Winograd's transforms along one axis, where 6 multiplications give `7 - taps` outputs.

Inputs and taps are evaluated as polynomials at 0, ±A, ±B and infinity. These points lose less
accuracy than the usual ±1 and ±2, and their powers are exact in float32.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Vector
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import ceil_div, minimum
from pirlite.runtime.dtypes import Array

_A, _B, _POINTS = 0.625, 1.5, 6


@attrs.frozen
class Transform:
    """The transforms along one axis. A long or strided window is cut into pieces that add up.

    A piece's taps lie `stride` apart and a tile's outputs `dilation` apart, so both step through
    the input alike.
    """

    taps: int
    """The number of taps in a piece. With 1, nothing is transformed."""
    firsts: tuple[int, ...]
    """The first tap of each piece."""
    stride: int
    dilation: int

    @staticmethod
    def cheapest(window: Window) -> "Transform":
        def cut(taps: int) -> Transform:
            reach = taps * window.stride
            firsts = tuple(tap for tap in range(window.taps) if tap % reach < window.stride)
            return Transform(taps, firsts, window.stride, window.dilation)

        return min(map(cut, (1, 3, 4, 5)), key=lambda x: len(x.firsts) * x.points / x.outputs)

    @property
    def points(self) -> int:
        return 1 if self.taps == 1 else _POINTS

    @property
    def outputs(self) -> int:
        return self.points + 1 - self.taps

    def tile_count(self, size: int) -> int:
        period = self.outputs * self.dilation
        return size // period * self.dilation + minimum(size % period, self.dilation)

    def of_filter(self, first: int, count: int) -> Array:
        """Returns the matrix [points, count] that maps a window's taps to one piece's points."""
        rows = np.eye(self.taps)[[0] * self.points]
        if self.taps > 1:
            points = np.array([0, _A, -_A, _B, -_B])
            apart = points[:, None] - points + np.eye(len(points))
            powers = np.vander(points, self.taps, increasing=True) / apart.prod(1)[:, None]
            rows = np.vstack([powers, np.eye(self.taps)[-1]])
        matrix = np.zeros((self.points, count))
        there = min(self.taps, ceil_div(count - first, self.stride))
        matrix[:, first :: self.stride][:, :there] = rows[:, :there]
        return matrix

    def of_inputs(self, k: KernelBuilder, x: Sequence[Vector]) -> list[Vector]:
        if self.taps == 1:
            return list(x)
        ends = [
            k.fma(x[i], (_A * _B) ** 2, k.fma(x[i + 2], -(_A**2 + _B**2), x[i + 4])) for i in (0, 1)
        ]
        between = []
        for point, other in ((_A, _B), (_B, _A)):
            even, odd = k.fma(x[2], -(other**2), x[4]), k.fma(x[1], -(other**2), x[3])
            between += [k.fma(odd, point, even), k.fma(odd, -point, even)]
        return [ends[0], *between, ends[1]]

    def to_outputs(self, k: KernelBuilder, x: Sequence[Vector]) -> list[Vector]:
        if self.taps == 1:
            return list(x)
        at_a, at_b = (x[1] + x[2], x[1] - x[2]), (x[3] + x[4], x[3] - x[4])
        outputs = [x[0] + at_a[0] + at_b[0]]
        for power in range(1, self.outputs):
            a, b, is_last = at_a[power % 2], at_b[power % 2], power == self.outputs - 1
            outputs.append(
                k.fma(b, _B**power, k.fma(a, _A**power, x[5]) if is_last else a * _A**power)
            )
        return outputs
