"""Finds a model's files, and loads them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pirlite.formats import native
from pirlite.formats.paddle_json import Json, records_in
from pirlite.formats.paddle_reader import read_program
from pirlite.formats.paddle_weights import read_weights
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.program import Program

_LEGACY = "is in Paddle 2's format; export the model again with Paddle 3, which writes a .json"


def load(path: str | os.PathLike[str]) -> Program:
    """Read a Paddle 3 model, by its folder, its file prefix or its `.json`; or a `.mlir` file."""
    file = program_file(path)
    with _reading(file):
        return native.read_native(file) if file.suffix == native.TEXT else _load_paddle(file)


def _load_paddle(file: Path) -> Program:
    with paddle_records(file) as (_, records):
        program, stored = read_program(records, file.name)
    weights = file.with_suffix(".pdiparams")
    if stored:
        if not weights.exists():
            raise PirliteError(f"{weights} is missing: it holds the weights of {file.name}")
        program.weights.update(read_weights(weights, stored))
    return program


@contextmanager
def paddle_records(file: Path) -> Iterator[tuple[int, list[Json]]]:
    """The format version and the ops. What goes wrong while they are read is blamed on the file."""
    try:
        with _reading(file):
            document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PirliteError(f"{file} is not valid JSON: {error}") from None
    try:
        records = records_in(document)
        yield document["base_code"]["version"], records
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise PirliteError(f"{file}: the program is damaged ({cause})") from None
    except PirliteError as error:
        raise PirliteError(f"{file}: {error}") from None


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise PirliteError(f"cannot read {error.filename or path}: {cause}") from None


def program_file(path: str | os.PathLike[str]) -> Path:
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    with _reading(path):
        return _program_file(Path(path))


def _program_file(path: Path) -> Path:
    # A prefix comes first: saving to "out/model" can leave a folder of that name beside it.
    if path.name and (beside := path.with_name(path.name + ".json")).is_file():
        return beside
    if path.is_dir():
        return _program_in(path)
    if path.suffix == ".pdiparams" and path.with_suffix(".json").is_file():
        return path.with_suffix(".json")
    if path.suffix == ".pdmodel" or path.with_name(path.name + ".pdmodel").is_file():
        raise PirliteError(f"{path} {_LEGACY}")
    if path.suffix == native.WEIGHTS and path.with_suffix(native.TEXT).is_file():
        return path.with_suffix(native.TEXT)
    if not path.exists():
        if path.name and (beside := path.with_name(path.name + native.TEXT)).is_file():
            return beside
        raise PirliteError(f"there is no model at {path}: no such folder, file or file prefix")
    return path


def _program_in(folder: Path) -> Path:
    """Published folders hold other JSON files too, such as `config.json`."""
    files = sorted(folder.glob("*.json"))
    programs = [file for file in files if file.with_suffix(".pdiparams").exists()]
    programs = programs or [file for file in files if b'"base_code"' in file.read_bytes()]
    programs = programs or sorted(folder.glob(f"*{native.TEXT}"))
    if len(programs) > 1:
        names = ", ".join(file.name for file in programs)
        raise PirliteError(f"{folder} holds several models; give the path of one: {names}")
    if programs:
        return programs[0]
    if legacy := sorted(folder.glob("*.pdmodel")):
        raise PirliteError(f"{legacy[0]} {_LEGACY}")
    raise PirliteError(f"{folder} holds no Paddle program (a file such as inference.json)")
