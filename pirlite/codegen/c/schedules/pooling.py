"""Schedules NHWC pooling from the op's tables. Threads share the rows of a large average."""

from collections.abc import Iterator

import numpy as np

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.emitter import constant
from pirlite.codegen.c.expressions import Expression
from pirlite.codegen.launch import KernelCall, Launch, Schedule
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType

_LARGE_WINDOW, _MOST_SHARERS = 64, 32


def _pooling(k: SourceBuilder, summed_in: DType | None) -> None:
    """Writes the kernel: an average summed in `summed_in`, or a maximum if that is None."""
    x, down, across = k.input("x"), k.input("down", INT64), k.input("across", INT64)
    out = k.output("out")
    (height, width), result = k.size_list("image", 2), k.size_list("result", 3)
    sharers = k.let(k.size("sharers"), INT32)
    items = k.let(k.let(k.threads) // sharers)
    rank, item = k.let(k.thread // items), k.let(k.block * items + k.thread % items)
    is_live = k.let(item < k.size("count"))
    image, row, column, channel = k.unravel(is_live.choose(item, 0), result)
    top, bottom, tall = (k.let(down[row * 3 + field]) for field in range(3))
    left, right, wide = (k.let(across[column * 3 + field]) for field in range(3))

    total = k.let(0, summed_in) if summed_in else k.let(constant(k, -np.inf, FLOAT32))
    for y in k.range(top + rank, bottom, sharers):
        for at in k.range(left, right):
            pixel = k.let(x[((image * height + y) * width + at) * result[2] + channel])
            is_larger = (pixel > total) | pixel.differs(pixel)  # a maximum is NaN if any is
            k.assign(total, total + pixel if summed_in else is_larger.choose(pixel, total))
    if summed_in:
        scratch, team = k.shared(k.threads, summed_in), (rank, sharers, items)
        total = k.across(total, Expression.__add__, scratch, team) / (tall * wide).to(summed_in)
    with k.when(is_live & rank.equals(0)):
        out[item] = total.to(FLOAT32)


class DevicePoolSchedule(Schedule):
    def __init__(self, op: Pool2d, compile: DeviceCompiler) -> None:
        widest = FLOAT64 if FLOAT64 in compile.toolchain.dtypes else FLOAT32
        self.op, self.is_average = op, op.pooling_type == "avg"
        self.kernel = compile(_pooling, widest if self.is_average else None)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out, threads = call.inputs, call.output, self.kernel.threads
        down, across = self.op.spans(0, x.shape[1]), self.op.spans(1, x.shape[2])
        tall, wide = (int((spans.ends - spans.starts).max()) for spans in (down, across))
        sharers = 1  # a maximum is never shared, as its order decides between 0.0 and -0.0
        if self.is_average and tall * wide >= _LARGE_WINDOW:
            sharers = min(2 ** (tall.bit_length() - 1), _MOST_SHARERS, threads)
        yield self.kernel.launch(
            ceil_div(out.size * sharers, threads),
            x=x,
            down=np.stack(down, axis=1),
            across=np.stack(across, axis=1),
            out=out,
            image=x.shape[1:],
            result=out.shape[1:],
            sharers=sharers,
            count=out.size,
        )
