"""Golden outputs are stored as safetensors, with a version and the outputs' order in the header."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from pirlite.formats.safetensors_file import open_tensors, write_tensors
from pirlite.ir.lod import LoDTensor
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import reraise_interruption

VERSION = 1
_KEY = "pirlite.golden"

Outputs: TypeAlias = dict[str, LoDTensor]


def outputs_as_bytes(outputs: Mapping[str, LoDTensor]) -> bytes:
    """Serialises outputs. Tensors are keyed by position, since safetensors forbids some names."""
    listed = [{"name": name, "lod": tensor.lod} for name, tensor in outputs.items()]
    arrays = {str(index): np.asarray(tensor.array) for index, tensor in enumerate(outputs.values())}
    header = {_KEY: json.dumps({"version": VERSION, "outputs": listed})}
    write_tensors(file := io.BytesIO(), arrays, header)
    return file.getvalue()


def read_outputs(path: Path) -> Outputs:
    try:
        with open_tensors(path) as tensors:
            header = json.loads(tensors.metadata[_KEY])
            if (version := header["version"]) == VERSION:
                return {
                    entry["name"]: LoDTensor(tensors[str(index)], entry["lod"])
                    for index, entry in enumerate(header["outputs"])
                }
    except (PirliteError, OSError, LookupError, TypeError) as error:
        reraise_interruption(error)
        raise PirliteError(f"{path} is not a whole file of golden outputs: {error}") from None
    raise PirliteError(f"{path}: expected version {VERSION}, found {version}")
