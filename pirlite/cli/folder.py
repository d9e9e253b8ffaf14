"""This module runs a model on each file of a folder, and can resume an interrupted run."""

import hashlib
import io
import os
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import attrs

from pirlite.cli.arrays import arrays_in, as_stored_for, pack_arrays
from pirlite.compiler import CompiledProgram
from pirlite.formats.atomic import write_together
from pirlite.formats.files import reading
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.progress import progress
from pirlite.runtime.tensor_type import TensorType

_MARK, _STAMP_VERSION = "pirlite result", 1


class FileJob(NamedTuple):
    """One input file to run: its path, the path of its result, and its contents."""

    source: Path
    target: Path
    content: bytes
    stamp: bytes
    """Identifies the model and the input. It is stored as the comment of the result's archive."""


@attrs.frozen
class Job:
    """All that a worker needs to run the model. A worker opens no file, so needs no shared disk."""

    run: CompiledProgram
    inputs: dict[str, TensorType]

    def answer(self, content: bytes, stamp: bytes) -> bytes | PirliteError:
        """Runs the model on an input file's bytes, and returns .npz bytes or the error."""
        try:
            given = arrays_in(io.BytesIO(content), "it", None, self.inputs)
            feeds = {x: as_stored_for(self.inputs.get(x), array) for x, array in given.items()}
            pack_arrays(result := io.BytesIO(), self.run(feeds), stamp)
        except PirliteError as error:
            return PirliteError(str(error))
        return result.getvalue()


Answers: TypeAlias = Iterator[tuple[FileJob, bytes | PirliteError]]
Runner: TypeAlias = Callable[[Job, Iterable[FileJob]], Answers]


def in_this_process(job: Job, tasks: Iterable[FileJob]) -> Answers:
    return ((task, job.answer(task.content, task.stamp)) for task in tasks)


def inputs_in(folder: Path, results: Path) -> dict[Path, Path]:
    """Maps each input file under `folder` to the path of its result under `results`."""
    inside, outside = folder.resolve(), results.resolve()
    is_apart = not (inside.is_relative_to(outside) or outside.is_relative_to(inside))
    expect(is_apart, f"--output to be apart from {folder}, so that no input is replaced", results)
    with reading(folder):
        found = sorted(_inputs_below(folder, {outside}))
    expect(found, f".npy or .npz files in {folder}", "none")
    return {x: results / x.relative_to(folder).with_suffix(".npz") for x in found}


def _inputs_below(folder: Path, barred: set[Path]) -> Iterator[Path]:
    """Yields the .npy and .npz files under a folder, following links but not cycles.

    A subfolder that cannot be listed is yielded too, so that it is reported as a bad input.
    """
    barred = barred | {folder.resolve()}
    for path in (x for x in folder.iterdir() if not x.name.startswith(".")):
        if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
            yield from [path] if path.suffix.lower() in (".npy", ".npz") else ()
        elif path.resolve() not in barred:
            try:
                yield from _inputs_below(path, barred)
            except OSError as error:
                reraise_interruption(error)
                yield path


def run_folder(program: Program, job: Job, targets: dict[Path, Path], runner: Runner) -> int:
    """Runs each input that has no up-to-date result yet, and returns the exit status."""
    counts, model, claims = Counter[str](), _digest_of(program), Counter(targets.values())

    def report(source: Path, error: PirliteError) -> None:
        counts["failed"] += 1
        print(f"pirlite: {source}: {error}", file=sys.stderr)

    def tasks() -> Iterator[FileJob]:
        for source, target in progress(targets.items(), "running"):
            try:
                expect(claims[target] == 1, f"one input for {target}", f"{claims[target]}")
                content, earlier = _read(source), _stamp_of(target)
            except PirliteError as error:
                report(source, error)
                continue
            digest = hashlib.sha256(content).hexdigest()
            if earlier == (stamp := f"{_MARK} {_STAMP_VERSION} {model} {digest}".encode()):
                counts["done before"] += 1
            else:
                yield FileJob(source, target, content, stamp)

    try:
        for task, answer in runner(job, tasks()):
            if isinstance(answer, PirliteError):
                stale = f"\n  {task.target} is from an earlier run" * task.target.exists()
                report(task.source, PirliteError(f"{answer}{stale}"))
            else:
                _write(task.target, answer)
                counts["written"] += 1
    except KeyboardInterrupt:
        reached = f"{counts.total()} of {len(targets)} inputs"
        print(f"pirlite: stopped after {reached}; run it again to go on", file=sys.stderr)
        raise
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("written", "done before", "failed")))
    return int(counts["failed"] > 0)


def _digest_of(program: Program) -> str:
    digest = hashlib.sha256(ascii(str(program)).encode())
    for _, weight in sorted(program.weights.items()):
        digest.update(weight.tobytes())
    return digest.hexdigest()


def _read(source: Path) -> bytes:
    with reading(source):
        is_plain = source.is_file() or source.is_dir()  # reading the folder says what is wrong
        expect(is_plain, "a plain file", "a link to nothing, or a device")
        return source.read_bytes()


def _stamp_of(result: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(result) as archive:
            stamp = archive.comment
    except (OSError, zipfile.BadZipFile) as error:
        reraise_interruption(error)
        return None
    if not stamp.startswith(_MARK.encode()):
        raise PirliteError(f"{result} is in the way, and no earlier run wrote it; move it away")
    return stamp


def _write(target: Path, content: bytes) -> None:
    """Writes a result. A failure stops the run: on a full disk later results would be lost too."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot make the folder {error.filename}: {error.strerror}") from None
    write_together({target: lambda file: file.write(content)})
