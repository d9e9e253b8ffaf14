"""These command-line options say which inputs to feed a model."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from pirlite.cli.arrays import as_stored_for, read_arrays
from pirlite.compiler import CompiledProgram
from pirlite.interpreter.feeds import check_feeds
from pirlite.ir.program import Program
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown
from pirlite.runtime.tensor_type import TensorType, show_tensor
from pirlite.testing.random_data import made_up, with_named_sizes


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="an input, or a FILE.npz of inputs by name; may be repeated. `run` takes a folder too",
    )
    parser.add_argument(
        "--random", action="store_true", help="make up seeded values for the inputs not given"
    )
    parser.add_argument("--seed", type=int, default=0, help="for --random (default: 0)")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,3,640,640",
        help="the shape of a random input; an unknown batch size defaults to 1",
    )


def gather(options: argparse.Namespace, program: Program | CompiledProgram) -> dict[str, Array]:
    """Returns the model's feeds, read from `--input` files or made up for `--random`."""
    inputs = program.inputs
    feeds: dict[str, Array] = {}
    for option in options.input:
        given_name, path = _split(option, inputs)
        for name, array in read_arrays(path, given_name, inputs).items():
            if name not in inputs:
                raise unknown("input", name, inputs)
            if name in feeds:
                raise PirliteError(f"input {name!r} is given twice")
            feeds[name] = as_stored_for(inputs[name], array)
    shapes: dict[str, Sequence[int]] = dict(_shape(option, inputs) for option in options.shape)
    expect(len(shapes) == len(options.shape), "one --shape for an input", "several")
    for name in shapes:
        if name in feeds or not options.random:
            raise PirliteError(f"--shape is for inputs that --random makes up, and {name!r} is not")
    missing = {name: wanted for name, wanted in inputs.items() if name not in feeds}
    for name, wanted in missing.items() if not options.random else ():
        raise PirliteError(
            f"missing input {name!r} ({show_tensor(wanted)}); "
            f"give --input {name}=FILE.npy, or --random"
        )
    if missing:
        known = {name: array.shape for name, array in feeds.items()} | shapes
        source = program if isinstance(program, Program) else program.kernels
        shapes = {x: sizes for x, sizes in with_named_sizes(source, known).items() if x in missing}
    feeds |= made_up(missing, shapes, options.seed, "--shape {name}={sizes}")
    check_feeds(inputs, feeds)  # before the wait for the compiler
    return feeds


def files_named(options: argparse.Namespace, program: Program | CompiledProgram) -> list[str]:
    """Returns the paths that the `--input` options name."""
    return [_split(option, program.inputs)[1] for option in options.input]


def _split(option: str, inputs: Mapping[str, TensorType]) -> tuple[str | None, str]:
    """Splits NAME=VALUE, and returns None as the name if there is none.

    Either part may hold an equals sign, so the model's own input names are tried first.
    """
    for name in sorted(inputs, key=len, reverse=True):
        if option.startswith(f"{name}="):
            return name, option[len(name) + 1 :]
    name, sign, value = option.partition("=")
    return (name, value) if sign and not Path(option).exists() else (None, option)


def _shape(option: str, inputs: Mapping[str, TensorType]) -> tuple[str, tuple[int, ...]]:
    name, text = _split(option, inputs)
    if name is None and len(inputs) == 1:
        (name,) = inputs
    sizes = [size.strip() for size in text.split(",")] if text else []
    if name is None or not all(size.isdecimal() for size in sizes):
        raise mismatch("--shape NAME=SIZE,SIZE,...", repr(option))
    if name not in inputs:
        raise unknown("input", name, inputs)
    return name, tuple(map(int, sizes))
