"""pirlite's own files: the text form in `.mlir`, and the weights in `.safetensors` beside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import safetensors
import safetensors.numpy

from pirlite.dialects.builtin import Parameter
from pirlite.formats import files
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.ir.weights import frozen

WEIGHTS_VERSION = "1"
_VERSION_KEY = "pirlite.version"


def read_native(path: files.File) -> Program:
    data = files.program_bytes(path)
    try:
        # The text starts in ASCII, as JSON does, so the same rule tells its encoding.
        program = parse(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        raise PirliteError(f"{path} is not UTF-8 text: {error}") from None
    except PirliteError as error:
        raise PirliteError(f"{path}: {error}") from None
    if parameters := [op for op in program.ops if isinstance(op, Parameter)]:
        file = files.weights_beside(path, files.TEXT_WEIGHTS)
        assert isinstance(file, Path), "an archive is searched only for Paddle's files"
        try:
            program.weights.update(_read_weights(file, parameters))
        except (PirliteError, safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise PirliteError(
                f"{file}: {error}. Is the file whole, and was it saved with this program?"
            ) from None
    return program


def _read_weights(path: Path, parameters: list[Parameter]) -> dict[str, Array]:
    """A file from another tool has no version. Weights that no parameter names are passed over."""
    weights = {}
    with safetensors.safe_open(path, "numpy") as file:
        version, names = (file.metadata() or {}).get(_VERSION_KEY), set(file.keys())
        expect(version in (None, WEIGHTS_VERSION), f"version {WEIGHTS_VERSION}", version)
        for op in parameters:
            name = op.parameter_name
            expect(name in names, f"a weight called {name!r}", "none")
            weights[name] = frozen(file.get_tensor(name), f"weight {name!r}")
            op.check_weight(weights[name])
    return weights


def write_weights(file: BinaryIO, weights: Mapping[str, Array]) -> None:
    expect("__metadata__" not in weights, "a name that safetensors allows", "'__metadata__'")
    file.write(safetensors.numpy.save(dict(weights), {_VERSION_KEY: WEIGHTS_VERSION}))
