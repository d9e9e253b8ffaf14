"""This module stores Python data in the disk cache, so that large arrays can be memory-mapped.

An entry is a checksum and the length of its index, the pickled index, and then aligned buffers.
Each part is a pickle and its arrays, with its own CRC-32, so a part that is not read costs nothing.
"""

import hashlib
import mmap
import pickle
import struct
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.host_memory import ALIGNMENT, aligned_bytes
from pirlite.runtime.interruptions import ignoring

LEAST_MAPPED_BYTES = 2**20
"""A smaller entry is read and not mapped, since each mapping keeps a file open."""
_HEADER = struct.Struct("<32sQ")
_CHUNK_BYTES = 2**18


class Entry:
    """An opened cache entry, whose parts are unpickled on demand."""

    def __init__(self, memory: Any, index: list[Any], start: int) -> None:
        self._memory, self._index = memoryview(memory).toreadonly()[start:], index

    def is_whole(self, part: int) -> bool:
        """Whether the part's checksum is right."""
        checksum, start, spans = self._index[part]
        return bool(zlib.crc32(self._memory[start : sum(spans[-1])]) == checksum)

    def read(self, part: int) -> Any:
        """Unpickles a part. The arrays in it are read-only."""
        stream, *buffers = (
            self._memory[start : start + size] for start, size in self._index[part][2]
        )
        return pickle.loads(stream, buffers=buffers)


def store(cache: DiskCache, key: bytes, parts: Sequence[object]) -> int:
    """Writes `parts` as one entry, and returns the entry's size in bytes."""
    pieces: list[Any] = []
    index, size = [], 0
    for part in parts:
        buffers: list[pickle.PickleBuffer] = []
        stream = pickle.dumps(part, protocol=5, buffer_callback=buffers.append)
        checksum, start, spans = 0, size, []
        for piece in (memoryview(stream), *(buffer.raw() for buffer in buffers)):
            padding = bytes(-size % ALIGNMENT)
            spans.append((size + len(padding), len(piece)))
            checksum = zlib.crc32(piece, zlib.crc32(padding, checksum))
            pieces += padding, piece
            size = sum(spans[-1])
        index.append((checksum, start, spans))
    text = pickle.dumps(index)
    text += bytes(-(_HEADER.size + len(text)) % ALIGNMENT)
    cache.write(key, [_HEADER.pack(_checksum(key, text), len(text)), text, *pieces])
    return size


def find(cache: DiskCache, key: bytes) -> Entry | None:
    """Opens an entry, or returns None if it is missing or damaged. Only part 0 is verified."""
    with ignoring(OSError, ValueError, struct.error), cache.reading(key) as (file, size):
        checksum, length = _HEADER.unpack(file.read(_HEADER.size))
        if checksum != _checksum(key, text := file.read(min(length, size))):
            return None
        index, start = pickle.loads(text), file.tell()
        if size - start != sum(index[-1][2][-1]) or _crc(file, sum(index[0][2][-1])) != index[0][0]:
            return None
        if size - start >= LEAST_MAPPED_BYTES:
            return Entry(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), index, start)
        file.seek(start)
        file.readinto(memory := aligned_bytes(size - start))  # type: ignore[attr-defined]
        return Entry(memory, index, 0)
    return None


def _checksum(key: bytes, index: bytes) -> bytes:
    return hashlib.sha256(key + index).digest()


def _crc(file: BinaryIO, count: int) -> int:
    """Checksums by reading the file, as the mapping would make unused kernels' weights resident."""
    checksum = 0
    for done in range(0, count, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(count - done, _CHUNK_BYTES)), checksum)
    return checksum
