"""Writes files so that a failure leaves the older ones whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from pirlite.ir.errors import PirliteError


def write_together(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Write every file beside its place, then move them all there, in order."""
    path = next(iter(writers))
    try:
        with tempfile.TemporaryDirectory(prefix=".pirlite-", dir=path.parent) as folder:
            new, old = Path(folder, "new"), Path(folder, "old")
            new.mkdir()
            old.mkdir()
            for path, write in writers.items():
                with (new / path.name).open("wb") as file:
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
                if path.is_file():
                    shutil.copymode(path, new / path.name)
            with contextlib.ExitStack() as undo:
                for path in writers:
                    _replace(path, new / path.name, old / path.name, undo)
                undo.pop_all()
    except OSError as error:
        raise PirliteError(f"cannot write {path}: {error.strerror or error}") from None
    except ValueError as error:  # a character that no path or no file can hold
        raise PirliteError(f"cannot write {str(path)!r}: {error}") from None


def _replace(path: Path, new: Path, old: Path, undo: contextlib.ExitStack) -> None:
    if path.is_file():
        try:
            old.hardlink_to(path)
        except OSError:  # not every file system has links
            shutil.copy2(path, old)
        undo.callback(old.replace, path)
    elif not path.exists():
        undo.callback(path.unlink, missing_ok=True)
    new.replace(path)
