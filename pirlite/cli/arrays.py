"""NumPy's files. They have no bfloat16, so float32 stands for it."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from pirlite.formats.atomic import write_together
from pirlite.formats.files import reading
from pirlite.ir.dtypes import FLOAT32, Array, is_bfloat16, widened
from pirlite.ir.errors import PirliteError
from pirlite.ir.types import TensorType

_IMAGES = ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"


def read_arrays(path: str) -> Array | dict[str, Array]:
    if Path(path).suffix.lower() in _IMAGES:
        advice = "prepare it as the model's inference.yml says, and save it with `np.save`"
        raise PirliteError(f"{path} is an image, but a model takes arrays: {advice}")
    with reading(path), Path(path).open("rb") as file:
        return arrays_in(file, path)


def arrays_in(file: BinaryIO, name: str) -> Array | dict[str, Array]:
    try:
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else {x: loaded[x].view() for x in loaded}
    except MemoryError:
        raise PirliteError(f"{name} claims to hold more than fits in memory") from None
    except Exception:  # NumPy lets the errors of its many parsers through
        raise PirliteError(f"{name} is not a whole .npy or .npz file of numbers") from None


def as_stored_for(type: TensorType | None, array: Array) -> Array:
    is_stand_in = type is not None and is_bfloat16(type.dtype) and array.dtype == FLOAT32
    return array.astype(type.dtype) if type and is_stand_in else array


def pack_arrays(file: BinaryIO, arrays: Mapping[str, Array], comment: bytes = b"") -> None:
    """`np.savez` would choke on an array named "file"."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, array in arrays.items():
            storable = widened(array) if is_bfloat16(array.dtype) else array
            with archive.open(f"{_without_a_path(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable, allow_pickle=False)


def _without_a_path(name: str) -> str:
    """Paddle's names hold slashes, which stay. One that could leave a folder is escaped."""
    is_harmless = re.fullmatch(r"[^\\:\0\ud800-\udfff]+", name) and not {"", ".."} & set(
        name.split("/")
    )
    return name if is_harmless else quote(name, safe="", errors="surrogatepass")


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    write_together({path: lambda file: pack_arrays(file, arrays)})
