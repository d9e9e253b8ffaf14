"""This module loads a model, choosing the reader that suits the file's format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from pirlite.formats import files, native
from pirlite.formats.paddle.encoding import Json, records_in
from pirlite.formats.paddle.reader import read_program
from pirlite.formats.paddle.weights import read_weights
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError, reporting_memory
from pirlite.runtime.interruptions import reraise_interruption

if TYPE_CHECKING:
    from onnx import ModelProto

    from pirlite.formats.paddle_legacy.description import ProgramDesc

_AGAIN = "fetch or export it again"


def load(path: "str | os.PathLike[str] | bytes | ModelProto") -> Program:
    """Reads a Paddle model, an ONNX model or a `.mlir` file, with its weights, as a program.

    Nothing is unpickled. If another process is saving over the model, the result is one whole
    model, old or new, or an error. ONNX models need the `onnx` package.

    Args:
        path: The model's file (`.json`, `.pdmodel`, `.onnx` or `.mlir`), its folder, its path
            without the suffix, or a tar archive that holds a Paddle or an ONNX model. An ONNX
            model may also be given as its bytes, or as a `ModelProto`.

    Returns:
        The program, with its `weights` and `metadata` filled in.

    Raises:
        PirliteError: `path` holds no model or several, a file is missing or damaged, or the model
            uses an op that pirlite does not support.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> program.inputs["image"].shape
        (None, 1, 8, 8)
    """
    if isinstance(path, bytes | bytearray | memoryview) or type(path).__name__ == "ModelProto":
        return _load_onnx(path)
    return files.read_model(cast("os.PathLike[str]", path), load_file)


def load_file(file: files.File) -> Program:
    """Reads the program in a file that `files.read_model` has located, and its weights."""
    if files.is_legacy(file):
        return _load_legacy(file)
    if files.is_onnx(file):
        return _load_onnx(file)
    if files.is_text(file):
        return native.read_native(file)
    with paddle_records(file) as (document, records):
        program, stored = read_program(records, file.name)
        program.metadata = native.checked_metadata(document.get(native.METADATA_KEY, {}))
    checks = {op.parameter_name: op.check_weight for op in stored}
    if files.has_separate_weights(file):
        for name, check in checks.items():
            program.weights.update(read_weights(files.separate_weight(file, name), {name: check}))
    elif stored:
        weights = files.weights_beside(file, files.PADDLE_WEIGHTS)
        program.weights.update(read_weights(weights, checks))
    return program


def _load_legacy(file: files.File) -> Program:
    from pirlite.formats.paddle_legacy import layouts, reader  # protobuf is slow to import

    desc = legacy_description(file)
    with blaming(file):
        reader.expect_runnable(desc)
        types = desc.weights
    weights = layouts.read_weights_of(file, types)
    with blaming(file):
        return reader.read_program(desc, weights, file.name)


def legacy_description(file: files.File) -> "ProgramDesc":
    """Parses a legacy Paddle program file without converting its ops."""
    from pirlite.formats.paddle_legacy.description import parse_program

    if not files.starts_as_legacy(file):
        files.refuse_lookalikes(file)
    data = files.program_bytes(file)
    with blaming(file):
        return parse_program(data)


@reporting_memory("read the model")
def _load_onnx(source: object) -> Program:
    from pirlite.formats.onnx.reader import read_onnx  # needs the onnx package

    return read_onnx(source)


@contextmanager
def paddle_records(file: files.File) -> Iterator[tuple[Json, list[Json]]]:
    """Yields a Paddle JSON document and its op records. Errors in the block name the file."""
    try:
        with files.reading(file):
            files.refuse_lookalikes(file)
            document = json.loads(files.program_bytes(file))
    except (ValueError, RecursionError) as error:
        reraise_interruption(error)
        raise PirliteError(f"{file} is not valid JSON: {error}; {_AGAIN}") from None
    with blaming(file):
        yield document, records_in(document)


@contextmanager
def blaming(file: files.File) -> Iterator[None]:
    """Re-raises errors from reading a Paddle program as a `PirliteError` that names the file.

    Any part of the file may be missing or of the wrong type, so built-in errors count as damage.
    """
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        reraise_interruption(error)
        cause = f"{type(error).__name__}: {error}"
        raise PirliteError(f"{file}: the program is damaged ({cause}); {_AGAIN}") from None
    except PirliteError as error:
        raise PirliteError(f"{file}: {error}") from None
