"""NumPy's files. They have no bfloat16, so float32 stands for it."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pirlite.formats.atomic import write_together
from pirlite.ir.dtypes import Array, is_bfloat16, widened
from pirlite.ir.errors import PirliteError


def read_arrays(path: str) -> Array | dict[str, Array]:
    try:
        with Path(path).open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise PirliteError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise PirliteError(f"{path} is not a whole .npy or .npz file of numbers") from None


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """`np.savez` would choke on an array named "file"."""

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                storable = widened(array) if is_bfloat16(array.dtype) else array
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, storable, allow_pickle=False)

    write_together({path: write})
