"""Finds the walk, or loop nest, of a fused kernel over its tensors. Sizes may be expressions.

All the values that change with each element have the same elements in the same order, whatever
their shapes, and so have those that change with each row. An input is broadcast against one such
shape, its frame. The walk's axes are the coarsest on which every input has fixed strides.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from pirlite.codegen.formulas.description import Extent
from pirlite.codegen.formulas.members import Members, Use, reduces_rows
from pirlite.dialects.pd_op.shapes import View
from pirlite.ir.sizes import all_of, exact_quotient, is_symbolic, possible, proven, select
from pirlite.ir.types import broadcast
from pirlite.ir.value import Value
from pirlite.runtime.tensor_type import TensorType

Sizes: TypeAlias = tuple[int, ...]


class StridedRun(NamedTuple):
    """Axes with one stride: every `start` positions of the walk advance `stride` elements.

    The run begins at position `start`.
    """

    start: int
    stride: int


_Pattern: TypeAlias = tuple[int, tuple[StridedRun, ...]]
"""A tensor's step along the row, and the runs of its other axes from the inside out."""


@attrs.frozen
class Layout:
    """The sizes of a kernel's loops, and each tensor's strides along them."""

    shape: list[int]
    """The last axis is the row."""
    inputs: list[list[int]]
    outputs: list[list[int]]
    """The strides of each output, as `inputs` has for each input. Along the row they are 1 or 0."""
    holds: bool = True
    """The condition on the sizes under which this walk is right."""


class _Misfit(Exception):
    pass


def shapes_in(members: Members, inputs: Mapping[Value, Sizes]) -> dict[Value, Sizes]:
    """Returns the shapes of the inputs and of every member's result."""
    shapes = dict(inputs)
    for op in members.ops:
        operands = [TensorType(shapes[x], x.dtype) for x in op.inputs]
        if op.has_a_users_rule:  # a user's rule must not see expressions; the op is elementwise
            result = operands[0].with_shape(broadcast(*(x.shape for x in operands)))
        else:
            (result,) = op.infer_results(operands)  # type: ignore[assignment]
        shapes[op.result] = result.sizes
    return shapes


def lay_out(members: Members, shapes: Mapping[Value, Sizes]) -> Layout | None:
    """Returns the walk for these shapes, or None if no single walk serves all the ops."""
    try:
        return _LayoutWalk(members, shapes).layout()
    except _Misfit:
        return None


class _LayoutWalk:
    def __init__(self, members: Members, shapes: Mapping[Value, Sizes]) -> None:
        self.members, self.shapes = members, shapes
        reduced = next((shapes[op.inputs[0]] for op in members.ops if reduces_rows(op)), None)
        self.row = None if reduced is None else reduced[-1]
        self.count = math.prod(shapes[members.outputs[0]] if reduced is None else reduced[:-1])
        """The number of rows or, without reductions, of elements."""
        self.holds = True
        self.has_views = any(isinstance(op, View) for op in members.ops)
        self.first_axes: dict[int, Sizes] = {}

    def check(self, condition: bool) -> None:
        if not possible(condition):
            raise _Misfit
        self.holds &= condition

    def layout(self) -> Layout:
        members, frames = self.members, self.frames()
        self.check(possible(self.count > 0))
        writes = [self.pattern(x, members.extents[x], self.shapes[x]) for x in members.outputs]
        reads = [self.only_pattern(use, frames[use]) for use in members.uses]
        starts = self.nested(
            [1, self.count, *(x.start for _, runs in reads + writes for x in runs)]
        )
        sizes = [exact_quotient(outer, inner) for inner, outer in itertools.pairwise(starts)]
        padding = members.rank - len(sizes) - (self.row is not None)
        self.check(padding >= 0 and starts[-1] in {self.count})

        def strides(step: int, runs: Sequence[StridedRun]) -> list[int]:
            outer = [_stride_at(start, runs) for start in reversed(starts[:-1])]
            return [0] * padding + outer + [step] * (self.row is not None)

        shape = [1] * padding + sizes[::-1] + ([] if self.row is None else [self.row])
        walks = [strides(*pattern) for pattern in reads + writes]
        if self.row is None and is_symbolic(self.count):
            _lengthen_the_row(shape, walks, padding)
        return Layout(shape, walks[: len(reads)], walks[len(reads) :], self.holds)

    def nested(self, starts: Iterable[int]) -> list[int]:
        """Sorts the distinct starts, and requires each to divide the next."""
        distinct = list(dict.fromkeys(starts))
        ordered = sorted(distinct, key=lambda x: sum(_divides(other, x) for other in distinct))
        self.check(all(itertools.starmap(_divides, itertools.pairwise(ordered))))
        return ordered

    def frames(self) -> dict[Use, list[Sizes]]:
        """Returns the frames of each use, propagated from the outputs back to the inputs."""
        members, shapes = self.members, self.shapes
        frames = {Use(x, members.extents[x]): [shapes[x]] for x in members.outputs}
        for op in reversed(members.ops):
            extent, read = members.extents[op.result], members.read_by(op)
            given = list(dict.fromkeys(frames.get(Use(op.result, extent), ())))
            if isinstance(op, View) or reduces_rows(op):
                # These do not commute with broadcasting.
                self.check(all_of(math.prod(x) == math.prod(shapes[op.result]) for x in given))
                given = [shapes[op.inputs[0]]]
            if reduces_rows(op):
                self.outer_axes(shapes[op.inputs[0]], read)
            for value in op.inputs:
                passed, own = given, members.extents.get(value, read)
                if own < read:  # a row's one value spreads along that row
                    self.check(all_of(size == 1 for size in shapes[value][-1:]))
                    passed = [(*self.outer_axes(frame, read), 1) for frame in given]
                self.check(own <= read)
                frames.setdefault(Use(value, own), []).extend(passed)
        return frames

    def outer_axes(self, frame: Sizes, extent: Extent) -> Sizes:
        """Returns a frame's axes outside the row. The frame must cover the whole walk."""
        if self.row is not None and extent is Extent.ELEMENT:
            self.check(bool(frame) and frame[-1] == self.row)
            frame = frame[:-1]
        self.check(math.prod(frame) == self.count)
        return frame

    def as_the_first(self, sizes: Sizes) -> Sizes:
        """Returns the first sizes seen of this rank, if these can be required to equal them.

        Frames with no view between them are equal, unless an unknown size broadcasts.
        """
        first = self.first_axes.setdefault(len(sizes), sizes)
        if self.has_views or not possible(is_same := all_of(map(operator.eq, first, sizes))):
            return sizes
        self.check(is_same)
        return first

    def only_pattern(self, use: Use, frames: Sequence[Sizes]) -> _Pattern:
        patterns = [self.pattern(*use, frame) for frame in dict.fromkeys(frames)]
        self.check(len({tuple(run.start for run in runs) for _, runs in patterns}) == 1)
        (step, runs), *others = patterns
        for other_step, other_runs in others:
            pairs = zip(runs, other_runs, strict=True)
            self.check((step == other_step) & all_of(a.stride == b.stride for a, b in pairs))
        return step, runs

    def pattern(self, value: Value, extent: Extent, frame: Sizes) -> _Pattern:
        outer, shape = self.outer_axes(frame, extent), self.shapes[value]
        own = ((1,) * len(frame) + shape)[len(shape) :]
        moves = [proven(a == b) or a != 1 for a, b in zip(own, frame, strict=True)]
        axes = [axis for axis, size in enumerate(outer) if possible(size != 1)]
        sizes = self.as_the_first(tuple(outer[axis] for axis in axes))
        runs, start, moved = list[StridedRun](), 1, None
        for axis, size in zip(reversed(axes), reversed(sizes), strict=True):
            if not proven(moves[axis] == moved):
                runs.append(StridedRun(start, select(moves[axis], math.prod(own[axis + 1 :]), 0)))
            start, moved = start * size, moves[axis]
        return select(len(outer) < len(frame) and moves[-1], 1, 0), tuple(runs)


def _divides(part: int, whole: int) -> bool:
    return exact_quotient(whole, part) is not None


def _stride_at(start: int, runs: Sequence[StridedRun]) -> int:
    """Returns a tensor's stride along the walk's axis that begins at `start`."""
    covering = (run for run in reversed(runs) if _divides(run.start, start))
    return next((run.stride * exact_quotient(start, run.start) for run in covering), 0)


def _lengthen_the_row(shape: list[int], walks: list[list[int]], first: int) -> None:
    """Merges into the row the axes that turn out to be contiguous with it at a call's sizes."""
    is_joined = True
    for axis in reversed(range(first, len(shape) - 1)):
        is_single = shape[-1] == 1
        goes_on = is_single | all_of(walk[axis] == walk[-1] * shape[-1] for walk in walks)
        if not possible(goes_on):
            return
        is_joined &= goes_on | (shape[axis] == 1)
        for walk in walks:
            walk[-1] = select(is_joined & is_single, walk[axis], walk[-1])
        shape[-1] *= select(is_joined, shape[axis], 1)
        shape[axis] = select(is_joined, 1, shape[axis])
