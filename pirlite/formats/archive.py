"""This module reads the files inside a tar archive without unpacking them to disk."""

import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple, cast

from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import reraise_interruption

_NAME = re.compile(r"(?i)\.(tar|tgz|tar\.(gz|bz2|xz))(\.\d+)?$")
"""A second download gets a number, as in `model.tar.1`."""
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
"""Maps a compression's magic bytes to its module, which a Python build may lack."""
_MODES: dict[str | None, Any] = {None: "r:", "gzip": "r:gz", "bz2": "r:bz2", "lzma": "r:xz"}
_MARK, _MARK_AT = b"ustar", 257
_MOST_KEPT_BYTES = 2**30


class _Contents(NamedTuple):
    entries: Mapping[PurePosixPath, tarfile.TarInfo]
    decompressed: Mapping[PurePosixPath, bytes]
    """A cache, because seeking to a member decompresses everything that lies before it."""


class Member(NamedTuple):
    """A path inside a tar archive, with the part of `Path`'s interface that loading needs."""

    archive: Path
    path: PurePosixPath
    contents: _Contents

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def suffix(self) -> str:
        return self.path.suffix

    @property
    def parent(self) -> "Member":
        return self._replace(path=self.path.parent)

    def __truediv__(self, name: str) -> "Member":
        return self._replace(path=self.path / name)

    def with_suffix(self, suffix: str) -> "Member":
        return self._replace(path=self.path.with_suffix(suffix))

    def iterdir(self) -> Iterator["Member"]:
        """Lists the files in this folder, but not its subfolders."""
        return (self._replace(path=x) for x in self.contents.entries if x.parent == self.path)

    def is_file(self) -> bool:
        return self.path in self.contents.entries

    @contextmanager
    def open(self, mode: str) -> Iterator[BinaryIO]:
        if self.path in self.contents.decompressed:
            yield io.BytesIO(self.contents.decompressed[self.path])
            return
        with _opened(self.archive) as archive:
            yield cast(BinaryIO, archive.extractfile(self.contents.entries[self.path]))

    def __str__(self) -> str:
        return f"{self.path} in {self.archive}"


def has_archive_name(path: Path) -> bool:
    return bool(_NAME.search(path.name))


def is_archive(path: Path) -> bool:
    """Detects an archive by its first bytes, or by its name so that damage is reported as such."""
    start = _start_of(path)
    is_compressed = _compression_of(start) is not None
    return has_archive_name(path) or is_compressed or (start.endswith(_MARK) and b"\0" in start)


def members_of(path: Path) -> list[Member]:
    """Lists the archive's regular files. Links could point anywhere, so they are skipped."""
    entries = {}
    decompressed: dict[PurePosixPath, bytes] = {}
    room = _MOST_KEPT_BYTES if _compression_of(_start_of(path)) else -1
    with _opened(path) as archive:
        for entry in (entry for entry in archive if entry.isfile()):
            entries[name := PurePosixPath(entry.name)] = entry
            decompressed.pop(name, None)  # the last entry of a name wins
            if 0 <= entry.size <= room:
                decompressed[name] = cast(BinaryIO, archive.extractfile(entry)).read()
                room -= entry.size
        cast(BinaryIO, archive.fileobj).seek(0, io.SEEK_END)  # verifies the trailing checksum
    return [Member(path, name, _Contents(entries, decompressed)) for name in sorted(entries)]


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MARK_AT + len(_MARK))


def _compression_of(start: bytes) -> str | None:
    return next((name for mark, name in _COMPRESSIONS.items() if start.startswith(mark)), None)


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    damage: list[type[Exception]] = [tarfile.TarError, EOFError, zlib.error, OSError]
    if name := _compression_of(_start_of(path)):
        try:
            module = import_module(name)
        except ImportError:
            raise PirliteError(
                f"{path} needs Python's module {name}, which this Python was built without; "
                "unpack it, and give the model's folder"
            ) from None
        damage += [module.LZMAError] if name == "lzma" else []
    try:
        with tarfile.open(path, _MODES[name]) as archive:
            yield archive
    except tuple(damage) as error:
        reraise_interruption(error)
        if getattr(error, "errno", None):  # a real OS error; gzip and bz2 errors have no errno
            raise
        cause = str(error).splitlines()[0].rstrip(":")
        advice = "fetch it again" if has_archive_name(path) else "unpack it, or fetch it again"
        raise PirliteError(f"{path} is not a whole tar archive ({cause}); {advice}") from None
