"""Defines `DeviceTensor`, a tensor in a device's memory, and moves tensors between places."""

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
    """The memory behind a `DeviceTensor`: pooled, borrowed through DLPack, or a constant."""

    @property
    def buffer(self) -> Any: ...
    @property
    def identity(self) -> object:
        """A key that is equal for two storages only if they are the same memory."""

    @property
    def is_read_only(self) -> bool: ...


@attrs.frozen(eq=False)
class _LazyConstant:
    """A constant that is uploaded on first use, since a kernel may read a packed copy instead."""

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
    """A contiguous tensor in a device's memory.

    `to_place` makes one. `np.asarray` copies it to the host, and other libraries can share its
    memory through DLPack if the device supports that.

    Examples:
        >>> tensor = pl.to_place(np.ones((2, 3), "float32"), "fake_cpu")
        >>> tensor.place, tensor.shape, tensor.nbytes
        ('fake_cpu', (2, 3), 24)
        >>> np.asarray(tensor.reshape(6)).tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
    """

    accelerator: Accelerator
    storage: Storage
    shape: tuple[int, ...]
    """The size of each axis."""
    dtype: DType
    """The NumPy dtype of the elements."""

    @staticmethod
    def empty(accelerator: Accelerator, type: TensorType) -> "DeviceTensor":
        memory = accelerator.allocate(math.prod(type.sizes) * type.dtype.itemsize)
        return DeviceTensor(accelerator, memory, type.sizes, type.dtype)

    @staticmethod
    def of(accelerator: Accelerator, array: Array, *, is_constant: bool = False) -> "DeviceTensor":
        """Uploads an array. A constant is uploaded on first use, and only once."""
        storage = _LazyConstant(accelerator, array) if is_constant else accelerator.upload(array)
        return DeviceTensor(accelerator, storage, array.shape, array.dtype)

    @property
    def place(self) -> str:
        """The full name of the device that holds the tensor, such as "opencl:0"."""
        return self.accelerator.name

    @property
    def buffer(self) -> Any:
        """The device's buffer that holds the elements. It may be larger than the tensor."""
        return self.storage.buffer

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes that the elements take."""
        return self.size * self.dtype.itemsize

    def reshape(self, shape: int | Sequence[int]) -> "DeviceTensor":
        """Returns a view of the same memory with another shape.

        Args:
            shape: The new sizes. Unlike in NumPy, none may be -1.

        Raises:
            PirliteError: If a size is negative, or the number of elements would change.
        """
        shape = one_or_more(shape)
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise PirliteError(f"cannot view {show_tensor(self)} as {list(shape)}")
        return DeviceTensor(self.accelerator, self.storage, tuple(shape), self.dtype)

    def copy(self) -> "DeviceTensor":
        """Returns a copy in new memory on the same device."""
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
        """Exports the tensor, after waiting for the device so that any stream may read it."""
        own = self.__dlpack_device__()
        kind, index = dl_device or own
        is_moved = (kind, index) != own
        # A weight is shared by every call, so a consumer must never get a writable view of it.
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
    """Returns the tensor on `target`, or on the host for None.

    A tensor that is already there is not copied.
    """
    if isinstance(tensor, DeviceTensor) and tensor.accelerator is target:
        return tensor
    array = np.asarray(tensor)
    return DeviceTensor.of(target, array) if target else array
