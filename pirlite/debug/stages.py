"""This module compares a program's values before and after a stage: a pass, or kernel choice.

A stage may change rounding, and an op such as `floor` or `topk` turns that into a large difference.
So a difference counts only if perturbing the reference's own rounding does not cause a similar one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.debug.compare import Mismatch, compare, distances, magnitudes
from pirlite.debug.taps import blocks_around
from pirlite.debug.tracing import REFERENCE, Kernels, Moment, Trace, trace
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array, DType, kind_of
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType

_JITTERED_RUNS = 8
_SHARE_THAT_EXCUSES = 0.25


@attrs.frozen
class Difference:
    """A value before a stage, its counterpart after the stage, and how the two differ."""

    before: Moment
    after: Moment
    mismatch: Mismatch


@attrs.frozen
class StageComparison:
    """The programs before and after one stage, and how their values correspond."""

    before: Program
    after: Program
    heirs: Mapping[Value, Sequence[Value]]
    """For each value of `before` that survives, the values of `after` that stand for it."""
    feeds: Mapping[str, Any]
    allowed: Mapping[DType, float]
    kernels: Kernels = REFERENCE
    """The kernels that `after` runs on."""

    def first_fault(self, expected: Trace, actual: Trace) -> Difference | None:
        """Returns the first difference that rounding does not explain, if there is one."""
        first = next(self._differences(expected, actual), None)
        if first is None:
            return None
        # A test such as x != 0 may flip on one exact number, which no jitter would hit.
        is_discrete = kind_of(first.mismatch.expected.dtype) not in "fc"
        if not is_discrete and self._unexcused([first], expected, None):
            return first
        # Past a difference that rounding explains, nothing can be compared any more. So run
        # again, and give each op the reference's own operands.
        shared = {x: array for x, array in expected.items() if x.value in self.heirs}
        given = {heir: array for x, array in shared.items() for heir in self._heirs(x)}
        actual = trace(self.after, self.feeds, self.kernels, forced=given, like=expected)
        return self._unexcused(list(self._differences(expected, actual)), expected, shared)

    def _heirs(self, moment: Moment) -> Iterator[Moment]:
        for heir in self.heirs.get(moment.value, ()):
            if blocks_around(heir) == blocks_around(moment.value):
                yield Moment(heir, moment.turn)
            elif not blocks_around(heir):  # a hoisted value stands for every iteration
                yield Moment(heir, 0)

    def _differences(self, expected: Trace, actual: Trace) -> Iterator[Difference]:
        for moment, array in expected.items():
            for heir in self._heirs(moment):
                if heir in actual and (mismatch := compare(actual[heir], array, self.allowed)):
                    yield Difference(moment, heir, mismatch)

    def _unexcused(
        self, differences: list[Difference], expected: Trace, forced: Trace | None
    ) -> Difference | None:
        """Returns the first of the differences that no jittered run of `before` explains."""
        left = dict(enumerate(differences))
        for seed in range(_JITTERED_RUNS):
            if not left:
                break
            try:
                jittered = trace(self.before, self.feeds, forced=forced, jitter=seed, like=expected)
            except PirliteError:  # say, an index was pushed out of its range
                continue
            for index, difference in list(left.items()):
                disturbed = jittered.get(difference.before)
                if mismatch := _without_unstable(difference.mismatch, disturbed):
                    left[index] = attrs.evolve(difference, mismatch=mismatch)
                else:
                    del left[index]
        # A value whose shape changed cannot be forced back, so later differences prove nothing.
        reshaped = (i for i, x in enumerate(differences) if x.mismatch.wrong is None)
        first = min(left, default=None)
        return None if first is None or first > next(reshaped, first) else differences[first]


def _without_unstable(mismatch: Mismatch, jittered: Array | None) -> Mismatch | None:
    """Returns the mismatch without the elements that jitter explains, or None if none is left."""
    expected = mismatch.expected
    if jittered is None or TensorType.of(jittered) != TensorType.of(expected):
        return None
    if mismatch.wrong is None:
        return mismatch
    errors, drift = distances(mismatch.actual, expected), distances(jittered, expected)
    needed = np.where(np.isinf(errors), magnitudes(expected), errors) * _SHARE_THAT_EXCUSES
    wrong = np.asarray(mismatch.wrong & (drift <= needed))
    return attrs.evolve(mismatch, wrong=wrong) if wrong.any() else None
