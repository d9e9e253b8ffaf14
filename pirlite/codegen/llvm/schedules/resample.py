"""Resizes and mirrored borders, one axis at a time. The op's own tables say what to read."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Vector
from pirlite.codegen.sizes import round_up
from pirlite.dialects.pd_op.resize import BicubicInterp, Blending
from pirlite.runtime.dtypes import FLOAT32, INT64, Array

Taps: TypeAlias = Sequence[tuple[Array, Array]]
"""For each tap: the position that each output reads, and its weight."""


def _resample(k: KernelBuilder, taps: int) -> None:
    """From [outer, size, inner] to [outer, count, inner]. A single tap is copied, unweighted."""
    x, out, weights = k.buffers("x", "out", "weights")
    (offsets,) = k.tables("offsets")
    size, count, inner, entries = k.sizes("size", "count", "inner", "entries")

    def blend(values: list[Vector], factors: list[Vector]) -> Vector:
        first, *rest = (value * factor for value, factor in zip(values, factors, strict=True))
        return values[0] if taps == 1 else sum(rest, first)

    for task in k.tasks():
        for is_wide in k.either(inner >= k.lanes):
            if is_wide:  # a task is one position, and the tables have an entry for each
                outer, at = k.unravel(task, [count])
                listed = [entries * tap + at for tap in range(taps)]
                lines = [x + (outer * size * inner + offsets[each]) for each in listed]
                factors = [k.broadcast(weights + each) for each in listed]
                for start in k.overlapping_vectors(inner):
                    values = [k.load(line + start) for line in lines]
                    k.store(out + (task * inner + start), blend(values, factors))
                continue
            # A task is a whole line, and the tables have an entry for each element.
            for first, lanes in k.vectors(count * inner):
                listed = [entries * tap + first for tap in range(taps)]
                values = [k.gather(x + task * size * inner, offsets + each) for each in listed]
                result = blend(values, [k.load(weights + each) for each in listed])
                k.store(out + (task * count * inner + first), result, lanes)


class _Resampling(PlainSchedule):
    def __init__(self, op: Any, compile: Compiler) -> None:
        most = 4 if isinstance(op, BicubicInterp) else 2 if isinstance(op, Blending) else 1
        self.kernels = {taps: compile(_resample, taps) for taps in {1, most}}
        self.lanes = compile.target.lanes

    @abstractmethod
    def axes(self, op: Any, shape: tuple[int, ...]) -> dict[int, Taps]:
        """Those that change, in order."""

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,) = call.inputs
        axes = self.axes(call.op, x.shape) or {0: _copying(np.arange(x.shape[0]))}
        for axis, taps in axes.items():
            shape = (*x.shape[:axis], len(taps[0][0]), *x.shape[axis + 1 :])
            out = call.output if axis == max(axes) else call.scratch(shape, FLOAT32)
            yield self._launch(x, out, axis, taps)
            x = out

    def _launch(self, x: Buffer, out: Buffer, axis: int, taps: Taps) -> Launch:
        size, count, inner = x.shape[axis], out.shape[axis], math.prod(x.shape[axis + 1 :])
        each = 1 if inner >= self.lanes else inner
        entries = round_up(count * each, self.lanes)
        offsets, weights = (np.zeros((len(taps), entries), dtype) for dtype in (INT64, FLOAT32))
        for tap, (positions, shares) in enumerate(taps):
            starts = positions.astype(INT64).clip(0, size - 1) * inner
            offsets[tap, : count * each] = (starts[:, None] + np.arange(each)).ravel()
            weights[tap, : count * each] = shares.repeat(each)
        tasks = math.prod(x.shape[:axis]) * (count if inner >= self.lanes else 1)
        return self.kernels[len(taps)].launch(
            tasks,
            out.size // tasks * len(taps) // 2 + 8,
            x=x,
            out=out,
            weights=weights,
            offsets=offsets,
            size=size,
            count=count,
            inner=inner,
            entries=entries,
        )


def _copying(positions: Array) -> Taps:
    return [(positions, np.ones(len(positions), FLOAT32))]


class ResizeSchedule(_Resampling):
    def axes(self, op: Any, shape: tuple[int, ...]) -> dict[int, Taps]:
        first = 1 if op.is_channels_last else 2
        sizes = shape[first:][: len(shape) - 2]
        if op.resized(sizes) == sizes:
            return {}
        if isinstance(op, Blending):
            return {first + i: op.neighbours(*pair) for i, pair in enumerate(op.steps(sizes))}
        return dict(enumerate(map(_copying, op.sources(*sizes)), first))


class MirrorSchedule(_Resampling):
    """The modes of `pad3d` that read the border from the tensor."""

    def axes(self, op: Any, shape: tuple[int, ...]) -> dict[int, Taps]:
        return {
            axis: _copying(op.sources(np.arange(-before, size + after), size))
            for axis, (size, (before, after)) in enumerate(zip(shape, op.sides(5), strict=True))
            if before or after
        }
