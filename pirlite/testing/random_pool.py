"""`ValuePool` holds the values that a random program has so far, with their contents."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Regroup
from pirlite.interpreter.checks import as_declared, run_checked, type_of
from pirlite.ir.types import Type, VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, Array, DType, all_dtypes, kind_of
from pirlite.runtime.errors import PirliteError, expect
from pirlite.testing.random_data import random_array

T = TypeVar("T")

NUMBERS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -0.25)
_MOST_ELEMENTS = 20_000


class ValuePool:
    """A random program under construction: its builder, its feeds and the values in scope."""

    def __init__(self, random: np.random.Generator, special_values: bool) -> None:
        self.b, self.random = Builder(), random
        self.feeds: dict[str, Array] = {}
        self.contents: dict[Value, Any] = {}
        """Each value's contents. Inside a loop, those of the first iteration."""
        self.visible: list[Value] = []
        self.special_share = self.pick([0, 0, 0.03, 0.3]) if special_values else 0
        self.dtype = self.pick([FLOAT32] * 20 + all_dtypes())

    def pick(self, items: Sequence[T]) -> T:
        return items[int(self.random.integers(len(items)))]

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def recent(self, suits: Callable[[Value], object] = lambda value: True) -> Value | None:
        """Picks a recent value that `suits`, or returns None if there is none.

        It mostly picks the last one, which makes chains, and sometimes an earlier one, which makes
        shared values.
        """
        found = [value for value in self.visible[-20:] if suits(value)]
        if self.chance(0.8):  # or the program would dwindle to scalars after its first reduction
            found = [value for value in found if np.size(self.contents[value]) > 4] or found
        return (found[-1] if self.chance(0.65) else self.pick(found)) if found else None

    def attempt(self, add: Callable[..., list[Value]], *arguments: Any) -> bool:
        """Calls `add`, and returns whether its ops were kept.

        They are removed if they are invalid, or fail on their operands' contents.
        """
        feeds, visible = dict(self.feeds), list(self.visible)
        try:
            with self.b.program.attempt():
                results = add(self, *arguments)
                sizes = [np.size(self.contents_of(value)) for value in results]
                expect(all(sizes) or self.chance(0.1), "few empty results", sizes)
        except PirliteError:
            self.feeds, self.visible = feeds, visible
            return False
        self.visible += results
        return True

    def contents_of(self, value: Value) -> Any:
        if value not in self.contents:
            op = value.producer
            assert op
            operands, late = op.split_late(list(map(self.contents_of, op.inputs)))
            if isinstance(op, Regroup) or op.is_constant:
                results = op.regroup(operands) if isinstance(op, Regroup) else [op.constant()]
            else:
                bound = op.with_late_values(late) if late else op
                types = as_declared(bound.infer_results(list(map(type_of, operands))), op)
                for type in types:
                    _expect_small(type.shape)
                tensors = iter(run_checked(op, bound.evaluate, operands, types))
                results = [_taken_for(x.type, tensors) for x in op.outputs]
            self.contents.update(zip(op.outputs, results, strict=True))
        return self.contents[value]

    def new_constant(self, shape: Sequence[int], dtype: DType, is_positive: bool) -> Value:
        _expect_small(shape)
        share = self.special_share if self.chance(0.2) and not is_positive else 0
        array = random_array(self.random, shape, dtype, share)
        if is_positive and kind_of(dtype) == "f":
            array = np.asarray(np.abs(array) + 0.25, dtype)
        elif not shape and self.chance(0.6):
            return self.b.full([], self.pick(NUMBERS), dtype.name)
        return self.b.program.add_constant(array, "w")

    def at_rank(self, value: Value, rank: int) -> Value:
        extra = len(value.shape) - rank
        if extra > 0:
            return self.b.flatten(value, 0, extra) if rank else self.b.sum(value)
        return self.b.unsqueeze(value, [self.pick([0, -1]) for _ in range(-extra)])

    def new_input(self, shape: Sequence[int], dtype: DType) -> Value:
        if not self.b.program.is_at_top_level:
            return self.new_constant(shape, dtype, False)
        _expect_small(shape)
        name = f"x{len(self.feeds)}"
        # As in real models, an image's channels are mostly known.
        shares = [0.5, 0.05, 0.5, 0.5] if len(shape) == 4 else [0.35] * len(shape)
        known = [None if self.chance(p) else size for size, p in zip(shape, shares, strict=True)]
        value = self.b.data(name, known, dtype.name)
        array = random_array(self.random, shape, dtype, self.special_share)
        self.feeds[name] = self.contents[value] = array
        self.visible.append(value)
        return value


def _expect_small(shape: Sequence[int | None]) -> None:
    expect(math.prod(filter(None, shape)) <= _MOST_ELEMENTS, "a small tensor", shape)


def _taken_for(type: Type, tensors: Iterator[Array]) -> Any:
    is_vector = isinstance(type, VectorType)
    return tuple(next(tensors) for _ in tensors_in(type)) if is_vector else next(tensors)
