"""Ops that copy part of a tensor, repeat it, or put a border around it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pirlite.codegen.formulas.layout import strides_of
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.copier import Copier, Strided
from pirlite.dialects.pd_op.creation import as_element
from pirlite.dialects.pd_op.joining import Unbind


class _Copying(PlainSchedule):
    def __init__(self, op: Any, compile: Compiler) -> None:
        self.dtype = op.x.dtype
        self.copier = Copier(self.rank(op), self.dtype, compile)

    def rank(self, op: Any) -> int:
        return len(op.x.shape)

    def fill(self, out: Buffer, shape: list[int], source: Strided) -> Launch:
        return self.copier.launch(shape, source, Strided.dense(Buffer(out.storage, tuple(shape))))


def _part(x: Buffer, ranges: list[range]) -> Strided:
    pairs = list(zip(ranges, Strided.dense(x).strides, strict=True))
    # The step of a range with one element may be any number, and is never taken.
    steps = [part.step * stride * (len(part) > 1) for part, stride in pairs]
    return Strided(x, steps, sum(part.start * stride for part, stride in pairs))


class SliceSchedule(_Copying):
    """And `flip`."""

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,) = call.inputs
        ranges = [
            range(n)[at] for n, at in zip(x.shape, call.op.subscript(len(x.shape)), strict=True)
        ]
        yield self.fill(call.output, list(map(len, ranges)), _part(x, ranges))


class SplitSchedule(_Copying):
    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), start = call.inputs, 0
        axis, ranges = call.op.axis, list(map(range, x.shape))
        for out in call.outputs:
            count = 1 if isinstance(call.op, Unbind) else out.shape[axis]
            ranges[axis], start = range(start, start + count), start + count
            if out.size:
                yield self.fill(out, list(map(len, ranges)), _part(x, ranges))


class RepeatSchedule(_Copying):
    """`tile` and `expand`: each axis is a count of whole copies, by the input's own size."""

    def rank(self, op: Any) -> int:
        return 2 * len(op.result.shape)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        x, out = call.inputs[0], call.output
        sizes = (1,) * (len(out.shape) - len(x.shape)) + x.shape
        shape = [
            n for whole, size in zip(out.shape, sizes, strict=True) for n in (whole // size, size)
        ]
        strides = [n for stride in strides_of(sizes, len(sizes)) for n in (0, stride)]
        yield self.fill(out, shape, Strided(x, strides))


class BorderSchedule(_Copying):
    """Constant padding. A negative side takes elements away."""

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        sides, whole = call.op.sides(len(x.shape)), list(map(range, out.shape))
        kept = [range(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, sides, strict=True)]
        inner = [range(x.start + a, x.stop + a) for x, (a, _) in zip(kept, sides, strict=True)]
        borders = [whole]
        if all(kept):
            yield self.copier.launch(list(map(len, kept)), _part(x, kept), _part(out, inner))
            borders = [
                [*inner[:axis], side, *whole[axis + 1 :]]
                for axis, middle in enumerate(inner)
                for side in (range(middle.start), range(middle.stop, out.shape[axis]))
            ]
        value = Strided(np.array(as_element(call.op.pad_value, self.dtype)), [0] * len(whole))
        for ranges in filter(all, borders):
            yield self.copier.launch(list(map(len, ranges)), value, _part(out, ranges))
