"""Defines the builder `k` that is passed to a user's kernel function."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pirlite.codegen.formulas.elementary import FUNCTIONS
from pirlite.codegen.llvm.own import numbers
from pirlite.codegen.llvm.own.numbers import Number, NumberVariable, as_int
from pirlite.codegen.llvm.own.python_habits import Counter, carrying_no_names, expect_no_jump_out
from pirlite.codegen.llvm.own.tensors import LaneIndex
from pirlite.codegen.llvm.own.trace import KernelTrace, Region
from pirlite.codegen.llvm.values import Condition, Int
from pirlite.ir import location
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.errors import expect, mismatch, unknown

_MATH: dict[str, Callable[..., Any]] = FUNCTIONS | {
    name: operator.methodcaller("apply", name)
    for name in ("sqrt", "floor", "ceil", "trunc", "rint")
}


class OwnKernelBuilder:
    """Gives a user's kernel its loops, branches, variables and maths functions."""

    def __init__(self, trace: KernelTrace) -> None:
        self._trace, self._k = trace, trace.k
        (self._tasks,) = trace.k.sizes("tasks")

    # Loops and branches.

    def parallel(self, count: Any) -> Iterator[Number]:
        """Loops over `count` independent iterations, which are split evenly among the tasks."""
        trace, k = self._trace, self._k
        is_only = len(trace.regions) == 1 and not trace.is_parallel
        expect(is_only, "one `k.parallel`, outside all loops and branches", "another")
        trace.is_parallel, turns = True, k.max(as_int(trace, count), 0)
        first, end = (Int(k.builder, x) * turns // self._tasks for x in k.function.args[1:3])
        region = Region("parallel", location.of_caller())
        return self._loop(region, k.range(first, end))

    def range(self, start: Any, stop: Any = None, step: int = 1) -> Iterator[Number]:
        """Loops sequentially over the integers that Python's `range` would give."""
        is_forward = type(step) is int and 0 < step < 2**32
        expect(is_forward, "a Python integer of 1 or more as the step", repr(step))
        indices = self._k.range(*self._bounds(start, stop), step)
        return self._loop(Region("range", location.of_caller()), indices)

    def _loop(self, region: Region, indices: Iterator[Int]) -> Iterator[Number]:
        frame = sys._getframe(1)  # the frame of the user's `for` statement
        for index in indices:
            with carrying_no_names(self._trace, frame), self._trace.inside(region):
                yield Counter(self._trace, index.ir, INT64)

    def vectors(self, start: Any, stop: Any = None) -> Iterator[LaneIndex]:
        """Loops over a range, a vector at a time. The body is traced again for the remainder."""
        trace, origin, frame = self._trace, location.of_caller(), sys._getframe(1)
        expect(not trace.enclosing("vectors"), "`k.range` inside `k.vectors`", "`k.vectors` again")
        first, end = self._bounds(start, stop)

        def each() -> Iterator[LaneIndex]:
            for at, count in self._k.vectors(self._k.max(end - first, 0)):
                region = Region("vectors", origin, count)
                with carrying_no_names(trace, frame), trace.inside(region):
                    yield LaneIndex(Number(trace, (first + at).ir, INT64), region)

        return each()

    def _bounds(self, start: Any, stop: Any) -> tuple[Int, Int]:
        start, stop = (0, start) if stop is None else (start, stop)
        return as_int(self._trace, start), as_int(self._trace, stop)

    def when(self, condition: Any) -> AbstractContextManager[None]:
        """Opens a branch: the body of the `with` statement runs only if the condition holds."""
        holds = numbers.condition(self._trace, condition)
        expect(not numbers.is_vector(holds), "one condition; for lanes use `k.where`", repr(holds))
        expect_no_jump_out(sys._getframe(1))
        return _WhenBlock(self._branch(holds, Region("when", location.of_caller())))

    @contextmanager
    def _branch(self, holds: Number, region: Region) -> Iterator[None]:
        with self._k.when(Condition(self._k.builder, holds._ir)), self._trace.inside(region):
            yield

    def variable(self, initial: Any) -> NumberVariable:
        """Makes a number with an assignable `value`. In `k.vectors`, a float has one per lane."""
        return NumberVariable(self._trace, initial)

    # Numbers.

    def where(self, condition: Any, x: Any, y: Any) -> Number:
        return numbers.where(self._trace, condition, x, y)

    def maximum(self, x: Any, y: Any) -> Number:
        """Returns the larger of two numbers, or NaN if either is NaN."""
        x = numbers.number(self._trace, x)
        return self.where((x > y) | (x != x), x, y)

    def minimum(self, x: Any, y: Any) -> Number:
        x = numbers.number(self._trace, x)
        return self.where((x < y) | (x != x), x, y)

    def sum(self, vector: Any) -> Number:
        """Returns the sum of a vector's active lanes."""
        return numbers.reduced(self._trace, vector, operator.add, 0.0)

    def max(self, vector: Any) -> Number:
        return numbers.reduced(self._trace, vector, self.maximum, -math.inf)

    def min(self, vector: Any) -> Number:
        return numbers.reduced(self._trace, vector, self.minimum, math.inf)

    def __getattr__(self, name: str) -> Callable[..., Number]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _MATH:
            methods = (x for x in vars(OwnKernelBuilder) if not x.startswith("_"))
            raise unknown("function of `k`", name, [*methods, *_MATH])
        return functools.partial(numbers.applied, self._trace, _MATH[name])


class _WhenBlock(AbstractContextManager[None]):
    """The result of `k.when`. It raises under `if`, where a plain context manager would be true."""

    def __init__(self, inner: AbstractContextManager[None]) -> None:
        self._inner = inner

    def __enter__(self) -> None:
        self._inner.__enter__()

    def __exit__(self, *exception: Any) -> bool | None:
        return self._inner.__exit__(*exception)

    def __bool__(self) -> bool:
        raise mismatch("`with k.when(...)`", "`if`")
