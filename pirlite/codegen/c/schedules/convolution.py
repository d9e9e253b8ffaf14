"""Schedules dense, grouped and transposed convolutions in NHWC, as tiled matrix products.

A row is an output pixel, a column an output channel of one group, and a step a tap and an input
channel. The left operand is read from the image as it is needed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.expressions import Expression
from pirlite.codegen.c.schedules.copies import Transposer
from pirlite.codegen.c.schedules.epilogue import declare_epilogue
from pirlite.codegen.c.schedules.tiles import BlockTile, Product
from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.phases import MOST_PHASES, phases_of, phases_that_write
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.image import permuted
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, Array
from pirlite.runtime.tensor_type import Size

_Place = tuple[Expression, Expression, Expression]
_TAPS_FIRST = (0, 3, 4, 2, 1)
"""From [groups, outputs, inputs, rows, columns] to [groups, rows, columns, inputs, outputs]."""


def _convolution(k: SourceBuilder, tile: BlockTile, epilogue: Epilogue) -> None:
    x, filter, store = k.input("x"), k.input("filter"), declare_epilogue(k, epilogue)
    product = Product(k, tile)
    height, width, channels = k.size_list("image", 3)
    out_height, out_width, out_channels = k.size_list("result", 3)
    taps_across, inputs = k.sizes("taps_across", "inputs")
    # These are (vertical, horizontal) pairs. A launch fills every `skip`th pixel from `first`.
    counts, strides, dilations, before, first, skip = (
        k.size_list(name, 2)
        for name in ("counts", "strides", "dilations", "before", "first", "skip")
    )
    group, columns = product.batch, product.columns

    def find_row(row: Expression) -> _Place:
        image, down, across = k.unravel(row, counts)
        top, left = k.let(down * strides[0] - before[0]), k.let(across * strides[1] - before[1])
        return k.let(image * height * width * channels + group * inputs), top, left

    def find_step(step: Expression) -> _Place:
        down, across, channel = k.unravel(step, [taps_across, inputs])
        return channel, k.let(down * dilations[0]), k.let(across * dilations[1])

    def read_left(row: _Place, step: _Place) -> Expression:
        start, down, across = (k.let(a + b) for a, b in zip(row, step, strict=True))
        is_inside = down.is_within(height) & across.is_within(width)
        return is_inside.choose(x[start + (down * width + across) * channels], 0)

    def write(total: Expression, row: Expression, column: Expression) -> None:
        image, down, across = k.unravel(row, counts)
        line = image * out_height + first[0] + down * skip[0]
        channel = k.let(group * columns + column)
        pixel = line * out_width + first[1] + across * skip[1]
        store(total, pixel * out_channels + channel, channel)

    def read_right(step: Expression, column: Expression) -> Expression:
        return filter[(group * product.depth + step) * columns + column]

    product.compute(find_row, find_step, read_left, read_right, write)


class _DeviceConvolver:
    def __init__(self, outputs: Size, epilogue: Epilogue, compile: DeviceCompiler) -> None:
        self.tile = BlockTile.choose(outputs, compile.toolchain.threads)
        self.kernel = compile(_convolution, self.tile, epilogue)

    def launch(self, call: KernelCall, filter: Array | Buffer, **pairs: Any) -> Launch:
        """Returns the launch for a filter of [groups, rows, columns, inputs, outputs]."""
        x, out = call.inputs[0], call.output
        groups, taps_down, taps_across, inputs, outputs = filter.shape
        walks = zip(out.shape[1:3], pairs["first"], pairs["skip"], strict=True)
        counts = [ceil_div(size - first, skip) for size, first, skip in walks]
        rows, depth = out.shape[0] * math.prod(counts), taps_down * taps_across * inputs
        blocks, sizes = self.tile.divide(groups, rows, depth, outputs)
        shapes = {"image": x.shape[1:], "result": out.shape[1:], "counts": counts}
        taps = {"taps_across": taps_across, "inputs": inputs}
        return self.kernel.launch(
            blocks, x=x, filter=filter, out=out, **shapes, **taps, **sizes, **pairs
        )


class PackedFilter:
    """A filter with its taps first: packed once if it is constant, and otherwise on each call."""

    def __init__(
        self, groups: int, filter: Value, order: Sequence[int], compile: DeviceCompiler
    ) -> None:
        self.groups, self.order, self.weights = groups, order, filter.constant
        if self.weights is None:
            self.transposer = Transposer(FLOAT32, len(order), compile)
        else:
            grouped = self.weights.reshape(self._grouped(self.weights.shape))
            self.weights = np.ascontiguousarray(grouped.transpose(order))

    def _grouped(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.groups, shape[0] // self.groups, *shape[1:]

    def prepared(self, call: KernelCall) -> tuple[Array | Buffer, list[Launch]]:
        """Returns the packed filter, and any launches that must pack it first."""
        if self.weights is not None:
            return self.weights, []
        given = Buffer(call.inputs[1].storage, self._grouped(call.inputs[1].shape))
        packed = call.scratch(permuted(given.shape, self.order), FLOAT32)
        return packed, [self.transposer.launch(given, self.order, packed)]


def window_arguments(op: Conv2d, call: KernelCall) -> dict[str, list[int]]:
    x, filter = call.inputs
    windows = op.windows(filter.shape)
    return {
        "strides": [window.stride for window in windows],
        "dilations": [window.dilation for window in windows],
        "before": [w.padding(size)[0] for w, size in zip(windows, x.shape[1:3], strict=True)],
    }


class DeviceDenseSchedule(EpilogueSchedule):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: DeviceCompiler
    ) -> None:
        outputs = operands[1].shape[0]
        self.op, self.filter = op, PackedFilter(op.groups, operands[1], _TAPS_FIRST, compile)
        self.convolver = _DeviceConvolver(outputs and outputs // op.groups, epilogue, compile)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        filter, packing = self.filter.prepared(call)
        yield from packing
        windows = window_arguments(self.op, call)
        yield self.convolver.launch(
            call, filter, extras=extras, first=(0, 0), skip=(1, 1), **windows
        )


class DeviceTransposedSchedule(EpilogueSchedule):
    def __init__(
        self,
        op: Conv2dTranspose,
        operands: Sequence[Value],
        epilogue: Epilogue,
        compile: DeviceCompiler,
    ) -> None:
        filter = operands[1].constant
        assert filter is not None
        self.skip, self.convolver = op.strides, _DeviceConvolver(filter.shape[1], epilogue, compile)
        self.phases = [(a, b, np.ascontiguousarray(taps)) for a, b, taps in phases_of(op, filter)]

    @staticmethod
    def accepts(op: Conv2dTranspose, operands: Sequence[Value]) -> bool:
        """Needs finite constant weights, since taps outside the image are multiplied by 0."""
        filter = operands[1].constant
        is_finite = filter is not None and bool(np.isfinite(filter).all())
        return is_finite and math.prod(op.strides) <= MOST_PHASES

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        for (down, across, taps), padding, first in phases_that_write(self.phases, call):
            yield self.convolver.launch(
                call,
                taps,
                extras=extras,
                strides=(1, 1),
                dilations=(down.dilation, across.dilation),
                before=padding,
                first=first,
                skip=self.skip,
            )
