"""The file that holds golden outputs: safetensors, with a version and the outputs' order."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from pirlite.ir.dtypes import Array
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.lod import LoDTensor

VERSION = 1
_KEY = "pirlite.golden"

Outputs: TypeAlias = dict[str, LoDTensor]


def outputs_as_bytes(outputs: Mapping[str, LoDTensor]) -> bytes:
    """The tensors go by position, since safetensors does not allow every name."""
    listed = [{"name": name, "lod": tensor.lod} for name, tensor in outputs.items()]
    arrays: dict[str, Array] = {
        str(index): np.asarray(tensor.array, order="C")
        for index, tensor in enumerate(outputs.values())
    }
    header = {_KEY: json.dumps({"version": VERSION, "outputs": listed})}
    return safetensors.numpy.save(arrays, header)


def read_outputs(path: Path) -> Outputs:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            expect(header["version"] == VERSION, f"version {VERSION}", header["version"])
            return {
                entry["name"]: LoDTensor(file.get_tensor(str(index)), entry["lod"])
                for index, entry in enumerate(header["outputs"])
            }
    except PirliteError as error:
        raise PirliteError(f"{path}: {error}") from None
    except (safetensors.SafetensorError, OSError, LookupError, ValueError, TypeError) as error:
        raise PirliteError(f"{path} is not a whole file of golden outputs: {error}") from None
