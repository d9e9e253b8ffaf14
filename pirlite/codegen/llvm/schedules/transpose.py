"""Runs transposes, and the shuffle ops that are transposes of a reshaped tensor."""

import math
from collections.abc import Iterator, Sequence

from pirlite.codegen.launch import Buffer, KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.copier import Copier, Strided
from pirlite.dialects.pd_op.image import TO_NHWC, permuted
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.dialects.pd_op.shuffles import Shuffle
from pirlite.ir.sizes import ceil_div, negated, possible

_PIXELS = 1024


def _interleave(k: KernelBuilder, channels: int) -> None:
    """Emits an NCHW to NHWC transpose of an image with few channels. A task is a run of pixels."""
    x, out = k.buffers("x", "out")
    pixels, runs = k.sizes("pixels", "runs")
    for task in k.tasks():
        image, run = k.unravel(task, [runs])
        start = image * pixels * channels
        for first in k.range(run * _PIXELS, k.min((run + 1) * _PIXELS, pixels), k.lanes):
            at = k.min(first, pixels - k.lanes)
            planes = [k.load(x + (start + at + pixels * each)) for each in range(channels)]
            for number, vector in enumerate(k.interleaved(planes)):
                k.store(out + (start + at * channels + number * k.lanes), vector)


def _transposing(copier: Copier, x: Buffer, order: Sequence[int], out: Buffer) -> Iterator[Launch]:
    shape, source = permuted(x.shape, order), Strided(x, permuted(Strided.dense(x).strides, order))
    return copier.launches(shape, source, Strided.dense(Buffer(out.storage, shape)))


class TransposeSchedule(PlainSchedule):
    def __init__(self, op: Transpose, compile: Compiler) -> None:
        self.order, self.lanes = op.order, compile.target.lanes
        self.copier = Copier(len(op.order), op.x.dtype, compile, turns=True)
        is_image = op.order == TO_NHWC and op.x.shape[1] in (2, 3, 4) and op.x.dtype.itemsize == 4
        self.interleave = compile(_interleave, op.x.shape[1]) if is_image else None

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        pixels = math.prod(x.shape[2:])
        interleaves = self.interleave is not None and pixels >= self.lanes
        if self.interleave and possible(interleaves):
            runs = ceil_div(pixels, _PIXELS)
            yield self.interleave.launch(
                x.shape[0] * runs, _PIXELS, x=x, out=out, pixels=pixels, runs=runs
            ).only_if(interleaves)
        yield from only_if(negated(interleaves), _transposing(self.copier, x, self.order, out))


class ShuffleSchedule(PlainSchedule):
    def __init__(self, op: Shuffle, compile: Compiler) -> None:
        self.copier = Copier(6, op.x.dtype, compile, turns=True)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,) = call.inputs
        split, order = call.op.as_transpose(x.shape)
        return _transposing(self.copier, Buffer(x.storage, split), order, call.output)
