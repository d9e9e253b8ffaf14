"""The disk cache shares compiled code between processes. Any trouble with it only costs time.

An entry is a file that is named by its key's hash. A kernel's entry is a checksum of the key and
the code, then the code. The module `stored` describes the other entries. A file is renamed into
place once it is complete, so a reader needs no lock.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pirlite.runtime.errors import expect
from pirlite.runtime.interruptions import ignoring

FORMAT = b"pirlite code cache 2"
_DEFAULT_MEGABYTES = "4000"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.code(\.\w+)?")
"""Matches an entry, or one that is being written. No other file in the folder is touched."""

_unchecked_bytes: dict[Path, int] = {}
"""The bytes that this process has written to each folder since it last listed that folder."""


class CacheFile(NamedTuple):
    last_use: float
    size: int
    path: Path


class DiskCache:
    """The cache in `PIRLITE_CACHE_DIR`, which is limited to `PIRLITE_CACHE_MB` megabytes."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("PIRLITE_CACHE_DIR") or _default_folder())
        megabytes = os.environ.get("PIRLITE_CACHE_MB") or _DEFAULT_MEGABYTES
        is_number = re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", megabytes)
        expect(is_number, "a number of megabytes as PIRLITE_CACHE_MB", repr(megabytes))
        self.limit = int(float(megabytes) * 10**6)

    def get(self, key: bytes) -> bytes | None:
        with ignoring(OSError), self.reading(key) as (file, _):
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
            return code if checksum == _checksum(key, code) else None
        return None

    def put(self, key: bytes, code: bytes) -> None:
        self.write(key, [_checksum(key, code), code])

    @contextmanager
    def reading(self, key: bytes) -> Iterator[tuple[BinaryIO, int]]:
        """Yields an entry's open file and size. Raises `OSError` if it is missing or untrusted."""
        if not self.limit:
            raise FileNotFoundError
        with (path := self._path(key)).open("rb") as file:
            if not _is_ours(status := os.fstat(file.fileno())):
                raise PermissionError
            with ignoring(OSError):
                os.utime(path)
            yield file, status.st_size

    def write(self, key: bytes, pieces: Sequence[Any]) -> None:
        if (size := sum(map(len, pieces))) > self.limit:
            return
        import tempfile  # a start from the cache does without it

        path = self._path(key)
        with ignoring(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=self.folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines(pieces)
                Path(name).replace(path)
            finally:
                Path(name).unlink(missing_ok=True)
            self._keep_within_the_limit(size)

    def entries(self) -> list[CacheFile]:
        found = []
        with ignoring(OSError):
            for path in self.folder.iterdir():
                with ignoring(OSError):  # another process may have removed it
                    if _OWN_FILE.fullmatch(path.name):
                        status = path.stat()
                        found.append(CacheFile(status.st_mtime, status.st_size, path))
        return found

    def trim(self, size: int) -> None:
        """Removes the least recently used entries until at most `size` bytes remain."""
        for entry in sorted(self.entries(), reverse=True):
            if (size := size - entry.size) < 0 or not entry.size:
                with ignoring(OSError):
                    entry.path.unlink()

    def _keep_within_the_limit(self, written: int) -> None:
        """Trims the cache now and then.

        Listing the folder is slow, so each trim leaves room for the writes up to the next.
        """
        room = self.limit // 16
        _unchecked_bytes[self.folder] = _unchecked_bytes.get(self.folder, room) + written
        if _unchecked_bytes[self.folder] > room:
            self.trim(self.limit - room)
            _unchecked_bytes[self.folder] = 0

    def _path(self, key: bytes) -> Path:
        return self.folder / f"{hashlib.sha256(FORMAT + key).hexdigest()}.code"


def _default_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("pirlite")


def _checksum(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(key).digest() + code).digest()


def _is_ours(status: os.stat_result) -> bool:
    """Whether only this user or root could have written the file, whose code is going to run."""
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
