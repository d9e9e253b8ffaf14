"""This module reads and writes `.safetensors` files: a length, a JSON header and the data.

The safetensors library only validates a file, and NumPy allocates the data, because the library
panics or aborts the process when an allocation fails.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors

from pirlite.formats.raw_arrays import read_array, write_array
from pirlite.runtime.dtypes import (
    FLOAT32,
    FLOAT64,
    SHORT_DTYPE_NAMES,
    Array,
    as_dtype,
    name_of,
    real_dtype,
)
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import show_tensor

_METADATA = "__metadata__"
_COMPLEX = "pirlite.complex"
"""The metadata that lists the tensors whose last axis holds the parts of complex numbers.

The format has no complex128, and its older readers no complex64.
"""
_LENGTH = struct.Struct("<Q")
_CODES = {name: short.upper() for name, short in SHORT_DTYPE_NAMES.items()}
_CODES |= {"bool": "BOOL", "uint8": "U8"}
_DTYPES = {code: name for name, code in _CODES.items()} | {"C64": "complex64"}


def write_tensors(file: BinaryIO, tensors: Mapping[str, Array], metadata: dict[str, str]) -> None:
    expect(_METADATA not in tensors, "a name that safetensors allows", repr(_METADATA))
    if pairs := {name: _as_pairs(x) for name, x in tensors.items() if x.dtype.kind == "c"}:
        tensors, metadata = {**tensors, **pairs}, metadata | {_COMPLEX: json.dumps(list(pairs))}
    # With the widest dtypes first, every tensor is aligned.
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    header: dict[str, object] = {_METADATA: metadata}
    end = 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        code = _CODES[name_of(tensor.dtype)]
        header[name] = {"dtype": code, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(_LENGTH.pack(len(text)) + text)
    for name in names:
        write_array(file, tensors[name])


def _as_pairs(tensor: Array) -> Array:
    return tensor[..., None].view(real_dtype(tensor.dtype))


def _from_pairs(name: str, pairs: Array) -> Array:
    are_pairs = pairs.shape[-1:] == (2,) and pairs.dtype in (FLOAT32, FLOAT64)
    expect(are_pairs, f"pairs of floats for the complex tensor {name!r}", show_tensor(pairs))
    return pairs.view(np.promote_types(pairs.dtype, "complex64"))[..., 0]


class TensorFile:
    """An open `.safetensors` file, which reads each tensor on demand by name."""

    def __init__(self, file: BinaryIO) -> None:
        (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
        self._file, self._entries = file, json.loads(file.read(length))
        self._data_start = file.tell()
        self.metadata: dict[str, str] = self._entries.pop(_METADATA, None) or {}
        self._complex = json.loads(self.metadata.get(_COMPLEX, "[]"))
        expect(isinstance(self._complex, list), f"a list of names as {_COMPLEX}", self._complex)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Array:
        entry = self._entries[name]
        expect(entry["dtype"] in _DTYPES, f"a supported dtype for {name!r}", entry["dtype"])
        self._file.seek(self._data_start + entry["data_offsets"][0])
        array = read_array(self._file, entry["shape"], as_dtype(_DTYPES[entry["dtype"]]))
        return _from_pairs(name, array) if name in self._complex else array


@contextmanager
def open_tensors(path: Path) -> Iterator[TensorFile]:
    try:
        with path.open("rb") as file:
            with safetensors.safe_open(path, "numpy"):  # checks the header against the file's size
                tensors = TensorFile(file)
            yield tensors
    except (safetensors.SafetensorError, struct.error, ValueError) as error:
        reraise_interruption(error)
        raise PirliteError(str(error)) from None
