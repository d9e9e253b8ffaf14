"""Computes float32 matrix products, with the right-hand matrix packed in panels."""

import math
from collections.abc import Iterator, Sequence

import attrs

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import CompiledKernel, Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.gemm import Accumulators, Blocks, RegisterTile
from pirlite.codegen.llvm.schedules.subnormals import flushed
from pirlite.codegen.matmul_form import MatmulForm
from pirlite.codegen.strides import broadcast_strides
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.ir.sizes import ceil_div
from pirlite.ir.types import broadcast, product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, Array
from pirlite.runtime.tensor_type import Shape, Size, TensorType


@attrs.frozen
class Matrices:
    """The compile-time parameters of a matrix product."""

    tile: RegisterTile
    depth: Size
    columns: Size
    batch_rank: int = 0
    is_x_transposed: bool = False


def _matmul(k: KernelBuilder, fixed: Matrices, epilogue: Epilogue) -> None:
    x, packed = k.buffers("x", "packed")
    store, blocks, tile = declare_epilogue(k, epilogue), Blocks(k, fixed.tile), fixed.tile
    depth, columns = k.size("depth", fixed.depth), k.size("columns", fixed.columns)
    batch_shape, x_strides, y_strides = (
        k.size_list(name, fixed.batch_rank) for name in ("batch_shape", "x_strides", "y_strides")
    )
    row_stride, step = (1, blocks.rows) if fixed.is_x_transposed else (depth, 1)

    for batch, top, end, panels in blocks.tasks():
        coordinates = k.unravel(batch, batch_shape[1:]) if batch_shape else []
        left = x + dot(coordinates, x_strides) * blocks.rows * depth
        first_panel = dot(coordinates, y_strides) * blocks.panels
        for panel in k.range(*panels):
            column = panel * tile.columns
            right = packed + (first_panel + panel) * depth * tile.columns
            for width in blocks.widths(column, columns):
                for rows in blocks.tiles(top, end):
                    sums = Accumulators(
                        k, tile, width, blocks.prefetcher(right, depth, end - top, rows[0] - top)
                    )
                    sums.add([left + row * row_stride for row in rows], right, depth, step)
                    starts = [(batch * blocks.rows + row) * columns for row in rows]
                    sums.finish(store, starts, column)


def _pack(k: KernelBuilder, tile: RegisterTile, is_transposed: bool) -> None:
    """Emits `RegisterTile.pack` for a matrix that is computed at run time. A task is a panel."""
    y, packed = k.buffers("y", "packed")
    depth, columns, panels = k.sizes("depth", "columns", "panels")
    for task in k.tasks():
        matrix, column = y + task // panels * depth * columns, task % panels * tile.columns
        for step in k.range(0, depth):
            target = packed + (task * depth + step) * tile.columns
            for offset in range(0, tile.columns, k.lanes):
                source, count = matrix + step * columns + column + offset, columns - column - offset
                k.store(
                    target + offset, k.constant(0.0) if is_transposed else k.load(source, count)
                )
            if is_transposed:
                for offset_ in k.range(0, k.min(columns - column, tile.columns)):
                    k.copy_one(target + offset_, matrix + (column + offset_) * depth + step)


class Multiplier:
    """Launches products with packed matrices, for matmuls and pointwise convolutions.

    The product of the sizes in `rows` is the row count. If that may well be 1, a one-row tile is
    prepared too. Both tiles add in the same order, so they give the same bits.
    """

    def __init__(self, fixed: Matrices, rows: Shape, epilogue: Epilogue, compile: Compiler) -> None:
        self.rank, others = fixed.batch_rank, [size for size in rows if size != 1]
        one_row = attrs.evolve(fixed.tile, rows=1, prefetches=False)
        tiles = [one_row] * (others in ([], [None])) + [fixed.tile] * bool(others)
        self.kernels = {x: compile(_matmul, attrs.evolve(fixed, tile=x), epilogue) for x in tiles}

    def launches(
        self,
        x: Buffer,
        packed: Buffer | Array,
        right: Sequence[int],
        call: KernelCall,
        extras: Sequence[Buffer],
    ) -> Iterator[Launch]:
        """`x` has the shape [..., rows, depth], and `right` is [..., depth, columns]."""
        (*x_batch, rows, depth), (*y_batch, _, columns) = x.shape, right
        if self.rank == 0:  # one right-hand matrix serves all the rows of the batch
            x_batch, rows = [], math.prod(x_batch) * rows
        batch_shape = TensorType(broadcast(tuple(x_batch), tuple(y_batch)), FLOAT32).sizes
        for tile, kernel in self.kernels.items():
            panels = ceil_div(columns, tile.columns)
            tasks, cycles, division = tile.divide(rows, depth, panels, call.threads)
            yield kernel.launch(
                math.prod(batch_shape) * tasks,
                cycles,
                x=x,
                packed=packed,
                out=call.output,
                extras=extras,
                depth=depth,
                columns=columns,
                batch_shape=batch_shape,
                x_strides=broadcast_strides(x_batch, self.rank),
                y_strides=broadcast_strides(y_batch, self.rank),
                **division,
            ).only_if(len(self.kernels) == 1 or (rows <= 1 if tile.rows == 1 else rows > 1))


class MatmulSchedule(EpilogueSchedule):
    def __init__(
        self, op: Matmul, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        x, y = operands
        self.op = op
        right, is_x_transposed, is_y_transposed, batch_rank = MatmulForm.of(op, x.shape, y.shape)
        self.tile = RegisterTile.choose(compile.target, right[-1]).for_weights(
            product(right[-2:]) or 0
        )
        fixed = Matrices(self.tile, right[-2], right[-1], batch_rank, is_x_transposed)
        left, _ = op.as_matrices(x.shape, y.shape)
        rows = left[-2:-1] if batch_rank else left[:-1]
        self.multiplier = Multiplier(fixed, tuple(rows), epilogue, compile)
        self.packing: Array | CompiledKernel
        if (weights := y.constant) is None:
            self.packing = compile(_pack, self.tile, is_y_transposed)
        else:
            shape, weights = TensorType(right, y.dtype).sizes, flushed(weights)
            self.packing = self.tile.pack(weights.mT if is_y_transposed else weights.reshape(shape))

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, y = call.inputs
        left, right = self.op.as_matrices(x.shape, y.shape)
        packed: Buffer | Array
        if isinstance(self.packing, CompiledKernel):
            *batch, depth, columns = right
            panels = ceil_div(columns, self.tile.columns)
            packed = call.scratch((*batch, panels, depth, self.tile.columns), FLOAT32)
            sizes = {"depth": depth, "columns": columns, "panels": panels}
            cycles = depth * self.tile.columns
            yield self.packing.launch(
                math.prod(batch) * panels, cycles, y=y, packed=packed, **sizes
            )
        else:
            packed = self.packing
        yield from self.multiplier.launches(Buffer(x.storage, left), packed, right, call, extras)
