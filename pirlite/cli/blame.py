"""Find the first pass or kernel that changes a model's values. Exits with 0 if none does."""

import argparse
import shlex
from pathlib import Path

from pirlite.cli import inputs
from pirlite.cli.arrays import write_arrays
from pirlite.cli.options import add_compiling, add_model, compiling, read_model
from pirlite.debug.blame import NOTHING_TO_SHRINK, Verdict, blame
from pirlite.debug.shrink import computing_ops
from pirlite.debug.tables import counted
from pirlite.formats.save import save
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import HOST


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_blame)
    add_model(parser)
    inputs.add_options(parser)
    add_compiling(parser)
    parser.add_argument("--tolerance", type=float, help="for all floats (default: by dtype)")
    parser.add_argument(
        "--outputs-only", action="store_true", help="accept a stage if the outputs agree"
    )
    parser.add_argument(
        "--shrink", action="store_true", help="write the smallest program and inputs that fail"
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE.mlir",
        help="where --shrink writes (default: shrunk.mlir); weights and inputs go beside it",
    )


def _blame(options: argparse.Namespace) -> int:
    expect(options.shrink or not options.output, "--shrink beside --output", "none")
    path = options.output or Path("shrunk.mlir")
    expect(path.suffix == ".mlir", "--output to name a .mlir file", path)
    read = [options.model, *(option.rpartition("=")[2] for option in options.input)]
    written = {path.with_suffix(suffix).resolve() for suffix in ("", ".mlir", ".npz")}
    for name in read if options.shrink else ():
        is_safe = Path(name).is_dir() or Path(name).resolve() not in written
        expect(is_safe, "an --output that replaces no file that is read", name)
    program = read_model(options)
    feeds = inputs.gather(options, program)
    settings = compiling(options) | {x: getattr(options, x) for x in ("tolerance", "outputs_only")}
    print(verdict := blame(program, feeds, **settings), flush=True)  # shrinking may take long
    if options.shrink and verdict.ok:
        print(f"note: {NOTHING_TO_SHRINK}, so no file is written")
    elif options.shrink:
        _write_case(blame(program, feeds, shrink=True, **settings), path, options)
    return 0 if verdict.ok else 1


def _write_case(verdict: Verdict, path: Path, options: argparse.Namespace) -> None:
    program, feeds = verdict.program, verdict.feeds
    if program is None or feeds is None:
        raise PirliteError("cannot shrink the fault: it did not show in a second run")
    save(program, path)
    write_arrays(path.with_suffix(".npz"), feeds)
    count = len(computing_ops(program.walk()))
    if verdict.why_not_smaller:
        print(verdict.why_not_smaller)
    else:
        print(f"shrunk to {counted(count, 'op')}, besides inputs, constants and outputs:")
        print(program)
    again = ["pirlite", "blame", str(path), "--input", str(path.with_suffix(".npz"))]
    again += [word for plugin in options.plugin for word in ("--plugin", plugin)]
    defaults = {"passes": None, "tolerance": None, "opt": 2, "place": HOST, "precision": "highest"}
    for name, default in (defaults | {"threads": None}).items():
        if (given := getattr(options, name)) != default:
            again += [f"--{name}", str(given)]
    again += [word for engine in options.engines for word in ("--engine", engine)]
    again += ["--outputs-only"] * options.outputs_only
    print(f"to see it fail again: {shlex.join(again)}")
