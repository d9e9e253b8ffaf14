"""These helpers read and write .npy and .npz files, in which float32 stands in for bfloat16."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from pirlite.formats.atomic import write_together
from pirlite.formats.files import is_a_path_downwards, reading
from pirlite.runtime.dtypes import FLOAT32, Array, is_bfloat16, widened
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import TensorType

_IMAGES = ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"
_UNNAMED = "arr_0"
"""What `np.savez` calls an array that is given without a name."""


def read_arrays(path: str, name: str | None, inputs: Collection[str]) -> dict[str, Array]:
    """Reads model inputs from a .npy or .npz file, as `arrays_in` does."""
    if Path(path).suffix.lower() in _IMAGES:
        advice = "prepare it as the model's inference.yml says, and save it with `np.save`"
        raise PirliteError(f"{path} is an image, but a model takes arrays: {advice}")
    with reading(path), Path(path).open("rb") as file:
        return arrays_in(file, path, name, inputs)


def arrays_in(
    file: BinaryIO, source: str, name: str | None, inputs: Collection[str]
) -> dict[str, Array]:
    """Returns the arrays of an open .npy or .npz file, by input name.

    With a `name`, only that input is read. `source` names the file in error messages.
    """
    with _parsing(source, "a whole .npy or .npz file of numbers"):
        loaded = np.load(file, allow_pickle=False)
    stored = {_UNNAMED: loaded} if isinstance(loaded, np.ndarray) else loaded
    if name is None and list(stored) == [_UNNAMED] and _UNNAMED not in inputs:
        if len(inputs) != 1:
            raise PirliteError(
                f"{source} holds one array with no name, and the inputs are {list(inputs)}; "
                "give --input NAME=FILE, or a .npz file with those names"
            )
        (name,) = inputs
    if name is None:
        keys = {key: key for key in stored}
    elif name in stored or len(stored) == 1:
        keys = {name: name if name in stored else next(iter(stored))}
    else:
        raise PirliteError(f"{source}: {unknown('array', name, stored)}")
    arrays = {}
    for name, key in keys.items():  # the others are not read, and may hold anything
        with _parsing(f"{key!r} in {source}", "a whole array of numbers"):
            arrays[name] = stored[key].view()
    return arrays


@contextmanager
def _parsing(source: str, expected: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise PirliteError(f"{source} claims to hold more than fits in memory") from None
    except Exception as error:  # NumPy lets the errors of its many parsers through
        reraise_interruption(error)
        raise PirliteError(f"{source} is not {expected}") from None


def as_stored_for(type: TensorType | None, array: Array) -> Array:
    """Converts a float32 array back to bfloat16, if the input of that type needs it."""
    is_stand_in = type is not None and is_bfloat16(type.dtype) and array.dtype == FLOAT32
    return array.astype(type.dtype) if type and is_stand_in else array


def pack_arrays(file: BinaryIO, arrays: Mapping[str, Array], comment: bytes = b"") -> None:
    """Writes arrays in .npz format. `np.savez` would fail on an array named "file"."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, array in arrays.items():
            storable = widened(array) if is_bfloat16(array.dtype) else array
            with archive.open(f"{_without_a_path(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable, allow_pickle=False)


def _without_a_path(name: str) -> str:
    """Escapes a name that could lead out of a folder. Ordinary slashes, as Paddle uses, stay."""
    return name if is_a_path_downwards(name) else quote(name, safe="", errors="surrogatepass")


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    write_together({path: lambda file: pack_arrays(file, arrays)})
