"""Run a model, and summarise its outputs."""

import argparse
import functools
import os
import time
from collections.abc import Mapping
from pathlib import Path

from pirlite.cli import folder, inputs
from pirlite.cli.arrays import write_arrays
from pirlite.cli.options import STANDARD_INPUT, add_compiling, add_model, compiling, read_model
from pirlite.compiler import CompiledProgram, compile, find_compiled
from pirlite.debug.profile import profile
from pirlite.debug.watch import Watcher, summary
from pirlite.interpreter.printing import prints_muted
from pirlite.ir.location import printable
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import show_tensor

_MOST_TURNS_SHOWN = 8


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_run)
    add_model(parser)
    inputs.add_options(parser)
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE.npz",
        help="write the outputs here; for a folder of inputs, a folder",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run a folder of inputs on this Dask cluster"
    )
    add_compiling(parser)
    parser.add_argument(
        "--fetch",
        action="append",
        default=[],
        metavar="%12",
        help="also give this value, named as `pirlite opt MODEL` prints it; may be repeated",
    )
    parser.add_argument(
        "--stop-at-nan", action="store_true", help="stop at the first op that makes NaN or infinity"
    )
    parser.add_argument(
        "--profile", type=Path, metavar="FILE.json", help="time each kernel; write a Chrome trace"
    )
    parser.add_argument(
        "--by-label",
        type=int,
        metavar="DEPTH",
        help="time each kernel, and add up those whose labels share their first DEPTH scopes",
    )


def _run(options: argparse.Namespace) -> int:
    depth = options.by_label
    expect(depth is None or depth >= 1, "a depth of 1 or more for --by-label", depth)
    if any(os.path.isdir(given) for given in options.input):  # noqa: PTH112 (it never raises)
        return _run_folder(options)
    for name, _, path in (given.partition("=") for given in options.input):
        expect(not os.path.isdir(path), f"--input {path} for a folder", f"{name}= before it")  # noqa: PTH112
    expect(not options.scheduler, "--input FOLDER with --scheduler", "no folder")
    _run_once(options)
    return 0


def _run_folder(options: argparse.Namespace) -> int:
    expect(options.output, "--output FOLDER for a folder of inputs", "none")
    expect(len(options.input) == 1, "a folder as the only --input", options.input)
    for flag in ("random", "shape", "fetch", "stop_at_nan", "profile", "by_label"):
        if getattr(options, flag):
            raise PirliteError(f"--{flag.replace('_', '-')} is for one input, not for a folder")
    runner: folder.Runner = folder.in_this_process
    if options.scheduler:
        from pirlite.cli.cluster import on_a_cluster  # needs the dask extra

        runner = functools.partial(on_a_cluster, options.scheduler)
    targets, program = folder.inputs_in(Path(options.input[0]), options.output), read_model(options)
    if program.declared("update"):
        raise PirliteError("the model stores state, so each result would depend on those before it")
    job = folder.Job(compile(program, **compiling(options)), program.inputs)
    return folder.run_folder(program, job, targets, runner)


def _run_once(options: argparse.Namespace) -> None:
    for flag, suffix in {"output": ".npz", "profile": ".json"}.items():
        path = getattr(options, flag)
        expect(not path or path.suffix == suffix, f"--{flag} to name a {suffix} file", path)
    if options.profile and options.profile.with_suffix(".pdiparams").exists():
        raise PirliteError(f"--profile would replace the model in {options.profile}")
    start = time.perf_counter()
    names = [name.strip() for option in options.fetch for name in option.split(",")]
    is_timed = options.profile or options.by_label
    is_plain = not (names or options.stop_at_nan or is_timed or options.model == STANDARD_INPUT)
    # Unless it is in the cache, the model is read first, so that a bad input is reported at once.
    program = (is_plain and find_compiled(options.model, **compiling(options))) or read_model(
        options
    )
    feeds = inputs.gather(options, program)
    if options.output and options.output.exists():
        is_an_input = any(map(options.output.samefile, inputs.files_named(options, program)))
        expect(not is_an_input, "--output to be none of the inputs", options.output)
    watcher = timed = None
    if isinstance(program, CompiledProgram):
        run = program
    elif is_plain:
        run = compile(options.model, **compiling(options))
    else:
        watcher = Watcher(program, names, options.stop_at_nan)
        # Profiling goes first, so that its trace shows the real compilation.
        timed = is_timed and profile(program, feeds, **compiling(options))
        run = compile(watcher.program, **compiling(options))
    ready = time.perf_counter()
    outputs = run(feeds)
    first_call, values = time.perf_counter() - ready, watcher.take() if watcher else {}
    if options.output:
        write_arrays(options.output, outputs | _by_turn(values))

    for name, array in feeds.items():
        print(f"input   {name}: {show_tensor(array)}")
    for name, array in outputs.items():
        print(f"output  {name}: {show_tensor(array)}  {summary(array)}")
    if watcher:
        for name, maker in watcher.makers.items():
            _print_value(name, values[name], maker, watcher.labels[name])
    if timed:
        print(f"\n{timed.by_label(options.by_label) if options.by_label else timed}\n")
        if options.profile:
            timed.save(options.profile)
    elif not (names or options.stop_at_nan):  # watching changes what fuses
        print(f"kernels {_kernels(run.stats)}")
        setup = f"first call {first_call * 1e3:.1f} ms, load and compile {ready - start:.2f} s"
        print(f"time    {_seconds_of_a_call(run, feeds) * 1e3:.2f} ms a call ({setup})")
    for path in filter(None, (options.output, options.profile)):
        print(f"wrote   {path}")


def _seconds_of_a_call(run: CompiledProgram, feeds: Mapping[str, Array]) -> float:
    """Times a second call, since the first also paid for touching fresh memory."""
    with prints_muted():
        start = time.perf_counter()
        run(feeds)
        return time.perf_counter() - start


def _by_turn(values: Mapping[str, Array | list[Array]]) -> dict[str, Array]:
    """Flattens each list of arrays from a block into entries named `name[0]`, `name[1]`, ..."""
    arrays: dict[str, Array] = {}
    for name, value in values.items():
        if isinstance(value, list):
            arrays |= {f"{name}[{turn}]": array for turn, array in enumerate(value)}
        else:
            arrays[name] = value
    return arrays


def _print_value(name: str, value: Array | list[Array], maker: str, label: str) -> None:
    scope = f"  in {printable(label)}" if label else ""
    arrays = list(_by_turn({name: value}).items())
    for shown, array in arrays[:_MOST_TURNS_SHOWN]:
        print(f"value   {shown} = {maker}: {show_tensor(array)}  {summary(array)}{scope}")
    if not 0 < len(arrays) <= _MOST_TURNS_SHOWN:
        print(f"value   {name} = {maker}: its block ran {len(arrays)} times{scope}")


def _kernels(stats: Stats) -> str:
    fallbacks = ", ".join(stats.fallback_ops) or "none"
    return f"{stats.launches} launches, {stats.kernels_compiled} compiled; on NumPy: {fallbacks}"
