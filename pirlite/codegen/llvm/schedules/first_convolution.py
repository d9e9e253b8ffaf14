"""Computes convolutions of images with few channels, such as a network's first layer.

A `TapTable` would cost more than the multiplications. So a task copies its input between borders of
zeros, where the taps of a window's row are contiguous.
"""

from collections.abc import Iterator, Sequence

import attrs

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.filters import constant_filter, has_usable_filter
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.values import Floats, Int
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.image import Window
from pirlite.ir.sizes import ceil_div
from pirlite.ir.value import Value

_MOST_INPUTS, _MOST_TAPS, _MOST_STRIDE = 4, 7, 4
_TASK_TILES = 16
"""The tiles in a task. With the bounds above, a task's copy of its input fits on the stack."""


@attrs.frozen
class _FirstConvolutionForm:
    tile: RegisterTile
    inputs: int
    outputs: int
    down: Window
    across: Window

    @property
    def line(self) -> int:
        """The floats in one row of a task's copy."""
        pixels = _TASK_TILES * self.tile.rows
        return ((pixels - 1) * self.across.stride + self.across.taps) * self.inputs


def _copy_window(
    k: KernelBuilder, fixed: _FirstConvolutionForm, copy: Floats, place: Sequence[Int]
) -> None:
    (x,), (image, row, column) = k.buffers("x"), place
    height, width, top, left = k.sizes("height", "width", "top", "left")
    line, start = width * fixed.inputs, (column * fixed.across.stride - left) * fixed.inputs
    first = k.min(k.max(0 - start, 0), fixed.line)
    for tap in k.range(0, fixed.down.taps):
        y, target = row * fixed.down.stride + tap - top, copy + tap * fixed.line
        length = k.max(k.min(line - start, fixed.line) - first, 0)
        length = k.select(y.is_within(height), length, k.integer(0))
        with k.when(length < fixed.line):
            for at, count in k.vectors(fixed.line):
                k.store(target + at, k.constant(0.0), count)
        k.copy(target + first, x + ((image * height + y) * line + start + first), length)


def _first_convolution(k: KernelBuilder, fixed: _FirstConvolutionForm, epilogue: Epilogue) -> None:
    """Emits the kernel. A task is a block of one output row."""
    (packed,), (height,) = k.buffers("packed"), k.sizes("out_height")
    store, blocks, tile = declare_epilogue(k, epilogue), Blocks(k, fixed.tile), fixed.tile
    copy = k.floats_on_stack(fixed.down.taps * fixed.line)
    depth, step = fixed.across.taps * fixed.inputs, fixed.across.stride * fixed.inputs
    for line, first, end, panels in blocks.tasks():
        _copy_window(k, fixed, copy, [*k.unravel(line, [height]), first])
        for panel in k.range(*panels):
            column, size = panel * tile.columns, depth * tile.columns
            for width in blocks.widths(column, fixed.outputs):
                for pixels in blocks.tiles(first, end):
                    sums, corner = Accumulators(k, tile, width), copy + (pixels[0] - first) * step
                    walks = (corner, fixed.line), (packed + panel * fixed.down.taps * size, size)
                    for left, right in k.walk(fixed.down.taps, *walks):
                        sums.add([left + x * step for x in range(tile.rows)], right, depth)
                    # A pixel past the end is stored first, at the last pixel, which overwrites it.
                    starts = [(line * blocks.rows + x) * fixed.outputs for x in pixels]
                    for start, vector, at, count in reversed(list(sums.results(starts, column))):
                        store(vector, start, at, count)


class FirstConvolutionSchedule(EpilogueSchedule):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        filter = constant_filter(operands)
        outputs, inputs = filter.shape[:2]
        tile = RegisterTile.choose(compile.target, outputs)
        self.fixed = _FirstConvolutionForm(tile, inputs, outputs, *op.windows(filter.shape))
        self.packed = tile.pack(filter.transpose(2, 3, 1, 0).reshape(-1, outputs))
        self.kernel = compile(_first_convolution, self.fixed, epilogue)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        if op.groups != 1 or not has_usable_filter(operands):
            return False
        outputs, inputs, *_ = sizes = operands[1].tensor_type.sizes
        is_small = all(
            x.dilation == 1 and x.taps <= _MOST_TAPS and x.stride <= _MOST_STRIDE
            for x in op.windows(sizes)
        )
        return is_small and 0 < inputs <= _MOST_INPUTS and outputs > 0

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        fixed, x, (batch, height, width, _) = self.fixed, call.inputs[0], call.output.shape
        blocks = ceil_div(width, _TASK_TILES * fixed.tile.rows)
        yield self.kernel.launch(
            batch * height * blocks,
            width // blocks * (self.packed.size // (2 * fixed.tile.lanes) + 4),
            x=x,
            packed=self.packed,
            out=call.output,
            extras=extras,
            height=x.shape[1],
            width=x.shape[2],
            top=fixed.down.padding(x.shape[1])[0],
            left=fixed.across.padding(x.shape[2])[0],
            out_height=height,
            rows=width,
            blocks=blocks,
            panels=len(self.packed),
            parts=1,
        )
