"""Implements `load_library`, which makes a built library callable like a compiled program."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pirlite.formats.files import reading
from pirlite.interpreter.calls import thread_count
from pirlite.library import wrapper
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.feeds import ReadyFeeds, check_feeds
from pirlite.runtime.tensor_type import TensorType

_files_seen: defaultdict[Path, list[int]] = defaultdict(list)
"""The inode numbers of the files that have been loaded from each path."""


class _WithPirlitesChecks(wrapper.LoadedLibrary):
    Error = PirliteError

    def __init__(self, path: str, threads: int, weights: str | None) -> None:
        super().__init__(path, threads, weights)
        self._ready = ReadyFeeds(self.inputs).arrays_of

    @property
    def inputs(self) -> dict[str, TensorType]:
        return {name: TensorType(*type) for name, type in self._inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        return {name: TensorType(*type) for name, type in self._outputs.items()}

    def _arrays_of(self, feeds: Mapping[str, Any]) -> list[Array]:
        return self._ready(feeds) or check_feeds(self.inputs, feeds)


def load_library(
    path: str | os.PathLike[str],
    threads: int | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> wrapper.LoadedLibrary:
    """Opens a library that `build` wrote.

    Loading runs the library's code, so open only libraries that you trust.

    Args:
        path: The library's path.
        threads: The number of threads. The default is one for each usable processor.
        weights: The path of separate weights, if they do not lie beside the library.

    Returns:
        An object that is called with a dict of inputs and returns a dict of outputs. It has
        `inputs`, `outputs`, and the `instruction_set` that it chose for this processor.

    Raises:
        PirliteError: If the library or its weights cannot be loaded. Failed calls raise it too.
    """
    expect(isinstance(path, str | os.PathLike), "a library's path", type(path).__name__)
    with reading(path):
        path = Path(path).resolve(strict=True)
        seen, number = _files_seen[path], path.stat().st_ino
    seen += [number] * (number not in seen)
    # The system's loader caches by name, so a rebuilt file gets a new spelling of its path.
    name = f"{path.parent}{os.sep}{f'.{os.sep}' * seen.index(number)}{path.name}"
    return _WithPirlitesChecks(name, thread_count(threads), os.fspath(weights or "") or None)
