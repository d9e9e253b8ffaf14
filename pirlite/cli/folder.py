"""Runs a model on each file of a folder, and can go on where an earlier run stopped."""

import contextlib
import hashlib
import io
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
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.program import Program
from pirlite.ir.types import TensorType
from pirlite.monitor.progress import progress

_STAMP = "pirlite result 1"


class Task(NamedTuple):
    source: Path
    target: Path
    content: bytes
    stamp: bytes
    """Stands for the model and the input. It is the comment of the result's archive."""


@attrs.frozen
class Job:
    """All that a worker needs. It sees no file, so it need not share a disk."""

    run: CompiledProgram
    inputs: dict[str, TensorType]

    def answer(self, content: bytes, stamp: bytes) -> bytes | PirliteError:
        try:
            given = arrays_in(io.BytesIO(content), "it")
            if not isinstance(given, dict):
                expect(len(self.inputs) == 1, f"a .npz file with {list(self.inputs)}", "one array")
                given = dict.fromkeys(self.inputs, given)
            feeds = {x: as_stored_for(self.inputs.get(x), array) for x, array in given.items()}
            pack_arrays(result := io.BytesIO(), self.run(feeds), stamp)
        except PirliteError as error:
            return PirliteError(str(error))
        return result.getvalue()


Answers: TypeAlias = Iterator[tuple[Task, bytes | PirliteError]]
Runner: TypeAlias = Callable[[Job, Iterable[Task]], Answers]


def in_this_process(job: Job, tasks: Iterable[Task]) -> Answers:
    return ((task, job.answer(task.content, task.stamp)) for task in tasks)


def inputs_in(folder: Path, results: Path) -> dict[Path, Path]:
    """Each input, and where its result goes."""
    inside, outside = folder.resolve(), results.resolve()
    is_apart = not (inside.is_relative_to(outside) or outside.is_relative_to(inside))
    expect(is_apart, f"--output to be apart from {folder}, so that no input is replaced", results)
    with reading(folder):
        names = sorted(x.relative_to(folder) for x in folder.rglob("*") if not x.is_dir())
    shown = (name for name in names if not any(part.startswith(".") for part in name.parts))
    found = [name for name in shown if name.suffix.lower() in (".npy", ".npz")]
    expect(found, f".npy or .npz files in {folder}", "none")
    return {folder / name: results / name.with_suffix(".npz") for name in found}


def run_folder(program: Program, job: Job, targets: dict[Path, Path], runner: Runner) -> int:
    """Gives the exit status."""
    counts, model, claims = Counter[str](), _digest_of(program), Counter(targets.values())

    def report(source: Path, error: PirliteError) -> None:
        counts["failed"] += 1
        print(f"pirlite: {source}: {error}", file=sys.stderr)

    def tasks() -> Iterator[Task]:
        for source, target in progress(targets.items(), "running"):
            try:
                expect(claims[target] == 1, f"one input for {target}", f"{claims[target]}")
                expect(source.is_file(), "a plain file", "a link to nothing, or a device")
                with reading(source):
                    content = source.read_bytes()
            except PirliteError as error:
                report(source, error)
                continue
            stamp = f"{_STAMP} {model} {hashlib.sha256(content).hexdigest()}".encode()
            if _stamp_of(target) == stamp:
                counts["done before"] += 1
            else:
                yield Task(source, target, content, stamp)

    for task, answer in runner(job, tasks()):
        if isinstance(answer, PirliteError):
            is_stale = task.target.exists()
            report(
                task.source,
                PirliteError(f"{answer}" + f"\n  {task.target} is from an earlier run" * is_stale),
            )
        else:
            _write(task.target, answer)
            counts["written"] += 1
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("written", "done before", "failed")))
    return int(counts["failed"] > 0)


def _digest_of(program: Program) -> str:
    digest = hashlib.sha256(ascii(str(program)).encode())
    for _, weight in sorted(program.weights.items()):
        digest.update(weight.tobytes())
    return digest.hexdigest()


def _stamp_of(result: Path) -> bytes | None:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(result) as archive:
        return archive.comment
    return None


def _write(target: Path, content: bytes) -> None:
    """A failure stops the run: on a full disk every later result would be lost too."""
    with contextlib.suppress(OSError):  # writing then says what is wrong
        target.parent.mkdir(parents=True, exist_ok=True)
    write_together({target: lambda file: file.write(content)})
