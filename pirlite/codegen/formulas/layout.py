"""How a fused kernel walks its tensors, once their sizes are known.

All the values that change with each element have the same elements in the same order, whatever
their shapes, and so have those that change with each row. An input is broadcast against one such
shape, its frame. The walk's axes are the coarsest on which every input has fixed strides.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from pirlite.codegen.formulas.description import Extent
from pirlite.codegen.formulas.members import Members, Use, reduces_rows
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.types import TensorType
from pirlite.ir.value import Value

Sizes: TypeAlias = tuple[int, ...]


class Run(NamedTuple):
    """From `start` positions of the walk on, each `start` positions are `stride` elements."""

    start: int
    stride: int


@attrs.frozen
class Layout:
    shape: list[int]
    """The last axis is the row."""
    inputs: list[list[int]]
    outputs: list[list[int]]
    """The strides of each. Along the row they are 1 or 0."""


class _Misfit(Exception):
    pass


def _check(holds: object) -> None:
    if not holds:
        raise _Misfit


def shapes_in(members: Members, inputs: Mapping[Value, Sizes]) -> dict[Value, Sizes]:
    shapes = dict(inputs)
    for op in members.ops:
        (result,) = op.infer_results([TensorType(shapes[x], x.dtype) for x in op.inputs])
        assert isinstance(result, TensorType)
        shapes[op.result] = result.sizes
    return shapes


def lay_out(members: Members, shapes: Mapping[Value, Sizes]) -> Layout | None:
    """None if no single walk serves, as when an unknown size has turned out to broadcast."""
    try:
        return _Walk(members, shapes).layout()
    except _Misfit:
        return None


class _Walk:
    def __init__(self, members: Members, shapes: Mapping[Value, Sizes]) -> None:
        self.members, self.shapes = members, shapes
        reduced = next((shapes[op.inputs[0]] for op in members.ops if reduces_rows(op)), None)
        self.row = None if reduced is None else reduced[-1]
        self.count = math.prod(shapes[members.outputs[0]] if reduced is None else reduced[:-1])
        """Of rows or, without reductions, of elements."""

    def layout(self) -> Layout:
        members, frames = self.members, self.frames()
        reads: list[tuple[int, tuple[Run, ...]]] = []
        for value, extent in members.uses:
            ways = {self.pattern(value, extent, frame) for frame in frames[Use(value, extent)]}
            _check(len(ways) == 1)
            reads += ways
        writes = [self.pattern(x, members.extents[x], self.shapes[x]) for x in members.outputs]
        starts = sorted({run.start for _, runs in reads + writes for run in runs} | {self.count})
        _check(all(outer % inner == 0 for inner, outer in itertools.pairwise(starts)))
        sizes = [outer // inner for inner, outer in itertools.pairwise(starts)]
        padding = members.rank - len(sizes) - (self.row is not None)
        _check(padding >= 0)

        def strides(step: int, runs: Sequence[Run]) -> list[int]:
            covering = (max(run for run in runs if run.start <= start) for start in starts)
            outer = [
                run.stride * at // run.start for at, run in zip(starts[:-1], covering, strict=False)
            ]
            return [0] * padding + outer[::-1] + [step] * (self.row is not None)

        shape = [1] * padding + sizes[::-1] + ([] if self.row is None else [self.row])
        return Layout(shape, *([strides(*way) for way in ways] for ways in (reads, writes)))

    def frames(self) -> dict[Use, set[Sizes]]:
        """Carried from the outputs back to the inputs."""
        members, shapes = self.members, self.shapes
        frames = {Use(x, members.extents[x]): {shapes[x]} for x in members.outputs}
        for op in reversed(members.ops):
            extent, read = members.extents[op.result], members.read_by(op)
            given = frames.get(Use(op.result, extent), set())
            if isinstance(op, View) or reduces_rows(op):
                # These do not commute with broadcasting.
                _check(all(math.prod(x) == math.prod(shapes[op.result]) for x in given))
                given = {shapes[op.inputs[0]]}
            if reduces_rows(op):
                self.outer_axes(shapes[op.inputs[0]], read)
            for value in op.inputs:
                passed, own = given, members.extents.get(value, read)
                if own < read:  # a row's one value spreads along that row
                    _check(shapes[value][-1:] in ((), (1,)))
                    passed = {(*self.outer_axes(frame, read), 1) for frame in given}
                _check(own <= read)
                frames.setdefault(Use(value, own), set()).update(passed)
        return frames

    def outer_axes(self, frame: Sizes, extent: Extent) -> Sizes:
        """Those around the row. The frame must hold the whole walk."""
        if self.row is not None and extent is Extent.ELEMENT:
            _check(frame[-1:] == (self.row,))
            frame = frame[:-1]
        _check(math.prod(frame) == self.count > 0)
        return frame

    def pattern(self, value: Value, extent: Extent, frame: Sizes) -> tuple[int, tuple[Run, ...]]:
        """The step along the row, and the runs of the other axes from the inside out."""
        outer, shape = self.outer_axes(frame, extent), self.shapes[value]
        strides = strides_of(shape, max(len(frame), len(shape)))[-len(frame) or None :]
        runs, start = list[Run](), 1
        for size, stride in reversed(list(zip(outer, strides, strict=False))):
            if size > 1 and not (runs and stride == runs[-1].stride * start // runs[-1].start):
                runs.append(Run(start, stride))
            start *= size
        return strides[-1] if len(outer) < len(frame) else 0, tuple(runs)


def strides_of(shape: Sequence[int], rank: int) -> list[int]:
    """The strides of a dense tensor that broadcasts to `rank` axes: 0 wherever it has size 1."""
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(0 if size == 1 else stride)
        stride *= size
    return [0] * (rank - len(shape)) + strides[::-1]
