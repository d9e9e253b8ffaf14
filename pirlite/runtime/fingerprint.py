"""This module fingerprints the installed pirlite, so that any edit invalidates cached kernels."""

import functools
import hashlib
import sys
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path


def toolchain() -> str | None:
    """Returns the versions of pirlite, llvmlite and LLVM, or None if pirlite's is unknown.

    Compiled code depends only on these, its recipe and its target.
    """
    import llvmlite.binding as llvm

    if (version := package_fingerprint()) is None:
        return None
    llvmlite = sys.modules["llvmlite"].__version__
    return f"pirlite {version}, llvmlite {llvmlite}, LLVM {llvm.llvm_version_info}"


@functools.cache
def package_fingerprint() -> str | None:
    """Hashes pirlite's `.py` or `.pyc` files, or the frozen application that holds them.

    Returns None if the code cannot be found.
    """
    digest, found = hashlib.sha256(), False
    for file in _modules_in(resources.files("pirlite")):
        digest.update(file.read_bytes())
        found = True
    if found:
        return digest.hexdigest()
    if getattr(sys, "frozen", False):
        with Path(sys.executable).open("rb") as application:
            return hashlib.file_digest(application, "sha256").hexdigest()
    return None


def _modules_in(folder: Traversable) -> Iterator[Traversable]:
    entries = {entry.name: entry for entry in (folder.iterdir() if folder.is_dir() else ())}
    for name, entry in sorted(entries.items()):
        if name.endswith((".py", ".pyc")):
            yield entry
        elif name != "__pycache__":
            yield from _modules_in(entry)
