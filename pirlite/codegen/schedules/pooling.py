"""Pooling in NHWC. The op's own tables say where each window lies, so one kernel serves all."""

from collections.abc import Iterator

import numpy as np

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.math import VectorMath
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.base import Plain, ceil_div
from pirlite.codegen.values import Vector
from pirlite.dialects.pd_op.pooling import Pool2d, Spans
from pirlite.ir.types import Size
from pirlite.kernels.launch import Buffer, Call, Launch

_VECTORS = 4
_LARGE_WINDOW = 128


def _pooling(k: KernelBuilder, fixed_channels: Size, is_max: bool) -> None:
    """A task is an output row."""
    x, out = k.buffers("x", "out")
    down, across = k.tables("down", "across")
    height, width, out_height, out_width = k.sizes("height", "width", "out_height", "out_width")
    channels = k.size("channels", fixed_channels)
    combine = VectorMath(k).maximum if is_max else Vector.__add__

    for task in k.tasks():
        image, row = k.unravel(task, [0, out_height])
        top, bottom, tall = (down[row * 3 + field] for field in range(3))
        for column in k.range(0, out_width):
            left, right, wide = (across[column * 3 + field] for field in range(3))
            for channel, count in k.chunks(channels, _VECTORS * k.lanes):
                offsets = range(0, count if isinstance(count, int) else _VECTORS * k.lanes, k.lanes)
                totals = {at: k.variable(k.constant(-np.inf if is_max else 0.0)) for at in offsets}
                for y in k.range(top, bottom):
                    for x0 in k.range(left, right):
                        source = x + ((image * height + y) * width + x0) * channels + channel
                        for at, total in totals.items():
                            total.value = combine(total.value, k.load(source + at, count - at))
                target = out + (task * out_width + column) * channels + channel
                for at, total in totals.items():
                    result = total.value if is_max else total.value / k.to_floats(tall * wide)
                    k.store(target + at, result, count - at)


class Pooling(Plain):
    def __init__(self, op: Pool2d, compile: Compiler) -> None:
        self.op, self.lanes = op, compile.target.lanes
        self.kernel = compile(_pooling, op.x.shape[3], op.pooling_type == "max")

    def launches(self, call: Call) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        batch, height, width, channels = x.shape
        down, across = self.op.spans(0, height), self.op.spans(1, width)
        if _longest(down) * _longest(across) < _LARGE_WINDOW:
            yield self._launch(x, out, down, across)
            return
        # Across and then down: the rows go to many threads, and each sum stays short.
        rows = call.scratch((batch, height, out.shape[2], channels))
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


def _longest(spans: Spans) -> int:
    return int((spans.ends - spans.starts).max())


def _one_each(size: int) -> Spans:
    starts = np.arange(size, dtype=np.int64)
    return Spans(starts, starts + 1, np.ones_like(starts))
