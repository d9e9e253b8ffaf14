"""This module reads ONNX's tensors and element types, including external data."""

import math
import os
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pirlite.formats import files
from pirlite.formats.onnx.node import need
from pirlite.ir.weights import seal
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, Array, DType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.limits import expect_within

_PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def numpy_dtype(code: int) -> DType:
    expect(code and code in TensorProto.DataType.values(), "one of ONNX's element types", code)
    dtype: DType = helper.tensor_dtype_to_np_dtype(code)
    return dtype


def supported(dtype: DType) -> DType:
    """Returns `dtype`, or raises `Unsupported` if pirlite lacks it."""
    need(dtype.name in SHORT_DTYPE_NAMES, f"of {'strings' if dtype.kind == 'O' else dtype.name}")
    return dtype


def dtype_called(code: int) -> DType:
    """Returns the dtype for ONNX's type code, or raises `Unsupported` if pirlite lacks it."""
    return supported(numpy_dtype(code))


class TensorReader:
    def __init__(self, model: files.File | None) -> None:
        """`model` is None for an in-memory model, which has no folder for external data."""
        self.model = model

    def read(self, tensor: Any) -> Array:
        """Reads a dense or a sparse tensor into a read-only array."""
        is_sparse = not isinstance(tensor, TensorProto)
        dense = tensor.values if is_sparse else tensor
        try:
            expect(min(tensor.dims, default=0) >= 0, "sizes of 0 or more", list(tensor.dims))
            count = math.prod(size or 1 for size in tensor.dims)
            expect_within("TENSOR_BYTES", count * numpy_dtype(dense.data_type).itemsize, "it")
            array = self._densified(tensor) if is_sparse else self._dense(tensor)
        except (PirliteError, ValueError, IndexError, TypeError) as error:
            raise PirliteError(f"tensor {dense.name!r}: {error}") from None
        return seal(np.require(array, requirements=["C", "A"]))

    def _densified(self, tensor: Any) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        target = array.reshape(-1) if indices.ndim == 1 else array
        target[indices if indices.ndim == 1 else tuple(indices.T)] = values
        return array

    def _dense(self, tensor: TensorProto) -> Array:
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external_bytes(
                {entry.key: entry.value for entry in tensor.external_data}, tensor
            )
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        return np.asarray(numpy_helper.to_array(tensor))

    def _external_bytes(self, entries: dict[str, str], tensor: TensorProto) -> bytes:
        location = entries.get("location", "")
        if self.model is None:
            raise PirliteError(f"its data is in the file {location!r}; give the model by its path")
        file = files.external_data(self.model, location)
        dtype = numpy_dtype(tensor.data_type)
        needed = (
            math.prod(tensor.dims) * _PACKED_BITS.get(dtype.name, 8 * dtype.itemsize) + 7
        ) // 8
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", needed))
        expect(offset >= 0 and length == needed, f"{needed} bytes of data", f"{length} at {offset}")
        with file.open("rb") as stream:
            if (size := stream.seek(0, os.SEEK_END)) < offset + length:
                raise PirliteError(
                    f"{file} has {size} bytes, and ends before its data; fetch it again"
                )
            stream.seek(offset)
            return stream.read(length)
