"""Files inside a tar archive, which are read where they are."""

import lzma
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import attrs

from pirlite.ir.errors import PirliteError

SUFFIXES = ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"


@attrs.frozen
class Member:
    """It has as much of `Path` as loading needs."""

    archive: Path
    path: PurePosixPath
    entries: Mapping[PurePosixPath, tarfile.TarInfo]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def suffix(self) -> str:
        return self.path.suffix

    def with_suffix(self, suffix: str) -> "Member":
        return attrs.evolve(self, path=self.path.with_suffix(suffix))

    def is_file(self) -> bool:
        return self.path in self.entries

    @contextmanager
    def open(self, mode: str) -> Iterator[BinaryIO]:
        with _opened(self.archive) as archive:
            yield cast(BinaryIO, archive.extractfile(self.entries[self.path]))

    def __str__(self) -> str:
        return f"{self.path} in {self.archive}"


def members_of(path: Path) -> list[Member]:
    """The plain files. A link could point anywhere, so it is not followed."""
    with _opened(path) as archive:
        entries = {PurePosixPath(entry.name): entry for entry in archive if entry.isfile()}
    return [Member(path, name, entries) for name in sorted(entries)]


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path) as archive:
            yield archive
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise PirliteError(f"{path} is not a whole tar archive ({cause}); fetch it again") from None
