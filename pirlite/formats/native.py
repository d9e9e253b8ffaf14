"""This module reads and writes pirlite's own format: `.mlir` text and `.safetensors` weights.

Both files carry a stamp, the hash of the text as it was saved. Differing stamps reveal files that
do not belong together. The stamp is not recomputed on loading, so the text may be edited.
"""

import hashlib
import json
import re
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, cast

from pirlite.dialects.builtin import Parameter
from pirlite.formats import files
from pirlite.formats.safetensors_file import TensorFile, open_tensors, write_tensors
from pirlite.ir.parser import parse
from pirlite.ir.program import Program
from pirlite.ir.weights import seal
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect

WEIGHTS_VERSION = "1"
_VERSION_KEY, _STAMP_KEY = "pirlite.version", "pirlite.stamp"
METADATA_KEY = "pirlite.metadata"
_METADATA_COMMENT = re.compile(rf"(?m)^// {re.escape(METADATA_KEY)} (.*)")
_STAMP_COMMENT = re.compile(rf"// {re.escape(_STAMP_KEY)} ([0-9a-f]{{16}})\s*\Z")


def read_native(path: files.File) -> Program:
    """Reads a `.mlir` file and, if it has parameters, the weights beside it."""
    files.refuse_lookalikes(path)
    data = files.program_bytes(path)
    try:
        # The text starts in ASCII, as JSON does, so the same rule tells its encoding.
        program = parse(text := data.decode(json.detect_encoding(data)))
        if comment := _METADATA_COMMENT.search(text):
            program.metadata = _read_metadata(comment[1])
    except UnicodeDecodeError as error:
        raise PirliteError(f"{path} is not UTF-8 text: {error}") from None
    except PirliteError as error:
        raise PirliteError(f"{path}: {error}") from None
    if parameters := [op for op in program.ops if isinstance(op, Parameter)]:
        file = files.weights_beside(path, files.TEXT_WEIGHTS)
        assert isinstance(file, Path), "an archive is searched only for Paddle's files"
        try:
            with open_tensors(file) as tensors:
                _check_stamps(text, tensors)
                program.weights.update(_read_weights(tensors, parameters))
        except PirliteError as error:
            raise PirliteError(
                f"{file}: {error}. Is the file whole, and was it saved with this program?"
            ) from None
    return program


def text_of(program: Program) -> str:
    """Returns the text to save. Metadata goes in a comment, so `str(program)` can omit it."""
    comment = f"// {METADATA_KEY} {json.dumps(program.metadata)}\n" if program.metadata else ""
    return f"{program}\n{comment}"


def _read_metadata(text: str) -> dict[str, str]:
    try:
        return checked_metadata(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise PirliteError(f"the line with {METADATA_KEY} is not valid JSON: {error}") from None


def checked_metadata(metadata: object) -> dict[str, str]:
    """Returns `metadata` after checking that it maps strings to strings."""
    items = metadata.items() if isinstance(metadata, dict) else [(None, None)]
    is_text = all(isinstance(key, str) and isinstance(value, str) for key, value in items)
    expect(is_text, "metadata that maps strings to strings", reprlib.repr(metadata))
    return cast(dict[str, str], metadata)


def _check_stamps(text: str, tensors: TensorFile) -> None:
    """Raises if the two stamps differ. Files from other tools or older releases have no stamp."""
    comment, stamp = _STAMP_COMMENT.search(text), tensors.metadata.get(_STAMP_KEY)
    if comment and stamp and comment[1] != stamp:
        raise PirliteError(
            "these are the weights of another program "
            f"(to use them anyway, delete the program's last line, `// {_STAMP_KEY} ...`)"
        )


def _read_weights(tensors: TensorFile, parameters: list[Parameter]) -> dict[str, Array]:
    """Reads each parameter's weight, ignoring other tensors. Other tools write no version."""
    weights, version = {}, tensors.metadata.get(_VERSION_KEY)
    expect(version in (None, WEIGHTS_VERSION), f"version {WEIGHTS_VERSION}", version)
    for op in parameters:
        name = op.parameter_name
        expect(name in tensors, f"a weight called {name!r}", "none")
        weights[name] = seal(tensors[name])
        op.check_weight(weights[name])
    return weights


def stamped(text: str) -> str:
    """Appends the stamp comment, for a text that is saved with a weights file."""
    return f"{text}// {_STAMP_KEY} {_stamp_of(text)}\n"


def write_weights(file: BinaryIO, weights: Mapping[str, Array], text: str) -> None:
    """Writes the weights as safetensors, with the stamp of the program's `text`."""
    write_tensors(file, weights, {_VERSION_KEY: WEIGHTS_VERSION, _STAMP_KEY: _stamp_of(text)})


def _stamp_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
