"""The sources of a staged product's input rows. A source holds only compile-time parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.launch import KernelCall
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.depthwise import DepthwiseForm, DepthwiseTiles
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.gemm import RegisterTile
from pirlite.codegen.llvm.values import Floats, Int, Words
from pirlite.ir.sizes import ceil_div, gcd, minimum, round_up, select

_LEAST_SHARE = 24
"""If a thread would get fewer rows than this, the threads split the weight panels instead."""
_PATCH_TILES = 4


class RowBlock(NamedTuple):
    """A task's range of rows, from `Blocks.tasks`, and its workspace."""

    number: Int
    top: Int
    end: Int
    staged: Floats
    places: Words
    """The output row that each row of the block belongs to."""


Fill: TypeAlias = Callable[[RowBlock], tuple[Floats, Int]]
"""Emits the code that makes a block's rows and `places`. Returns the rows and their count."""


class Source(ABC):
    """Produces the rows of a staged product's left-hand matrix, a block at a time."""

    @abstractmethod
    def declare(self, k: KernelBuilder, depth: int) -> Fill: ...

    @abstractmethod
    def arguments(self, call: KernelCall) -> dict[str, Any]: ...

    def divide(
        self, call: KernelCall, tile: RegisterTile, most_rows: int, panels: int
    ) -> tuple[int, dict[str, Any]]:
        """Returns the number of tasks, and the kernel arguments of the source and of `Blocks`."""
        rows = math.prod(call.output.shape[:-1])
        tasks, division = tile.divide_evenly(rows, most_rows, panels, call.threads)
        return tasks, division | self.arguments(call)


def _in_order(k: KernelBuilder, block: RowBlock) -> Iterator[Int]:
    """Loops over a block of consecutive output rows, filling in its `places`."""
    for row in k.range(0, block.end - block.top):
        block.places[row] = block.top + row
        yield row


@attrs.frozen
class InPlace(Source):
    """Reads the rows directly from the input, with no copy."""

    def declare(self, k: KernelBuilder, depth: int) -> Fill:
        (x,) = k.buffers("x")

        def fill(block: RowBlock) -> tuple[Floats, Int]:
            list(_in_order(k, block))
            return x + block.top * depth, block.end - block.top

        return fill

    def arguments(self, call: KernelCall) -> dict[str, Any]:
        return {"x": call.inputs[0]}


@attrs.frozen
class Joined(Source):
    """Concatenates the rows of several inputs."""

    widths: tuple[int, ...]

    def declare(self, k: KernelBuilder, depth: int) -> Fill:
        parts = k.buffer_list("inputs", len(self.widths))

        def fill(block: RowBlock) -> tuple[Floats, Int]:
            for index, (part, width) in enumerate(zip(parts, self.widths, strict=True)):
                for row in _in_order(k, block):
                    source = part + (block.top + row) * width
                    target = block.staged + (row * depth + sum(self.widths[:index]))
                    for at, count in k.vectors(width):
                        k.store(target + at, k.load(source + at, count), count)
            return block.staged, block.end - block.top

        return fill

    def arguments(self, call: KernelCall) -> dict[str, Any]:
        return {"inputs": list(call.inputs[: len(self.widths)])}


@attrs.frozen
class Gated(Source):
    """Multiplies an image by a factor for each channel. Either may broadcast over the batch."""

    gate: int
    """The index of the input that holds the factors: 0 or 1."""

    def declare(self, k: KernelBuilder, depth: int) -> Fill:
        x, gate = k.buffers("x", "gate")
        pixels, x_step, gate_step = k.sizes("pixels", "x_step", "gate_step")

        def fill(block: RowBlock) -> tuple[Floats, Int]:
            for row in _in_order(k, block):
                image, pixel = k.unravel(block.top + row, [pixels])
                source, factors = (
                    x + (image * x_step + pixel) * depth,
                    gate + image * gate_step * depth,
                )
                for at, count in k.vectors(depth):
                    product = k.load(source + at, count) * k.load(factors + at, count)
                    k.store(block.staged + (row * depth + at), product, count)
            return block.staged, block.end - block.top

        return fill

    def arguments(self, call: KernelCall) -> dict[str, Any]:
        x, gate = call.inputs[1 - self.gate], call.inputs[self.gate]
        pixels = math.prod(x.shape[1:3])
        steps = {
            "x_step": select(x.shape[0] > 1, pixels, 0),
            "gate_step": select(gate.shape[0] > 1, 1, 0),
        }
        return {"x": x, "gate": gate, "pixels": pixels, **steps}


@attrs.frozen
class Convolved(Source):
    """Computes the rows by a depthwise convolution.

    A block is a 2-D patch of pixels, whose windows overlap more than those of a row of pixels.
    """

    form: DepthwiseForm
    epilogue: Epilogue
    extras: tuple[int, ...]
    """The indices of the inputs that the depthwise convolution's epilogue reads."""

    def declare(self, k: KernelBuilder, depth: int) -> Fill:
        tiles, steps = DepthwiseTiles(k, self.form), (self.form.rows, self.form.pixels)
        sizes, patches = k.size_list("out_sizes", 2), k.size_list("patches", 2)

        def fill(block: RowBlock) -> tuple[Floats, Int]:
            image, *numbers = k.unravel(block.number, patches)
            rows, columns = (
                tuple(
                    k.min((size + (step - 1)) // step * (at + n) // count * step, size)
                    for n in (0, 1)
                )
                for size, step, at, count in zip(sizes, steps, numbers, patches, strict=True)
            )
            width = columns[1] - columns[0]
            store = declare_epilogue(k, self.epilogue, block.staged, "prologue_extras")
            tiles.patch(store, image, rows, columns, k.integer(0), width)
            for row in k.range(0, rows[1] - rows[0]):
                first = (image * sizes[0] + rows[0] + row) * sizes[1] + columns[0]
                for column in k.range(0, width):
                    block.places[row * width + column] = first + column
            return block.staged, (rows[1] - rows[0]) * width

        return fill

    def arguments(self, call: KernelCall) -> dict[str, Any]:
        extras = [call.inputs[index] for index in self.extras]
        return self.form.arguments(call.inputs[0]) | {"prologue_extras": extras}

    def divide(
        self, call: KernelCall, tile: RegisterTile, most_rows: int, panels: int
    ) -> tuple[int, dict[str, Any]]:
        (batch, height, width, _), form, threads = call.output.shape, self.form, call.threads
        tall, wide = ceil_div(height, form.rows), ceil_div(width, form.pixels)
        most_tiles = most_rows // (form.rows * form.pixels)
        across = ceil_div(wide, min(most_tiles, _PATCH_TILES))
        down = ceil_div(tall, most_tiles // ceil_div(wide, across))
        has_enough = batch * height * width >= _LEAST_SHARE * threads
        even = round_up(down, threads // gcd(batch * across, threads))
        down = select(has_enough, minimum(tall, even), down)
        patches = batch * down * across
        parts = select(patches >= 2 * threads, 1, minimum(panels, threads // gcd(patches, threads)))
        division = {"rows": 1, "blocks": 1, "panels": panels, "parts": parts}
        grid = {"out_sizes": [height, width], "patches": [down, across]}
        return patches * parts, {**division, **grid, **self.arguments(call)}
