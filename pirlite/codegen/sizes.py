"""Arithmetic on sizes and strides, for the schedules of any target."""

from collections.abc import Sequence


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def merge_axes(
    shape: Sequence[int], strides: Sequence[Sequence[int]], rank: int
) -> tuple[list[int], list[list[int]]]:
    """Merge neighbouring axes that every tensor walks as one, then pad with 1s to `rank` axes."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        pairs = list(zip(merged, strides, strict=True))
        if sizes and all(new[-1] == old[axis] * size for new, old in pairs):
            size *= sizes.pop()
            for new in merged:
                new.pop()
        sizes.append(size)
        for new, old in pairs:
            new.append(old[axis])
    padding = rank - len(sizes)
    return [1] * padding + sizes, [[0] * padding + new for new in merged]
