"""This module replaces several files atomically, so that old and new ones are never mixed.

Two files cannot be renamed in one step. So while the weights are replaced, a placeholder stands
where the program was. A reader that finds the same program file before and after it reads has read
one consistent model.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import ignoring, reraise_interruption

T = TypeVar("T")
Writer: TypeAlias = Callable[[BinaryIO], object]

PLACEHOLDER = b"pirlite is replacing this file.\n"
_PAUSES = [0.002 * 2**step for step in range(10)]
"""The seconds to wait between attempts while another process saves, about two in total."""


def write_together(writers: Mapping[Path, Writer]) -> None:
    """Writes each file to a temporary folder, then renames them all into place.

    The last file must be the one that readers open first. A failure restores the old files. A
    symbolic link stays, and its target is replaced.
    """
    path = next(iter(writers))
    try:
        with contextlib.ExitStack() as cleanup:
            staged: dict[Path, _StagedFile] = {}
            for path, write in writers.items():
                target = Path(os.path.realpath(path))
                folder = tempfile.TemporaryDirectory(prefix=".pirlite-", dir=target.parent)
                staged[target] = _StagedFile(target, Path(cleanup.enter_context(folder)), write)
            *others, last = staged.values()
            with _alone_in(last.target.parent, bool(others)), contextlib.ExitStack() as undo:
                last.keep_the_older(undo)
                if others and last.target.exists():
                    last.put_placeholder()
                for file in others:
                    file.keep_the_older(undo)
                    file.new.replace(file.target)
                last.new.replace(last.target)
                undo.pop_all()
    except OSError as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot write {path}: {error.strerror or error}") from None
    except ValueError as error:  # a character that no path or no file can hold
        reraise_interruption(error)
        raise PirliteError(f"cannot write {str(path)!r}: {error}") from None


class _StagedFile:
    """The new contents of a file, in a temporary folder beside it."""

    def __init__(self, target: Path, folder: Path, write: Writer) -> None:
        if os.path.lexists(target) and not target.is_file():
            raise OSError("it is not a plain file")
        self.target, self.new, self.older = target, folder / "new", folder / "older"
        with self.new.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, self.new)

    def keep_the_older(self, undo: contextlib.ExitStack) -> None:
        """Backs up the current file, and adds the step that restores it to `undo`."""
        if not self.target.exists():
            undo.callback(self.target.unlink, missing_ok=True)
            return
        with ignoring(OSError):  # not every file system has links
            self.older.hardlink_to(self.target)
        if not self.older.exists():
            shutil.copy2(self.target, self.older)
        undo.callback(self.older.replace, self.target)

    def put_placeholder(self) -> None:
        (placeholder := self.new.with_name("placeholder")).write_bytes(PLACEHOLDER)
        placeholder.replace(self.target)


@contextlib.contextmanager
def _alone_in(folder: Path, is_needed: bool) -> Iterator[None]:
    """Locks the folder, where the system can, so that two saves do not interleave renames."""
    with contextlib.ExitStack() as unlock:
        if is_needed and sys.platform != "win32":
            import fcntl

            with ignoring(OSError):
                unlock.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                # The wait is bounded, because a parent script may hold the lock.
                for pause in _PAUSES:
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        unlock.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                        break
                    time.sleep(pause)
        yield


def read_together(path: Path, read: Callable[[], T]) -> T:
    """Calls `read` until no save replaces `path` during the call, and returns its result."""
    for pause in _PAUSES:
        if (before := _revision_of(path)) is not None:
            try:
                result = read()
                if _revision_of(path) == before:
                    return result
            except PirliteError:
                if _revision_of(path) == before:
                    raise
        time.sleep(pause)
    raise PirliteError(
        f"{path} is being saved, or its last save was killed; try again, or save it again. "
        "A killed save leaves its old and new files in the `.pirlite-...` folders beside it"
    )


def _revision_of(path: Path) -> tuple[int, ...] | None:
    """Returns a key that changes when the file is replaced, or None for the placeholder."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if file.read(len(PLACEHOLDER)) == PLACEHOLDER:
            return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
