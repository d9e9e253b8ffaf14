"""Compiled code on disk, shared between processes. Any trouble with it only costs time.

An entry is a file that is named by its key's hash: a checksum of the key and the code, then the
code. It is moved into place whole, so a reader needs no lock.
"""

import hashlib
import os
import re
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from pirlite.runtime.errors import expect
from pirlite.runtime.interruptions import ignoring, reraise_interruption

FORMAT = b"pirlite code cache 1"
_DEFAULT_MEGABYTES = "256"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.code(\.\w+)?")
"""An entry, or one that is being written. Nothing else in the folder is touched."""

_unchecked_bytes: dict[Path, int] = {}
"""What this process has written to each folder since it last looked at the whole of it."""


class Entry(NamedTuple):
    last_use: float
    size: int
    path: Path


class DiskCache:
    def __init__(self) -> None:
        self.folder = Path(
            os.environ.get("PIRLITE_CACHE_DIR") or platformdirs.user_cache_dir("pirlite")
        )
        megabytes = os.environ.get("PIRLITE_CACHE_MB") or _DEFAULT_MEGABYTES
        is_number = re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", megabytes)
        expect(is_number, "a number of megabytes as PIRLITE_CACHE_MB", repr(megabytes))
        self.limit = int(float(megabytes) * 10**6)

    def get(self, key: bytes) -> bytes | None:
        if not self.limit:
            return None
        path = self._path(key)
        try:
            with path.open("rb") as file:
                data = file.read() if _is_ours(os.fstat(file.fileno())) else b""
        except OSError as error:
            reraise_interruption(error)
            return None
        code = data[_CHECKSUM_BYTES:]
        if data[:_CHECKSUM_BYTES] != _checksum(path, code):
            return None
        with ignoring(OSError):
            os.utime(path)
        return code

    def put(self, key: bytes, code: bytes) -> None:
        if _CHECKSUM_BYTES + len(code) > self.limit:
            return
        path = self._path(key)
        data = _checksum(path, code) + code
        with ignoring(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=self.folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                Path(name).replace(path)
            finally:
                Path(name).unlink(missing_ok=True)
            self._keep_within_the_limit(len(data))

    def entries(self) -> list[Entry]:
        found = []
        with ignoring(OSError):
            for path in self.folder.iterdir():
                with ignoring(OSError):  # another process may have removed it
                    if _OWN_FILE.fullmatch(path.name):
                        status = path.stat()
                        found.append(Entry(status.st_mtime, status.st_size, path))
        return found

    def trim(self, size: int) -> None:
        """Remove the entries that were used longest ago."""
        for entry in sorted(self.entries(), reverse=True):
            if (size := size - entry.size) < 0 or not entry.size:
                with ignoring(OSError):
                    entry.path.unlink()

    def _keep_within_the_limit(self, written: int) -> None:
        """Listing the folder is slow, so each look leaves room for the entries up to the next."""
        room = self.limit // 16
        _unchecked_bytes[self.folder] = _unchecked_bytes.get(self.folder, room) + written
        if _unchecked_bytes[self.folder] > room:
            self.trim(self.limit - room)
            _unchecked_bytes[self.folder] = 0

    def _path(self, key: bytes) -> Path:
        return self.folder / f"{hashlib.sha256(FORMAT + key).hexdigest()}.code"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _is_ours(status: os.stat_result) -> bool:
    """The code is going to run, so nobody else may have been able to write it."""
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
