"""Runs slices, splits, joins, repeats and constant padding as strided copies."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pirlite.codegen.launch import Buffer, KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.copier import Copier, Strided
from pirlite.codegen.strides import broadcast_strides, dense_strides
from pirlite.dialects.pd_op.creation import as_element, listed
from pirlite.dialects.pd_op.joining import Unbind
from pirlite.dialects.pd_op.slicing import Range, SetValue
from pirlite.ir.sizes import all_of, exact_quotient, maximum, minimum, negated


class _Copying(PlainSchedule):
    def __init__(self, op: Any, compile: Compiler) -> None:
        self.dtype = op.x.dtype
        self.copier = Copier(self.rank(op), self.dtype, compile)

    def rank(self, op: Any) -> int:
        return len(op.x.shape)

    def fill(self, out: Buffer, shape: list[int], source: Strided) -> Iterator[Launch]:
        return self.copier.launches(shape, source, Strided(out, dense_strides(shape)))


def _part(x: Buffer, ranges: list[Range]) -> Strided:
    pairs = list(zip(ranges, dense_strides(x.shape), strict=True))
    steps = [part.step * stride for part, stride in pairs]
    return Strided(x, steps, sum(part.start * stride for part, stride in pairs))


def _lengths(ranges: list[Range]) -> list[int]:
    return [part.length for part in ranges]


def _between(start: int, end: int) -> Range:
    return Range(start, end - start)


class SliceSchedule(_Copying):
    """Runs the slicing ops and `flip` as one strided copy."""

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,) = call.inputs
        ranges = list(map(Range.of, call.op.subscript(len(x.shape)), x.shape))
        return self.fill(call.output, _lengths(ranges), _part(x, ranges))


class OverwriteSchedule(_Copying):
    """Runs `set_value`, whose new values are constants or a tensor."""

    UPDATES_ITS_OPERAND = True

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        op, out, rank = call.op, call.output, len(call.output.shape)
        is_listed = isinstance(op, SetValue)
        values = listed(op.values, self.dtype).reshape(op.shape) if is_listed else call.inputs[1]
        axes = op.target_axes(rank)
        strides = dict(
            zip(axes[::-1], broadcast_strides(values.shape, len(axes))[::-1], strict=False)
        )
        source = Strided(values, [strides.get(axis, 0) for axis in range(rank)])
        ranges = list(map(Range.of, op.subscript(rank), out.shape))
        return self.copier.launches(_lengths(ranges), source, _part(out, ranges))


class SplitSchedule(_Copying):
    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), start = call.inputs, 0
        axis, ranges = call.op.axis, [Range(0, size) for size in x.shape]
        for out in call.outputs:
            count = 1 if isinstance(call.op, Unbind) else out.shape[axis]
            ranges[axis], start = Range(start, count), start + count
            yield from self.fill(out, _lengths(ranges), _part(x, ranges))


class JoinSchedule(PlainSchedule):
    """Runs `concat` and `stack` with one copy for each input."""

    def __init__(self, op: Any, compile: Compiler) -> None:
        self.copier = Copier(2, op.result.dtype, compile)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        out, start = call.output, 0
        axis = call.op.axis % len(out.shape)
        rows, out_width = math.prod(out.shape[:axis]), math.prod(out.shape[axis:])
        for x in call.inputs:
            width = math.prod(x.shape[axis:])
            target, start = Strided(out, [out_width, 1], start), start + width
            yield from self.copier.launches([rows, width], Strided(x, [width, 1]), target)


class RepeatSchedule(_Copying):
    """Runs `tile` and `expand` by viewing each output axis as (copies, input size)."""

    def rank(self, op: Any) -> int:
        return 2 * len(op.result.shape)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        x, out = call.inputs[0], call.output
        sizes = (1,) * (len(out.shape) - len(x.shape)) + x.shape
        pairs = zip(out.shape, sizes, strict=True)
        shape = [n for whole, size in pairs for n in (_copies(whole, size), size)]
        strides = [n for stride in dense_strides(sizes) for n in (0, stride)]
        return self.fill(out, shape, Strided(x, strides))


def _copies(whole: int, size: int) -> int:
    exact: int | None = exact_quotient(whole, size)
    return whole // size if exact is None else exact


class BorderSchedule(_Copying):
    """Runs constant padding. Negative padding crops."""

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        sides, whole = call.op.sides(len(x.shape)), [Range(0, size) for size in out.shape]
        pairs = zip(x.shape, sides, strict=True)
        kept = [_between(maximum(-a, 0), size + minimum(b, 0)) for size, (a, b) in pairs]
        inner = [Range(x.start + a, x.length) for x, (a, _) in zip(kept, sides, strict=True)]
        value = Strided(np.array(as_element(call.op.pad_value, self.dtype)), [0] * len(whole))

        def border(ranges: list[Range]) -> Iterator[Launch]:
            return self.copier.launches(_lengths(ranges), value, _part(out, ranges))

        keeps_any = all_of(part.length > 0 for part in kept)
        yield from only_if(negated(keeps_any), border(whole))
        yield from self.copier.launches(_lengths(kept), _part(x, kept), _part(out, inner))
        for axis, (start, length, _) in enumerate(inner):
            for side in (Range(0, start), _between(start + length, out.shape[axis])):
                yield from only_if(keeps_any, border([*inner[:axis], side, *whole[axis + 1 :]]))
