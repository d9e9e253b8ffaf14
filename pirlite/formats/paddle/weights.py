"""This module reads and writes `.pdiparams`: consecutive tensor records, with no names or count."""

import io
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO

from pirlite.formats.files import File, size_of
from pirlite.formats.raw_arrays import read_array, write_array
from pirlite.ir.weights import seal
from pirlite.runtime.dtypes import Array, DType, as_dtype
from pirlite.runtime.errors import PirliteError, expect

_DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
}
_CODES = {name: code for code, name in _DTYPES.items()}
# Protobuf tags of the tensor descriptor.
_DTYPE_TAG, _SIZE_TAG, _PACKED_SIZES_TAG = 0x08, 0x10, 0x12


def dtype_of_code(code: int | None) -> DType:
    if code not in _DTYPES:
        raise PirliteError(f"Paddle's dtype number {code} is not supported")
    return as_dtype(_DTYPES[code])


def starts_with_a_record(path: File) -> bool:
    with path.open("rb") as file:
        return file.read(16) == bytes(16)


def read_weights(path: File, checks: Mapping[str, Callable[[Array], None]]) -> dict[str, Array]:
    """Reads a weight for each name in `checks`, in sorted order, and runs that name's check."""
    weights = {}
    with path.open("rb") as file:
        reader = _RecordReader(file)
        for name in sorted(checks):
            try:
                weights[name] = reader.record()
                checks[name](weights[name])
            except PirliteError as error:
                raise PirliteError(
                    f"{path}: at the weight {name!r}: {error}. "
                    "Is the file whole, and was it saved with this program?"
                ) from None
        if reader.left:
            raise PirliteError(
                f"{path}: {reader.left} bytes are left after the program's {len(weights)} weights. "
                "Was the file saved with this program?"
            )
    return weights


def write_weights(file: BinaryIO, weights: Mapping[str, Array]) -> None:
    for _, weight in sorted(weights.items()):
        descriptor = bytes([_DTYPE_TAG, _CODES[weight.dtype.name]])
        descriptor += b"".join(bytes([_SIZE_TAG]) + _as_varint(size) for size in weight.shape)
        file.write(struct.pack("<IQIi", 0, 0, 0, len(descriptor)) + descriptor)
        write_array(file, weight)


def _as_varint(number: int) -> bytes:
    rest, low = divmod(number, 0x80)
    return bytes([low | 0x80]) + _as_varint(rest) if rest else bytes([low])


class _RecordReader:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.left = size_of(file)

    def claim(self, count: int) -> int:
        expect(count <= self.left, f"{count} more bytes", f"the end of the file after {self.left}")
        self.left -= count
        return count

    def number(self, code: str) -> int:
        return int(struct.unpack(code, self.file.read(self.claim(struct.calcsize(code))))[0])

    def record(self) -> Array:
        expect(self.number("<I") == 0, "a tensor record", "other data")
        levels = self.number("<Q")  # of sequence offsets, which a weight does not use
        expect(levels <= 32, "a tensor record", "other data")
        for _ in range(levels):
            self.file.seek(self.claim(self.number("<Q")), io.SEEK_CUR)
        expect(self.number("<I") == 0, "a tensor record", "other data")
        length = self.claim(self.number("<I"))
        expect(length <= 1024, "a tensor record", "other data")
        dtype, shape = _descriptor(self.file.read(length))
        self.claim(math.prod(shape) * dtype.itemsize)
        return seal(read_array(self.file, shape, dtype))


def _descriptor(data: bytes) -> tuple[DType, list[int]]:
    code, shape = None, []
    stream = io.BytesIO(data)
    numbers = _varints(stream)
    for tag in numbers:
        value = next(numbers, None)
        if value is None or tag not in (_DTYPE_TAG, _SIZE_TAG, _PACKED_SIZES_TAG):
            raise PirliteError("the tensor's descriptor is damaged")
        if tag == _DTYPE_TAG:
            code = value
        elif tag == _SIZE_TAG:
            shape.append(value)
        else:
            shape += _varints(io.BytesIO(stream.read(min(value, len(data)))))
    dtype = dtype_of_code(code)
    expect(len(shape) <= 32 and math.prod(filter(None, shape)) < 2**56, "a sane shape", shape[:32])
    return dtype, shape


def _varints(stream: BinaryIO) -> Iterator[int]:
    value = shift = 0
    while byte := stream.read(1):
        value |= (byte[0] & 0x7F) << shift
        shift += 7
        if byte[0] < 0x80:
            yield value
            value = shift = 0
