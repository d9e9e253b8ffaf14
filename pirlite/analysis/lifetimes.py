"""This analysis computes when a device's buffers are live, and which of them can share memory."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import attrs

from pirlite.runtime.tensor_type import TensorType


@attrs.define
class Lifetime:
    """A buffer's size and live range."""

    bytes: int
    first: int
    last: int
    """The first and last moments at which the buffer is used, both included."""


class _StorageUser(Protocol):
    @property
    def written(self) -> Mapping[int, TensorType]: ...
    @property
    def storages(self) -> list[int]: ...


def lifetimes_of(
    work: Iterable[tuple[int, _StorageUser]], left_out: Collection[int]
) -> dict[int, Lifetime]:
    """Returns the lifetime of each storage that `work` writes, except those in `left_out`.

    `work` pairs each item with the moment at which it runs.
    """
    lifetimes: dict[int, Lifetime] = {}
    for moment, item in work:
        for storage, type in item.written.items():
            if storage not in left_out:
                size = math.prod(type.sizes) * type.dtype.itemsize
                lifetimes[storage] = Lifetime(size, moment, moment)
        for storage in item.storages:
            if storage in lifetimes:
                lifetimes[storage].last = moment
    return lifetimes


def share_blocks(lifetimes: Mapping[int, Lifetime]) -> tuple[dict[int, int], list[int]]:
    """Assigns buffers to reusable blocks, and returns each buffer's block and the blocks' sizes.

    A buffer takes a whole block, since not every device can address an offset into one.
    """
    blocks: dict[int, int] = {}
    sizes: list[int] = []
    last_uses: list[int] = []
    for buffer, lifetime in sorted(lifetimes.items(), key=lambda item: item[1].first):
        free = (block for block, last in enumerate(last_uses) if last < lifetime.first)
        block = min(free, key=lambda x: abs(sizes[x] - lifetime.bytes), default=len(sizes))
        if block == len(sizes):
            sizes.append(0)
            last_uses.append(0)
        blocks[buffer] = block
        sizes[block], last_uses[block] = max(sizes[block], lifetime.bytes), lifetime.last
    return blocks, sizes
