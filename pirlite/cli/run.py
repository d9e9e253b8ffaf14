"""Run a model, and summarise its outputs."""

import argparse
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pirlite.cli import inputs
from pirlite.compiler import compile
from pirlite.formats.atomic import write_together
from pirlite.formats.load import load
from pirlite.interpreter.feeds import check_feeds
from pirlite.interpreter.stats import Stats
from pirlite.ir.dtypes import BFLOAT16, Array, widened
from pirlite.ir.errors import expect
from pirlite.ir.types import HOST, show_tensor

_SHOWN_IN_FULL = 12


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_run)
    inputs.add_model(parser)
    inputs.add_options(parser)
    parser.add_argument("--output", type=Path, metavar="FILE.npz", help="write the outputs here")
    parser.add_argument(
        "--opt",
        type=int,
        choices=(0, 1, 2),
        default=2,
        help="0: NumPy reference kernels; 1: also graph passes; 2: also generated code (default)",
    )
    parser.add_argument("--place", default=HOST, help=f"the device to run on (default: {HOST})")
    parser.add_argument("--threads", type=int, help="default: every processor")


def _run(options: argparse.Namespace) -> None:
    if options.output:
        expect(options.output.suffix == ".npz", "--output to name a .npz file", options.output)
    start = time.perf_counter()
    program = load(options.model)
    feeds = inputs.gather(options, program.inputs)
    check_feeds(program.inputs, feeds)  # before the wait for the compiler
    run = compile(program, options.opt, options.place, options.threads)
    ready = time.perf_counter()
    outputs = run(feeds)
    first = time.perf_counter()
    run(feeds)  # the first call also plans, and touches fresh memory
    second = time.perf_counter()
    if options.output:
        write_together({options.output: lambda file: _write(file, outputs)})

    for name, array in feeds.items():
        print(f"input   {name}: {show_tensor(array)}")
    for name, array in outputs.items():
        print(f"output  {name}: {show_tensor(array)}  {_summary(array)}")
    print(f"kernels {_kernels(run.stats)}")
    setup = f"first call {(first - ready) * 1e3:.1f} ms, load and compile {ready - start:.2f} s"
    print(f"time    {(second - first) * 1e3:.2f} ms a call ({setup})")
    if options.output:
        print(f"wrote   {options.output}")


def _summary(array: Array) -> str:
    if array.size <= _SHOWN_IN_FULL:
        shown = (f"{x:.6g}" if isinstance(x, float) else str(x) for x in array.ravel().tolist())
        return f"[{', '.join(shown)}]"
    finite = array[np.isfinite(array)].astype(np.float64)
    parts = [
        f"{name} {getattr(finite, name)():.6g}" for name in ("min", "mean", "max") if finite.size
    ]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size} NaN or infinite")
    return ", ".join(parts)


def _kernels(stats: Stats) -> str:
    fallbacks = ", ".join(stats.fallback_ops) or "none"
    return f"{stats.launches} launches, {stats.kernels_compiled} compiled; on NumPy: {fallbacks}"


def _write(file: BinaryIO, outputs: Mapping[str, Array]) -> None:
    """`np.savez` would choke on an output named "file". The format has no bfloat16."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            storable = widened(array) if array.dtype == BFLOAT16 else array
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable, allow_pickle=False)
