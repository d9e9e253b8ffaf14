"""Loads a model."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from pirlite.formats import files, native
from pirlite.formats.paddle.encoding import Json, records_in
from pirlite.formats.paddle.reader import read_program
from pirlite.formats.paddle.weights import read_weights
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import reraise_interruption

_AGAIN = "fetch or export it again"


def load(path: str | os.PathLike[str]) -> Program:
    """Read a Paddle 3 model, by its folder, `.tar`, file prefix or `.json`; or a `.mlir` file."""
    return files.read_model(path, load_file)


def load_file(file: files.File) -> Program:
    if files.is_text(file):
        return native.read_native(file)
    with paddle_records(file) as (_, records):
        program, stored = read_program(records, file.name)
    if files.has_separate_weights(file):
        for op in stored:
            weights = files.separate_weight(file, op.parameter_name)
            program.weights.update(read_weights(weights, [op]))
    elif stored:
        weights = files.weights_beside(file, files.PADDLE_WEIGHTS)
        program.weights.update(read_weights(weights, stored))
    return program


@contextmanager
def paddle_records(file: files.File) -> Iterator[tuple[int, list[Json]]]:
    """The format version and the ops. What goes wrong while they are read is blamed on the file."""
    try:
        with files.reading(file):
            document = json.loads(files.program_bytes(file))
    except (ValueError, RecursionError) as error:
        reraise_interruption(error)
        raise PirliteError(f"{file} is not valid JSON: {error}; {_AGAIN}") from None
    try:
        records = records_in(document)
        yield document["base_code"]["version"], records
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
