"""What a device offers, and the registry of devices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.ir.dtypes import Array, DType
from pirlite.ir.errors import PirliteError, unknown
from pirlite.ir.types import HOST
from pirlite.kernels.registry import Backend


class Device(ABC):
    name: str

    @abstractmethod
    def backends(self, generate: bool) -> Iterator[Backend]:
        """Its sets of kernels, best first. Without `generate`, none that generates code."""


class Accelerator(Device):
    """A device with memory of its own."""

    @abstractmethod
    def to_device(self, array: Array) -> "DeviceTensor": ...

    @abstractmethod
    def to_host(self, tensor: "DeviceTensor") -> Array: ...


@attrs.frozen(eq=False)
class DeviceTensor:
    """A dense tensor in an accelerator's memory. `np.asarray` copies it to the host."""

    device: Accelerator
    allocation: Any = attrs.field(repr=False)
    """The device's own handle. The memory is freed when the last tensor lets go of it."""
    shape: tuple[int, ...]
    dtype: DType

    def reshape(self, shape: tuple[int, ...]) -> "DeviceTensor":
        return attrs.evolve(self, shape=shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a tensor on {self.device.name} cannot be read without a copy")
        return np.asarray(self.device.to_host(self), dtype)


Tensor: TypeAlias = Array | DeviceTensor

_DEVICES: dict[str, Device] = {}


def register_device(device: Device) -> None:
    _DEVICES[device.name] = device


def find_device(place: str) -> Device:
    if not isinstance(place, str) or place not in _DEVICES:
        raise unknown("place", place, _DEVICES)
    return _DEVICES[place]


def find_accelerator(place: str) -> Accelerator:
    if not isinstance(device := find_device(place), Accelerator):
        raise PirliteError(f"{place} has no memory of its own to copy to or from")
    return device


def place_of(tensor: Tensor) -> str:
    return tensor.device.name if isinstance(tensor, DeviceTensor) else HOST
