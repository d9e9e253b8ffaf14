"""Schedules matrix products. Both operands are read by strides, so transposing needs no copy."""

import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.schedules.epilogue import declare_epilogue
from pirlite.codegen.c.schedules.tiles import BlockTile, Product
from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.matmul_form import MatmulForm
from pirlite.codegen.strides import broadcast_strides
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.ir.types import broadcast
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64


def _matmul(k: SourceBuilder, tile: BlockTile, batch_rank: int, epilogue: Epilogue) -> None:
    x, y, store = k.input("x"), k.input("y"), declare_epilogue(k, epilogue)
    product = Product(k, tile)
    _, *coordinates = k.unravel(product.batch, k.size_list("batch_shape", batch_rank))
    *x_batch, x_row, x_step = k.size_list("x_strides", batch_rank + 2)
    *y_batch, y_step, y_column = k.size_list("y_strides", batch_rank + 2)
    x_start, y_start = (k.let(dot(coordinates, strides), INT64) for strides in (x_batch, y_batch))
    product.compute(
        lambda row: k.let(x_start + row * x_row),
        lambda step: k.let(step * x_step),
        lambda row, step: x[row + step],
        lambda step, column: y[y_start + step * y_step + column * y_column],
        lambda total, row, column: store(
            total, (product.batch * product.rows + row) * product.columns + column, column
        ),
    )


class DeviceMatmulSchedule(EpilogueSchedule):
    def __init__(
        self, op: Matmul, operands: Sequence[Value], epilogue: Epilogue, compile: DeviceCompiler
    ) -> None:
        x, y = operands
        right, *self.are_transposed, self.rank = MatmulForm.of(op, x.shape, y.shape)
        self.op = op
        self.tile = BlockTile.choose(right[-1], compile.toolchain.threads)
        self.kernel = compile(_matmul, self.tile, self.rank, epilogue)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, y = call.inputs
        left, right = self.op.as_matrices(x.shape, y.shape)
        if self.rank == 0:  # one right-hand matrix serves all the rows of the batch
            left = math.prod(left[:-1]), left[-1]
        batch_shape = [size or 0 for size in broadcast(left[:-2], right[:-2])]
        blocks, sizes = self.tile.divide(math.prod(batch_shape), left[-2], *right[-2:])
        x_strides, y_strides = map(self._strides, (left, right), self.are_transposed)
        yield self.kernel.launch(
            blocks,
            x=x,
            y=y,
            extras=extras,
            out=call.output,
            batch_shape=batch_shape,
            x_strides=x_strides,
            y_strides=y_strides,
            **sizes,
        )

    def _strides(self, shape: Sequence[int], is_transposed: bool) -> list[int]:
        inner = [1, shape[-2]] if is_transposed else [shape[-1], 1]
        return broadcast_strides(shape, self.rank + 2)[:-2] + inner
