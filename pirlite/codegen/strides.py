"""Computes strides for the schedules of any target. Sizes may be symbolic expressions."""

import math
from collections.abc import Sequence

from pirlite.ir.sizes import proven, select


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast_strides(shape: Sequence[int], rank: int) -> list[int]:
    """The strides of a dense tensor that broadcasts to `rank` axes: 0 wherever it has size 1."""
    pairs = zip(shape, dense_strides(shape), strict=True)
    return [0] * (rank - len(shape)) + [select(size == 1, 0, stride) for size, stride in pairs]


def merge_axes(
    shape: Sequence[int], strides: Sequence[Sequence[int]], rank: int
) -> tuple[list[int], list[list[int]]]:
    """Merge neighbouring axes that every tensor walks as one, then pad with 1s to `rank` axes."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if proven(size == 1):
            continue
        pairs = list(zip(merged, strides, strict=True))
        if sizes and all(proven(new[-1] == old[axis] * size) for new, old in pairs):
            size *= sizes.pop()
            for new in merged:
                new.pop()
        sizes.append(size)
        for new, old in pairs:
            new.append(old[axis])
    padding = rank - len(sizes)
    return [1] * padding + sizes, [[0] * padding + new for new in merged]
