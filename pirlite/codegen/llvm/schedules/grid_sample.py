"""The kernel of 2-D `grid_sample`. Each lane is a point, whose corners serve every channel."""

import itertools
from collections.abc import Iterator

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Int, Vector
from pirlite.dialects.pd_op.sampling import GridSample
from pirlite.ir.sizes import (
    ceil_div,
)

_POINTS = 64


def _grid_sample(k: KernelBuilder, is_nearest: bool, is_clamped: bool, aligns: bool) -> None:
    """Emits the kernel, with the reference's exact arithmetic. A task is a run of points."""
    x, grid, out = k.buffers("x", "grid", "out")
    channels, height, width, points, runs = k.sizes("channels", "height", "width", "points", "runs")
    pairs, zero = k.words_on_stack(k.lanes), k.constant(0.0)

    def neighbours(point: Vector, size: Int) -> list[tuple[Vector, Vector]]:
        last = k.to_floats(size - 1)
        at = (point + 1) * (last * 0.5) if aligns else (point + 1) * (k.to_floats(size) * 0.5) - 0.5
        if is_clamped:
            at = k.select(at < 0, zero, k.select(at > last, last, at))
        if is_nearest:
            return [(k.rounded("rint", at), at * 0 + 1)]
        below = k.rounded("floor", at)
        return [(below, below + 1 - at), (below + 1, at - below)]

    for task in k.tasks():
        image, run = k.unravel(task, [runs])
        for first in k.range(run * _POINTS, k.min((run + 1) * _POINTS, points), k.lanes):
            for lane in range(k.lanes):
                pairs[lane] = (image * points + k.min(first + lane, points - 1)) * 2
            down = neighbours(k.gather(grid + 1, pairs), height)
            corners = []
            for (row, tall), (column, wide) in itertools.product(
                down, neighbours(k.gather(grid, pairs), width)
            ):
                is_inside = (row >= 0) & (row < k.to_floats(height))
                is_inside &= (column >= 0) & (column < k.to_floats(width))
                safe_row, safe_column = (k.select(is_inside, each, zero) for each in (row, column))
                corners.append((k.offsets(safe_row, safe_column, width), is_inside, tall * wide))
            for plane in k.range(image * channels, (image + 1) * channels):
                total = zero
                for offsets, is_inside, share in corners:
                    read = k.gather(x + plane * height * width, offsets)
                    total += k.select(is_inside, read, zero) * share
                for is_whole in k.either(first + k.lanes <= points):
                    k.store(
                        out + (plane * points + first), total, None if is_whole else points - first
                    )


class GridSampleSchedule(PlainSchedule):
    def __init__(self, op: GridSample, compile: Compiler) -> None:
        fixed = op.mode == "nearest", op.padding_mode == "border", op.align_corners
        self.kernel = compile(_grid_sample, *fixed)

    @staticmethod
    def accepts(op: GridSample) -> bool:
        return len(op.x.shape) == 4 and op.padding_mode != "reflection"

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x, grid), out = call.inputs, call.output
        (batch, channels, height, width), points = x.shape, grid.shape[1] * grid.shape[2]
        runs = ceil_div(points, _POINTS)
        sizes = {"channels": channels, "height": height, "width": width, "points": points}
        cycles = _POINTS * 4 * (channels + 2)
        yield self.kernel.launch(batch * runs, cycles, x=x, grid=grid, out=out, runs=runs, **sizes)
