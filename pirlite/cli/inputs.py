"""The options that say which model to read, and what to feed it."""

import argparse
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pirlite.ir.dtypes import BFLOAT16, FLOAT32, Array, kind_of
from pirlite.ir.errors import PirliteError, expect, mismatch, unknown
from pirlite.ir.types import TensorType, show_shape, show_tensor


def add_model(parser: argparse.ArgumentParser, shown_as: str = "MODEL") -> None:
    parser.add_argument(
        "model", metavar=shown_as, help="a Paddle folder, file prefix or .json; or a .mlir file"
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="an input, or a FILE.npz that holds inputs by name; may be repeated",
    )
    parser.add_argument(
        "--random", action="store_true", help="make up seeded values for the inputs not given"
    )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,3,640,640",
        help="the shape of a random input; an unknown batch size defaults to 1",
    )


def gather(options: argparse.Namespace, inputs: Mapping[str, TensorType]) -> dict[str, Array]:
    feeds: dict[str, Array] = {}
    for option in options.input:
        for name, array in _read(option, inputs).items():
            if name not in inputs:
                raise unknown("input", name, inputs)
            if name in feeds:
                raise PirliteError(f"input {name!r} is given twice")
            # A .npy file has no bfloat16, so float32 stands for it.
            is_stand_in = (inputs[name].dtype, array.dtype) == (BFLOAT16, FLOAT32)
            feeds[name] = array.astype(BFLOAT16) if is_stand_in else array
    shapes = dict(_shape(option, inputs) for option in options.shape)
    expect(len(shapes) == len(options.shape), "one --shape for an input", "several")
    for name in shapes:
        if name in feeds or not options.random:
            raise PirliteError(f"--shape is for inputs that --random makes up, and {name!r} is not")
    random = np.random.default_rng(0)
    for name, wanted in inputs.items():
        if name not in feeds:
            if not options.random:
                raise PirliteError(
                    f"missing input {name!r} ({show_tensor(wanted)}); "
                    f"give --input {name}=FILE.npy, or --random"
                )
            shape = shapes[name] if name in shapes else _default_shape(name, wanted)
            feeds[name] = _made_up(name, shape, wanted, random)
    return feeds


def _split(option: str, inputs: Mapping[str, TensorType]) -> tuple[str | None, str]:
    """NAME and VALUE. Either may hold an equals sign, so the model's own names are tried first."""
    for name in sorted(inputs, key=len, reverse=True):
        if option.startswith(f"{name}="):
            return name, option[len(name) + 1 :]
    name, sign, value = option.partition("=")
    return (name, value) if sign and not Path(option).exists() else (None, option)


def _read(option: str, inputs: Mapping[str, TensorType]) -> dict[str, Array]:
    name, path = _split(option, inputs)
    loaded = _load(path)
    if isinstance(loaded, dict):
        if name is None:
            return loaded
        if name not in loaded and len(loaded) != 1:
            raise PirliteError(f"{path}: {unknown('array', name, loaded)}")
        return {name: loaded[name] if name in loaded else next(iter(loaded.values()))}
    if name is None:
        expect(len(inputs) == 1, f"--input NAME={path} with a NAME from {list(inputs)}", "no name")
        (name,) = inputs
    return {name: loaded}


def _load(path: str) -> Array | dict[str, Array]:
    try:
        with Path(path).open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise PirliteError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise PirliteError(f"{path} is not a whole .npy or .npz file of numbers") from None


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


def _default_shape(name: str, wanted: TensorType) -> tuple[int, ...]:
    if None in wanted.shape[1:]:
        example = ",".join("N" if size is None else str(size) for size in wanted.shape)
        raise PirliteError(
            f"input {name!r} has shape {show_shape(wanted.shape)}; "
            f"give its sizes with --shape {name}={example}"
        )
    return tuple(1 if size is None else size for size in wanted.shape)


def _made_up(
    name: str, shape: tuple[int, ...], wanted: TensorType, random: np.random.Generator
) -> Array:
    try:
        is_float = kind_of(wanted.dtype) == "f"
        values = random.standard_normal(shape) if is_float else random.integers(0, 2, shape)
        return np.asarray(values, wanted.dtype)
    except (MemoryError, ValueError) as error:
        raise PirliteError(f"cannot make input {name!r} of shape {list(shape)}: {error}") from None
