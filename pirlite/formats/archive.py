"""Files inside a tar archive, which are read where they are."""

import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import attrs

from pirlite.ir.errors import PirliteError

_NAME = re.compile(r"(?i)\.(tar|tgz|tar\.(gz|bz2|xz))(\.\d+)?$")
"""A second download gets a number, as in `model.tar.1`."""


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


def is_archive(path: Path) -> bool:
    return bool(_NAME.search(path.name))


def members_of(path: Path) -> list[Member]:
    """The plain files. A link could point anywhere, so it is not followed."""
    with _opened(path) as archive:
        entries = {PurePosixPath(entry.name): entry for entry in archive if entry.isfile()}
        cast(BinaryIO, archive.fileobj).seek(0, io.SEEK_END)  # a compressed one's checksum is last
    return [Member(path, name, entries) for name in sorted(entries)]


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path) as archive:
            yield archive
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # the system's; those of gzip and bz2 have no number
            raise
        cause = str(error).splitlines()[0].rstrip(":")
        raise PirliteError(f"{path} is not a whole tar archive ({cause}); fetch it again") from None
