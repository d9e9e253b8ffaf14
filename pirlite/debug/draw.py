"""`draw` writes a picture of a program's graph to a file."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pirlite.debug.dot import as_dot
from pirlite.engines.interface import Engine
from pirlite.engines.registry import using
from pirlite.formats.atomic import write_together
from pirlite.ir.names import Journal, LastingNames
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.optimize import run_pass
from pirlite.passes.pipeline import Pipeline, for_running, resolve, with_partition
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.progress import progress


def draw(
    program: Program,
    path: str | os.PathLike[str],
    passes: Pipeline | None = None,
    engines: Sequence[str | Engine] = (),
) -> None:
    """Draw the graph of a program, after running passes on it, into a file.

    A value is labelled with its name in `str(program)`, if it has one there.

    Args:
        program: The program to draw. It is not changed.
        path: A `.dot` file or, if Graphviz is installed, a `.svg`, `.png` or `.pdf` file.
        passes: The pipeline to run first, instead of the default one. "" runs no pass.
        engines: Engines, or their names, to partition the program for. Their regions are drawn.

    Raises:
        PirliteError: If the suffix is not one of those, a pass fails, or Graphviz is needed and
            is missing or fails.
    """
    verify(program)
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    path = Path(path)
    kind = path.suffix.removeprefix(".")
    expect(kind in ("dot", "svg", "png", "pdf"), "a .dot, .svg, .png or .pdf file", path)
    program = program.clone()
    lasting = LastingNames(program.block)
    with using(engines) as names:
        for each in progress(with_partition(for_running(resolve(passes)), names), "passes"):
            run_pass(each, program, journal := Journal())
            lasting.follow(journal, name_the_rest=False)
    source = as_dot(program, lasting.names)
    picture = source.encode() if kind == "dot" else _rendered(source, kind)
    write_together({path: lambda file: file.write(picture)})


def _rendered(source: str, kind: str) -> bytes:
    if command := shutil.which("dot"):
        done = subprocess.run([command, f"-T{kind}"], input=source.encode(), capture_output=True)
        if done.returncode:
            raise PirliteError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout
    try:
        import pygraphviz
    except ImportError:
        raise PirliteError(
            f"a .{kind} file needs Graphviz: install its `dot` program, or run "
            "`pip install pygraphviz`, which includes it. A .dot file needs neither"
        ) from None
    try:
        return bytes(pygraphviz.AGraph(string=source).draw(format=kind, prog="dot"))
    except (OSError, ValueError) as error:
        reraise_interruption(error)
        raise PirliteError(f"Graphviz failed: {error}") from None
