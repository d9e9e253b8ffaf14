"""A tensor in a device's memory."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np

from pirlite.devices import dlpack
from pirlite.devices.accelerator import Accelerator
from pirlite.ir.attributes import one_or_more
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.errors import PirliteError, reporting_memory
from pirlite.runtime.tensor_type import HOST, TensorType, show_tensor


class Storage(Protocol):
    @property
    def buffer(self) -> Any: ...
    @property
    def identity(self) -> object:
        """Equal only for the same memory."""

    @property
    def is_read_only(self) -> bool: ...


@attrs.frozen(eq=False)
class _LazyConstant:
    """It is copied when it is first needed: a kernel may have packed its own form instead."""

    accelerator: Accelerator
    array: Array
    is_read_only = True

    @property
    def buffer(self) -> Any:
        return self.accelerator.constant(self.array).buffer

    @property
    def identity(self) -> object:
        return self.accelerator.constant(self.array).identity


@attrs.frozen(eq=False, repr=False)
class DeviceTensor:
    """It is dense. `np.asarray` copies it to the host, and DLPack shares it."""

    accelerator: Accelerator
    storage: Storage
    shape: tuple[int, ...]
    dtype: DType

    @staticmethod
    def empty(accelerator: Accelerator, type: TensorType) -> "DeviceTensor":
        memory = accelerator.allocate(math.prod(type.sizes) * type.dtype.itemsize)
        return DeviceTensor(accelerator, memory, type.sizes, type.dtype)

    @staticmethod
    def of(accelerator: Accelerator, array: Array, *, is_constant: bool = False) -> "DeviceTensor":
        storage = _LazyConstant(accelerator, array) if is_constant else accelerator.upload(array)
        return DeviceTensor(accelerator, storage, array.shape, array.dtype)

    @property
    def place(self) -> str:
        return self.accelerator.name

    @property
    def buffer(self) -> Any:
        """What the device's `allocate` gave. It may be larger than the tensor."""
        return self.storage.buffer

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reshape(self, shape: int | Sequence[int]) -> "DeviceTensor":
        shape = one_or_more(shape)
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise PirliteError(f"cannot view {show_tensor(self)} as {list(shape)}")
        return DeviceTensor(self.accelerator, self.storage, tuple(shape), self.dtype)

    def copy(self) -> "DeviceTensor":
        place = self.accelerator
        copy = DeviceTensor.empty(place, TensorType(self.shape, self.dtype))
        if self.size:
            source = self.buffer
            with place.doing("copy within the device") as device:
                device.copy_on_device(copy.buffer, source, self.nbytes, place.stream)
        return copy

    @reporting_memory("copy the tensor to the host")
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a tensor on {self.place} cannot be read without a copy")
        self.accelerator.download(array := np.empty(self.shape, self.dtype), self.buffer)
        return np.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.accelerator.device.dlpack_type, self.accelerator.index

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The work on the tensor is finished first, so it is ready for any stream."""
        own = self.__dlpack_device__()
        kind, index = dl_device or own
        is_moved = (kind, index) != own
        # A weight is shared by every call, so nobody may get a way to write it.
        is_copy = bool(copy) or is_moved or self.storage.is_read_only
        if is_moved and (kind, index) != (dlpack.HOST_TYPE, 0):
            raise BufferError(f"a tensor on {self.place} cannot be shared with device {dl_device}")
        if is_copy and copy is False:
            raise BufferError(f"this tensor on {self.place} cannot be shared without a copy")
        if is_moved:
            owner: Any = np.asarray(self)
            address = owner.ctypes.data
        else:
            owner = self.copy() if is_copy else self
            self.accelerator.synchronize()
            with self.accelerator.doing("share a tensor") as device:
                address = device.address_of(owner.buffer)
        lent = dlpack.Shared(address, 0, self.shape, self.dtype, (), (kind, index), is_copy=is_copy)
        return dlpack.capsule_of(owner, lent, max_version)

    def __repr__(self) -> str:
        return f"<DeviceTensor {show_tensor(self)} on {self.place}>"


Tensor: TypeAlias = Array | DeviceTensor


def place_of(tensor: Tensor) -> str:
    return tensor.place if isinstance(tensor, DeviceTensor) else HOST


def moved(tensor: Tensor, target: Accelerator | None) -> Tensor:
    """At the target, which None is the host. It is shared if it is there already."""
    if isinstance(tensor, DeviceTensor) and tensor.accelerator is target:
        return tensor
    array = np.asarray(tensor)
    return DeviceTensor.of(target, array) if target else array
