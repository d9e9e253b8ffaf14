"""Schedules NHWC resizing. The op's tables give the pixels and weights that an output blends."""

from collections.abc import Iterator, Sequence

import numpy as np

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.emitter import constant
from pirlite.codegen.c.schedules.epilogue import declare_epilogue
from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.dialects.pd_op.resize import Blending, NearestInterp, Resize
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT64, Array


def _resize(k: SourceBuilder, epilogue: Epilogue) -> None:
    x = k.input("x")
    rows, columns = (k.input("positions", INT64, axis) for axis in range(2))
    row_weights, column_weights = (k.input("weights", index=axis) for axis in range(2))
    store, taps = declare_epilogue(k, epilogue), k.size("taps")
    (height, width), result = k.size_list("image", 2), k.size_list("result", 3)
    for item in k.items():
        image, row, column, channel = k.unravel(item, result)
        # In the reference's order: down, and then across. Adding to -0.0 changes nothing.
        total = k.let(constant(k, -0.0, FLOAT32))
        for j in k.range(column * taps, column * taps + taps):
            blended = k.let(constant(k, -0.0, FLOAT32))
            for i in k.range(row * taps, row * taps + taps):
                pixel = x[((image * height + rows[i]) * width + columns[j]) * result[2] + channel]
                k.assign(blended, blended + pixel * row_weights[i])
            k.assign(total, total + blended * column_weights[j])
        store(total, item, channel)


class DeviceResizeSchedule(EpilogueSchedule):
    def __init__(
        self, op: Resize, operands: Sequence[Value], epilogue: Epilogue, compile: DeviceCompiler
    ) -> None:
        self.op, self.kernel = op, compile(_resize, epilogue)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        positions, weights = zip(*self._tables(x.shape[1:3], out.shape[1:3]), strict=True)
        yield self.kernel.launch_items(
            out.size,
            x=x,
            positions=positions,
            weights=weights,
            extras=extras,
            out=out,
            taps=positions[0].shape[1],
            image=x.shape[1:],
            result=out.shape[1:],
        )

    def _tables(self, sizes: Sequence[int], resized: Sequence[int]) -> list[tuple[Array, Array]]:
        """Returns each axis's source positions and weights, both as [outputs, taps]."""
        op = self.op
        if isinstance(op, Blending) and sizes != resized:
            blends = (zip(*op.neighbours(np, *each), strict=True) for each in op.steps(sizes))
            return [
                (
                    np.stack(at, 1).astype(INT64).clip(0, size - 1),
                    np.stack(weights, 1, dtype=FLOAT32),
                )
                for size, (at, weights) in zip(sizes, blends, strict=True)
            ]
        sources = op.sources(*sizes) if isinstance(op, NearestInterp) else map(np.arange, sizes)
        return [(at.astype(INT64)[:, None], np.ones(len(at), FLOAT32)) for at in sources]
