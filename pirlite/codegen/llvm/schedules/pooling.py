"""Pooling in NHWC. The op's own tables say where each window lies, so one kernel serves all."""

import math
from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.function import Variable
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.codegen.sizes import ceil_div
from pirlite.dialects.pd_op.pooling import Pool2d, Spans
from pirlite.dialects.pd_op.reductions import Max, Mean, Reduction, Sum
from pirlite.ir.types import Size, product
from pirlite.runtime.dtypes import FLOAT32

_VECTORS = 4
_LARGE_WINDOW = 128
_RUN = 256


def _pooling(k: KernelBuilder, fixed_channels: Size, is_max: bool) -> None:
    """A task is an output row."""
    x, out = k.buffers("x", "out")
    down, across = k.tables("down", "across")
    height, width, out_height, out_width = k.sizes("height", "width", "out_height", "out_width")
    channels = k.size("channels", fixed_channels)
    nothing = k.constant(-np.inf if is_max else 0.0)

    def combine(total: Vector, x: Vector) -> Vector:
        """A maximum is NaN if either is."""
        return k.select((x > total) | (x != x), x, total) if is_max else total + x

    def reduce(start: Floats, rows: Int, columns: Int, count: Index) -> dict[int, Variable[Vector]]:
        """A few vectors of channels, by offset. Long sums go in runs, which keeps them accurate."""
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
        top, bottom, tall = (down[row * 3 + field] for field in range(3))
        for column in k.range(0, out_width):
            left, right, wide = (across[column * 3 + field] for field in range(3))
            corner = x + ((image * height + top) * width + left) * channels
            target = out + (task * out_width + column) * channels
            for channel, count in k.chunks(channels, _VECTORS * k.lanes):
                totals = reduce(corner + channel, bottom - top, right - left, count)
                for at, total in totals.items():
                    result = total.value if is_max else total.value / k.to_floats(tall * wide)
                    k.store(target + channel + at, result, count - at)


class PoolSchedule(PlainSchedule):
    def __init__(self, op: Pool2d, compile: Compiler) -> None:
        self.lanes = compile.target.lanes
        self.kernel = compile(_pooling, op.x.shape[3], op.pooling_type == "max")

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,) = call.inputs
        spans = call.op.spans(0, x.shape[1]), call.op.spans(1, x.shape[2])
        return self.pool(call, x, call.output, *spans)

    def pool(
        self, call: KernelCall, x: Buffer, out: Buffer, down: Spans, across: Spans
    ) -> Iterator[Launch]:
        batch, height, _, channels = x.shape
        divides_by_zero = not across.divisors.all()  # a second pass could lose that NaN
        if _longest(down) * _longest(across) < _LARGE_WINDOW or divides_by_zero:
            yield self._launch(x, out, down, across)
            return
        # Across and then down: the rows go to many threads, and each sum stays short.
        rows = call.scratch((batch, height, out.shape[2], channels), FLOAT32)
        yield self._launch(x, rows, _one_each(height), across)
        yield self._launch(rows, out, down, _one_each(out.shape[2]))

    def _launch(self, x: Buffer, out: Buffer, down: Spans, across: Spans) -> Launch:
        batch, out_height, out_width, channels = out.shape
        window = _longest(down) * _longest(across)
        return self.kernel.launch(
            batch * out_height,
            out_width * ceil_div(channels, self.lanes) * (window + 4),
            x=x,
            out=out,
            down=np.stack(down, axis=1),
            across=np.stack(across, axis=1),
            height=x.shape[1],
            width=x.shape[2],
            out_height=out_height,
            out_width=out_width,
            channels=channels,
        )


class ReductionSchedule(PoolSchedule):
    """A sum, mean or maximum over neighbouring axes before the last is one window."""

    def __init__(self, op: Reduction, compile: Compiler) -> None:
        self.lanes, self.axes = compile.target.lanes, sorted(op.axes(len(op.x.shape)))
        self.kernel = compile(
            _pooling, product(op.x.shape[self.axes[-1] + 1 :]), isinstance(op, Max)
        )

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
        divisors = sizes if isinstance(call.op, Mean) else (1, 1)
        spans = (
            Spans(*np.array([[0], [n], [d]], np.int64))
            for n, d in zip(sizes, divisors, strict=True)
        )
        out = Buffer(call.output.storage, (outer, 1, 1, inner))
        return self.pool(call, Buffer(x.storage, (outer, *sizes, inner)), out, *spans)


def _longest(spans: Spans) -> int:
    return int((spans.ends - spans.starts).max())


def _one_each(size: int) -> Spans:
    starts = np.arange(size, dtype=np.int64)
    return Spans(starts, starts + 1, np.ones_like(starts))
