"""This module reads and writes array data in dense little-endian form, without extra copies."""

import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.errors import expect
from pirlite.runtime.limits import expect_within


def read_array(file: BinaryIO, shape: Sequence[int], dtype: DType) -> Array:
    expect_within("TENSOR_BYTES", math.prod(shape) * dtype.itemsize, "it")
    array = np.empty(shape, dtype.newbyteorder("<"))
    count = file.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
    expect(count == array.nbytes, f"{array.nbytes} bytes", f"the end of the file after {count}")
    return array.astype(dtype, copy=False)


def write_array(file: BinaryIO, array: Array) -> None:
    stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    file.write(stored.reshape(-1).view(np.uint8).data)
