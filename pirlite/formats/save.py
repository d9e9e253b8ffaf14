"""This module saves a program in the format that the file's suffix names."""

import functools
import io
import json
import os
from pathlib import Path

from pirlite.formats import files, native
from pirlite.formats.atomic import Writer, write_together
from pirlite.formats.paddle import weights as paddle_weights
from pirlite.formats.paddle.rewrites import as_paddle_has_it
from pirlite.formats.paddle.writer import write_program
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.ir.weights import frozen
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, reporting_memory


@reporting_memory("save the program")
def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Writes a program, with its weights and metadata, in the format that the suffix names.

    The weights file goes beside the program, under the same name. A program without parameters
    gets no weights file. If the save fails, existing files are left as they were.

    Args:
        program: The program to save. It is verified first, and is not changed.
        path: The file to write, in a folder that exists. `.mlir` is pirlite's text format, which
            holds any program exactly, with the weights in `.safetensors`. `.json` is Paddle's
            format, with the weights in `.pdiparams`. `.onnx` is an ONNX model with the weights
            inside, and needs the `onnx` package.

    Raises:
        PirliteError: The suffix is none of these, the program is invalid, a parameter has no
            weight, the format cannot express one of the ops, or a file cannot be written.
    """
    verify(program)
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    path, metadata = Path(path), native.checked_metadata(program.metadata)
    is_known = path.suffix in (files.TEXT, files.PADDLE, ".onnx")
    expect(is_known, "a name that ends in .mlir, .json or .onnx", path)
    if path.suffix == ".onnx":
        from pirlite.formats.onnx.model import as_onnx  # needs the onnx package

        model = as_onnx(program)
        return write_together({path: lambda file: file.write(model)})
    if path.suffix == files.TEXT:
        weights, text, suffix = _weights_of(program), native.text_of(program), files.TEXT_WEIGHTS
        write_weights = functools.partial(native.write_weights, weights=weights, text=text)
        text = native.stamped(text) if weights else text
    else:
        program = as_paddle_has_it(program)
        document = write_program(program) | ({native.METADATA_KEY: metadata} if metadata else {})
        text = json.dumps(document, separators=(",", ":"), allow_nan=False)
        weights, suffix = _weights_of(program), files.PADDLE_WEIGHTS
        write_weights = functools.partial(paddle_weights.write_weights, weights=weights)
        if weights:
            _spare_a_legacy_model(path, write_weights)
    writers: dict[Path, Writer] = {_weights_path(path, suffix): write_weights} if weights else {}
    return write_together(writers | {path: lambda file: file.write(text.encode())})


def _spare_a_legacy_model(program: Path, write_weights: Writer) -> None:
    """Refuses to change a weights file that a `.pdmodel` of the same name also uses."""
    legacy, shared = program.with_suffix(files.LEGACY), program.with_suffix(files.PADDLE_WEIGHTS)
    if legacy.is_file() and shared.is_file():
        write_weights(new := io.BytesIO())
        with files.reading(shared):
            is_the_same = shared.read_bytes() == new.getbuffer()
        if not is_the_same:
            raise PirliteError(
                f"cannot write {program}: its weights would replace those of {legacy.name}; "
                "give another name or folder"
            )


def _weights_path(program: Path, suffix: str) -> Path:
    """Returns where to write the weights.

    A program that is a symbolic link must find its weights under both of its names.
    """
    places = files.places_for_weights(program, suffix)
    existing = [place for place in places if os.path.lexists(place)]
    if len(set(map(os.path.realpath, existing))) > 1:
        raise PirliteError(
            f"cannot write {program}: it is a link to a program that has other weights, "
            f"{existing[1]}; save to the link's target, or remove the link first"
        )
    return existing[0] if existing else places[-1]


def _weights_of(program: Program) -> dict[str, Array]:
    names = program.declared("parameter")
    if missing := [name for name in names if name not in program.weights]:
        raise PirliteError(f"no weights for parameter {missing[0]!r}; give them to `parse`")
    return {name: frozen(program.weights[name], f"weight {name!r}") for name in names}
