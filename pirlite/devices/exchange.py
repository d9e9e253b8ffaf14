"""Brings arrays and other libraries' tensors to a place."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from pirlite.devices import dlpack
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.registry import find_accelerator, place_of_dlpack
from pirlite.devices.tensor import DeviceTensor, Tensor, moved
from pirlite.ir.lod import LoDTensor
from pirlite.runtime.dtypes import FLOAT32, as_dtype, is_python_float
from pirlite.runtime.errors import PirliteError, cause_of, expect, reporting_memory
from pirlite.runtime.interruptions import ignoring, reraise_interruption


class Borrowed:
    """The storage of another library's tensor, which its DLPack capsule keeps alive."""

    def __init__(
        self, accelerator: Accelerator, capsule: object, buffer: Any, shared: dlpack.Shared
    ) -> None:
        self._accelerator, self._capsule = accelerator, capsule
        self.buffer, self.identity = buffer, ("borrowed", shared.address + shared.offset)
        self.is_read_only, self.is_copy = shared.is_read_only, shared.is_copy

    def __del__(self) -> None:
        self._accelerator.borrowed.put(self._capsule)


def _capsule_from(producer: Any) -> object:
    kind, index = map(int, producer.__dlpack_device__())
    place = place_of_dlpack(kind, index)
    # Stream 1 is the current context's default one. Without it, PyTorch would not wait for its own.
    stream = {"stream": 1} if kind in (dlpack.CUDA_TYPE, dlpack.MANAGED_TYPE) else {}
    with place.device.as_current(place.index) if place else contextlib.nullcontext():
        try:
            return producer.__dlpack__(**stream, max_version=dlpack.VERSION)
        except TypeError:  # the producer predates `max_version`
            return producer.__dlpack__(**stream)


def wait_for_readers(tensors: Iterable[Any]) -> None:
    """Waits for the devices that may still be reading tensors borrowed from another library.

    That library may overwrite its tensor as soon as pirlite's call returns.
    """
    for tensor in tensors:
        storage = tensor.storage if isinstance(tensor, DeviceTensor) else None
        if isinstance(storage, Borrowed) and not storage.is_copy:
            tensor.accelerator.synchronize()


def as_tensor(given: Any) -> Tensor:
    """Converts to an array or a `DeviceTensor` at the same place, sharing memory if possible."""
    given = given.array if isinstance(given, LoDTensor) else given
    if isinstance(given, np.ndarray | DeviceTensor) or not hasattr(given, "__dlpack__"):
        return given if isinstance(given, DeviceTensor) else np.asarray(given)
    try:
        capsule = _capsule_from(given)
    except Exception as error:  # the other library may raise any class
        reraise_interruption(error)
        with ignoring(Exception):
            return np.asarray(given.__array__())
        raise PirliteError(f"it cannot be read through DLPack: {cause_of(error)}") from error
    shared = dlpack.shared_by(capsule)
    if 0 in shared.shape:
        return np.empty(shared.shape, shared.dtype)
    # A copy may lie elsewhere than the tensor that it was made of.
    if (accelerator := place_of_dlpack(*shared.device)) is None:
        return dlpack.host_array(capsule, shared)
    expect(dlpack.is_dense(shared), f"a contiguous tensor on {accelerator.name}", "other strides")
    with accelerator.doing("take a tensor") as device:
        buffer = device.buffer_at(shared.address, shared.offset)
    storage = Borrowed(accelerator, capsule, buffer, shared)
    return DeviceTensor(accelerator, storage, shared.shape, shared.dtype)


@reporting_memory("move the tensor")
def to_place(tensor: Any, place: str) -> Tensor | LoDTensor:
    """Moves a tensor to a place. A tensor that is already there is shared, not copied.

    Args:
        tensor: An array, nested lists, a `DeviceTensor`, a `LoDTensor`, or any tensor that supports
            DLPack. Python floats become float32.
        place: "cpu", or a device such as "cuda" or "opencl:0".

    Returns:
        A NumPy array for "cpu", or else a `DeviceTensor`. A `LoDTensor` stays a `LoDTensor`.

    Raises:
        PirliteError: If the place is not available, or the tensor is unreadable or has an
            unsupported dtype.

    Examples:
        >>> on_device = pl.to_place([1.0, 2.0], "fake_cpu")
        >>> pl.to_place(on_device, "cpu")
        array([1., 2.], dtype=float32)
    """
    target = find_accelerator(place)
    try:
        source = as_tensor(tensor)
    except ValueError as error:
        reraise_interruption(error)
        raise PirliteError(f"expected a tensor: {error}") from None
    if isinstance(source, np.ndarray):
        dtype = FLOAT32 if is_python_float(tensor, source) else as_dtype(source.dtype)
        source = source.astype(dtype, copy=False)
    there = moved(source, target)
    return LoDTensor(there, tensor.lod) if isinstance(tensor, LoDTensor) else there
