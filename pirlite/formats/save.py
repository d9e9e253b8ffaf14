"""Saves a program in the format that the file's suffix names."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pirlite.formats import files, native, paddle_weights
from pirlite.formats.atomic import write_together
from pirlite.formats.paddle_rewrites import as_paddle_has_it
from pirlite.formats.paddle_writer import write_program
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.ir.weights import frozen


def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Write `.mlir` with `.safetensors`, Paddle's `.json` with `.pdiparams`, or `.onnx`.

    A program without parameters gets no weights file. A failure leaves older files whole.
    """
    verify(program)
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    path = Path(path)
    is_known = path.suffix in (files.TEXT, files.PADDLE, ".onnx")
    expect(is_known, "a name that ends in .mlir, .json or .onnx", path)
    if path.suffix == ".onnx":
        from pirlite.export.model import as_onnx  # needs the onnx package

        model = as_onnx(program)
        return write_together({path: lambda file: file.write(model)})
    if path.suffix == files.TEXT:
        text, suffix, write_weights = f"{program}\n", files.TEXT_WEIGHTS, native.write_weights
    else:
        program = as_paddle_has_it(program)
        text = json.dumps(write_program(program), separators=(",", ":"), allow_nan=False)
        suffix, write_weights = files.PADDLE_WEIGHTS, paddle_weights.write_weights
    writers: dict[Path, Callable[[BinaryIO], object]] = {}
    if weights := _weights_of(program):
        writers[path.with_suffix(suffix)] = lambda file: write_weights(file, weights)
    writers[path] = lambda file: file.write(text.encode())
    return write_together(writers)


def _weights_of(program: Program) -> dict[str, Array]:
    names = program.declared("parameter")
    if missing := [name for name in names if name not in program.weights]:
        raise PirliteError(f"no weights for parameter {missing[0]!r}; give them to `parse`")
    return {name: frozen(program.weights[name], f"weight {name!r}") for name in names}
