"""Brings arrays and other libraries' tensors to a place."""

from typing import Any

import numpy as np

from pirlite.devices import dlpack
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.registry import find_accelerator, place_of_dlpack
from pirlite.devices.tensor import DeviceTensor, Tensor, moved
from pirlite.ir.dtypes import FLOAT32, as_dtype
from pirlite.ir.errors import PirliteError, expect
from pirlite.ir.lod import LoDTensor


class _Borrowed:
    def __init__(
        self, accelerator: Accelerator, capsule: object, buffer: Any, address: int
    ) -> None:
        self._accelerator, self._capsule = accelerator, capsule
        self.buffer, self.identity = buffer, ("borrowed", address)

    def __del__(self) -> None:
        self._accelerator.borrowed.append(self._capsule)


def as_tensor(given: Any) -> Tensor:
    """Where it is, and without a copy if it can be shared."""
    given = given.array if isinstance(given, LoDTensor) else given
    if isinstance(given, np.ndarray | DeviceTensor) or not hasattr(given, "__dlpack__"):
        return given if isinstance(given, DeviceTensor) else np.asarray(given)
    try:
        kind, index = map(int, given.__dlpack_device__())
        accelerator = place_of_dlpack(kind, index)
        capsule = given.__dlpack__()
    except (BufferError, RuntimeError, TypeError, AttributeError) as error:
        if hasattr(given, "__array__"):
            return np.asarray(given)
        raise PirliteError(f"it cannot be read through DLPack: {error}") from error
    if accelerator is None:
        return dlpack.host_array(capsule)
    shared = dlpack.shared_by(capsule)
    if 0 in shared.shape:
        return np.empty(shared.shape, shared.dtype)
    expect(dlpack.is_dense(shared), f"a contiguous tensor on {accelerator.name}", "other strides")
    with accelerator.doing("take a tensor") as device:
        buffer = device.buffer_at(shared.address, shared.offset)
    storage = _Borrowed(accelerator, capsule, buffer, shared.address + shared.offset)
    return DeviceTensor(accelerator, storage, shared.shape, shared.dtype)


def to_place(tensor: Any, place: str) -> Tensor | LoDTensor:
    """An array, or any DLPack tensor, at a place. One that is there already is shared."""
    target = find_accelerator(place)
    try:
        source = as_tensor(tensor)
    except ValueError as error:
        raise PirliteError(f"expected a tensor: {error}") from None
    if isinstance(source, np.ndarray):
        is_python_float = isinstance(tensor, list | tuple | float) and source.dtype.kind == "f"
        source = source.astype(FLOAT32 if is_python_float else as_dtype(source.dtype), copy=False)
    there = moved(source, target)
    return LoDTensor(there, tensor.lod) if isinstance(tensor, LoDTensor) else there
