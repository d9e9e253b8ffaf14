"""The NHWC pooling kernel, for sliding, adaptive and global windows, and for some reductions."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.function import Variable
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.dialects.pd_op.pooling import Pool2d, Tiling
from pirlite.dialects.pd_op.reductions import Max, Mean, Reduction, Sum
from pirlite.ir.sizes import ceil_div, minimum, negated, possible, proven
from pirlite.ir.types import product
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import Size

_VECTORS = 4
_LARGE_WINDOW = 128
_RUN = 256


_Kind: TypeAlias = Literal["max", "sum", "mean", "mean with padding"]


class _Windows(NamedTuple):
    """The windows along one axis. Window i covers (i * step + [0, reach)) // parts - padding."""

    size: int
    number: int
    step: int
    reach: int
    parts: int = 1
    padding: int = 0

    @staticmethod
    def of(tiling: Tiling, size: int, number: int) -> "_Windows":
        if tiling.is_adaptive:
            return _Windows(size, number, size, size + number - 1, number)
        window = tiling.window
        return _Windows(size, number, window.stride, window.taps, 1, window.padding(size)[0])

    @staticmethod
    def one_each(size: int) -> "_Windows":
        return _Windows(size, size, 1, 1)

    @property
    def longest(self) -> int:
        return minimum(self.reach // self.parts, self.size)

    @property
    def all_have_elements(self) -> bool:
        last = (self.number - 1) * self.step // self.parts - self.padding
        return (self.reach > self.padding) & (last < self.size)


def _span(k: KernelBuilder, windows: Sequence[Int], index: Int, kind: _Kind) -> list[Int]:
    """Returns a window's start and end in the input, and the divisor of its mean."""
    size, _, step, reach, parts, padding = windows
    first, last = k.variable(index * step), k.variable(index * step + reach)
    with k.when(parts.differs(1)):
        first.value, last.value = first.value // parts, last.value // parts
    # Paddle counts the leading padding on both sides, even when the two differ.
    padded = first.value - padding, k.min(last.value - padding, size + padding)
    start, end = (k.min(k.max(each, 0), size) for each in padded)
    return [start, end, end - start if kind == "mean" else padded[1] - padded[0]]


def _pooling(k: KernelBuilder, fixed_channels: Size, kind: _Kind) -> None:
    """Emits the kernel. A task is an output row."""
    x, out = k.buffers("x", "out")
    down, across = (k.size_list(name, len(_Windows._fields)) for name in ("down", "across"))
    (height, out_height), (width, out_width), is_max = down[:2], across[:2], kind == "max"
    channels = k.size("channels", fixed_channels)
    nothing = k.constant(-np.inf if is_max else 0.0)

    def combine(total: Vector, x: Vector) -> Vector:
        """Adds `x` to the total, or takes their maximum, which propagates NaN."""
        return k.select((x > total) | (x != x), x, total) if is_max else total + x

    def reduce(start: Floats, rows: Int, columns: Int, count: Index) -> dict[int, Variable[Vector]]:
        """Reduces one window for a few vectors of channels, and returns the totals by offset.

        Long sums are split into runs, which keeps them accurate.
        """
        offsets = range(0, count if isinstance(count, int) else _VECTORS * k.lanes, k.lanes)
        totals = {at: k.variable(nothing) for at in offsets}
        for top in k.range(0, rows, _RUN):
            for left in k.range(0, columns, _RUN):
                parts = {at: k.variable(nothing) for at in offsets}
                for y in k.range(top, k.min(top + _RUN, rows)):
                    line = start + (y * width + left) * channels, channels
                    for (source,) in k.walk(k.min(columns - left, _RUN), line):
                        for at, part in parts.items():
                            part.value = combine(part.value, k.load(source + at, count - at))
                for at, total in totals.items():
                    total.value = combine(total.value, parts[at].value)
        return totals

    for task in k.tasks():
        image, row = k.unravel(task, [out_height])
        top, bottom, tall = _span(k, down, row, kind)
        for column in k.range(0, out_width):
            left, right, wide = _span(k, across, column, kind)
            corner = x + ((image * height + top) * width + left) * channels
            target = out + (task * out_width + column) * channels
            for channel, count in k.chunks(channels, _VECTORS * k.lanes):
                totals = reduce(corner + channel, bottom - top, right - left, count)
                for at, total in totals.items():
                    result = (
                        total.value / k.to_floats(tall * wide) if "mean" in kind else total.value
                    )
                    k.store(target + channel + at, result, count - at)


class PoolSchedule(PlainSchedule):
    def __init__(self, op: Pool2d, compile: Compiler) -> None:
        self.lanes = compile.target.lanes
        mean = "mean" if op.exclusive else "mean with padding"
        self.kernel = compile(_pooling, op.x.shape[3], "max" if op.pooling_type == "max" else mean)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        windows = map(_Windows.of, map(call.op.tiling, (0, 1)), x.shape[1:3], out.shape[1:3])
        return self.pool(call, x, out, *windows)

    def pool(
        self, call: KernelCall, x: Buffer, out: Buffer, down: _Windows, across: _Windows
    ) -> Iterator[Launch]:
        batch, height, _, channels = x.shape
        # An empty window gives a NaN, which a second pass could lose.
        is_large = (down.longest * across.longest >= _LARGE_WINDOW) & across.all_have_elements
        if not proven(is_large):
            yield self._launch(x, out, down, across).only_if(negated(is_large))
        if possible(is_large):
            # Pooling across and then down spreads the rows over threads, and keeps sums short.
            rows = call.scratch((batch, height, across.number, channels), FLOAT32)
            yield self._launch(x, rows, _Windows.one_each(height), across).only_if(is_large)
            yield self._launch(rows, out, down, _Windows.one_each(across.number)).only_if(is_large)

    def _launch(self, x: Buffer, out: Buffer, down: _Windows, across: _Windows) -> Launch:
        batch, out_height, out_width, channels = out.shape
        return self.kernel.launch(
            batch * out_height,
            out_width * ceil_div(channels, self.lanes) * (down.longest * across.longest + 4),
            x=x,
            out=out,
            down=list(down),
            across=list(across),
            channels=channels,
        )


class WindowReductionSchedule(PoolSchedule):
    """Runs a sum, mean or maximum over adjacent axes, before the last, as one pooling window."""

    def __init__(self, op: Reduction, compile: Compiler) -> None:
        self.lanes, self.axes = compile.target.lanes, sorted(op.axes(len(op.x.shape)))
        kind = "max" if isinstance(op, Max) else "mean" if isinstance(op, Mean) else "sum"
        self.kernel = compile(_pooling, product(op.x.shape[self.axes[-1] + 1 :]), kind)

    @staticmethod
    def accepts(op: Reduction) -> bool:
        rank = len(op.x.shape)
        if not isinstance(op, Sum | Mean | Max) or op.result.dtype != FLOAT32 or rank < 2:
            return False
        axes = op.axes(rank)
        return max(axes) - min(axes) < len(axes) and max(axes) < rank - 1

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), first, end = call.inputs, self.axes[0], self.axes[-1] + 1
        outer, inner = math.prod(x.shape[:first]), math.prod(x.shape[end:])
        sizes = x.shape[first], math.prod(x.shape[first + 1 : end])
        windows = (_Windows(size, 1, size, size) for size in sizes)
        out = Buffer(call.output.storage, (outer, 1, 1, inner))
        return self.pool(call, Buffer(x.storage, (outer, *sizes, inner)), out, *windows)
