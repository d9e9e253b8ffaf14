"""Finds a model's files, and loads them."""

import json
import os
from pathlib import Path

from pirlite.formats.paddle_program import read_program
from pirlite.formats.paddle_weights import read_weights
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.program import Program

_LEGACY = "is in Paddle 2's format; export the model again with Paddle 3, which writes a .json"


def load(path: str | os.PathLike[str]) -> Program:
    """Read a Paddle 3 model, given its folder, its file prefix or its `.json` file."""
    expect(isinstance(path, str | os.PathLike), "a path", type(path).__name__)
    try:
        return _load_paddle(_program_file(Path(path)))
    except OSError as error:
        raise PirliteError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _load_paddle(file: Path) -> Program:
    try:
        paddle = read_program(json.loads(file.read_bytes()), file.name)
    except (ValueError, RecursionError) as error:
        raise PirliteError(f"{file} is not valid JSON: {error}") from None
    except PirliteError as error:
        raise PirliteError(f"{file}: {error}") from None
    weights = file.with_suffix(".pdiparams")
    if paddle.stored:
        if not weights.exists():
            raise PirliteError(f"{weights} is missing: it holds the weights of {file.name}")
        paddle.program.weights.update(read_weights(weights, paddle.stored))
    return paddle.program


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
    if not path.exists():
        raise PirliteError(f"there is no model at {path}: no such folder, file or file prefix")
    return path


def _program_in(folder: Path) -> Path:
    """Published folders hold other JSON files too, such as `config.json`."""
    files = sorted(folder.glob("*.json"))
    programs = [file for file in files if file.with_suffix(".pdiparams").exists()]
    programs = programs or [file for file in files if b'"base_code"' in file.read_bytes()]
    if len(programs) > 1:
        names = ", ".join(file.name for file in programs)
        raise PirliteError(f"{folder} holds several models; give the path of one: {names}")
    if programs:
        return programs[0]
    if legacy := sorted(folder.glob("*.pdmodel")):
        raise PirliteError(f"{legacy[0]} {_LEGACY}")
    raise PirliteError(f"{folder} holds no Paddle program (a file such as inference.json)")
