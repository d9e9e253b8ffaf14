"""Lays out the constants of several executables, with one copy of each.

Kernels want a matrix in panels as wide as their vectors, so instruction sets pack the same weights
in different ways. One packing is stored, and c/weights.c makes another when the library is opened.
Two constants are found to hold one matrix by comparing them, so no schedule has to declare it.
"""

import hashlib
import math
import struct
from collections.abc import Hashable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from pirlite.runtime.dtypes import Array
from pirlite.runtime.host_memory import ALIGNMENT

MAGIC, VERSION = b"PIRLITEW", 1
_HEADER = struct.Struct("<8sQQ32s8x")
"""The magic, the version, the file's size, and a SHA-256 of all that follows."""


class Placement(NamedTuple):
    """Where a constant comes from. See `constant` in c/tables.h."""

    batch: int
    offset: int
    stored: tuple[int, ...] = (0, 0, 0)
    wanted: tuple[int, ...] = (0, 0, 0)
    widens: bool = False


class WeightsFile:
    """The deduplicated constants of a library, and where each constant lies among them."""

    def __init__(self, constants: Sequence[Array]) -> None:
        """Lays out the constants. Of several packings of one matrix, the first is stored."""
        self._pieces: list[memoryview | bytes] = []
        self._offsets: dict[bytes, int] = {}
        self._placements: dict[int, Placement] = {}
        self.size = _HEADER.size
        keys = [_key_of(_matrices_in(x)) if _may_be_panels(x) else id(x) for x in constants]
        first = dict(zip(reversed(keys), reversed(constants), strict=True))
        narrow = {key: first.get(_key_as_int8(x)) for key, x in first.items()}
        for key, constant in zip(keys, constants, strict=True):
            widens = (source := narrow[key]) is not None
            self._place(constant, first[key] if source is None else source, widens)
        digest = hashlib.sha256()
        for piece in self._pieces:
            digest.update(piece)
        self.header = _HEADER.pack(MAGIC, VERSION, self.size, digest.digest())

    def placement_of(self, constant: Array) -> Placement:
        return self._placements[id(constant)]

    def write(self, file: BinaryIO) -> None:
        file.writelines([self.header, *self._pieces])

    def _place(self, constant: Array, source: Array, widens: bool) -> None:
        placement = Placement(0, self._store(source))
        if widens or constant.shape[-3:] != source.shape[-3:]:
            batch, layouts = math.prod(source.shape[:-3]), (source.shape[-3:], constant.shape[-3:])
            placement = Placement(batch, placement.offset, *layouts, widens)
        self._placements[id(constant)] = placement

    def _store(self, array: Array) -> int:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if (digest := hashlib.sha256(data).digest()) not in self._offsets:
            self._offsets[digest] = self.size
            self._pieces += data, bytes(-len(data) % ALIGNMENT)
            self.size += len(data) + len(self._pieces[-1])
        return self._offsets[digest]


def _may_be_panels(array: Array) -> bool:
    return array.ndim >= 3 and array.itemsize == 4 and array.size > 0 and max(array.shape) < 2**31


def _matrices_in(panels: Array) -> Array:
    """Unpacks panels to words of [batch, depth, columns], without trailing columns of zeros."""
    *_, count, depth, width = panels.shape
    words = panels.view(np.uint32).reshape(-1, count, depth, width)
    used = np.flatnonzero(words.any((0, 2)))
    return words.swapaxes(1, 2).reshape(-1, depth, count * width)[..., : used.max(initial=-1) + 1]


def _key_of(matrices: Array) -> Hashable:
    return matrices.shape, hashlib.sha256(np.ascontiguousarray(matrices).reshape(-1).data).digest()


def _key_as_int8(panels: Array) -> Hashable:
    """Returns the key of the same matrix packed as int8, if its words are pairs of small int16.

    Otherwise it returns None.
    """
    if not _may_be_panels(panels) or not panels.view(np.uint32).any():
        return None
    if not np.array_equal(pairs := panels.view(np.int16), pairs.astype(np.int8)):
        return None
    lines = np.ascontiguousarray(_matrices_in(panels).mT).view(np.int16).astype(np.int8)
    lines = np.pad(lines, [(0, 0), (0, 0), (0, -lines.shape[-1] % 4)])
    return _key_of(lines.view(np.uint32).mT)
