"""A device for tests. Its memory is its own, so a tensor that was not copied there is refused."""

import functools
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirlite.devices.interface import Accelerator, DeviceTensor, Tensor, place_of
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import expect
from pirlite.ir.nested import map_nested
from pirlite.ir.op import Op
from pirlite.kernels.registry import Backend, Kernel


class _Allocation:
    def __init__(self, address: int) -> None:
        self.address = address


class FakeCpu(Accelerator):
    name = "fake_cpu"

    def __init__(self) -> None:
        self.memory: dict[int, bytes] = {}
        self._addresses = itertools.count()

    def backends(self, generate: bool) -> Iterator[Backend]:
        # Like a real device it lacks some kernels: here, all but the float32 ones.
        kernel = Kernel(Op, lambda op, tally: functools.partial(self._run, op), dtype="float32")
        yield Backend(self.name, [kernel])

    def to_device(self, array: Array) -> DeviceTensor:
        allocation = _Allocation(next(self._addresses))
        self.memory[allocation.address] = array.tobytes()
        weakref.finalize(allocation, self.memory.pop, allocation.address)
        return DeviceTensor(self, allocation, array.shape, array.dtype)

    def to_host(self, tensor: DeviceTensor) -> Array:
        return self._view(tensor).copy()

    def duplicate(self, tensor: Tensor) -> DeviceTensor:
        """A copy within the device."""
        return self.to_device(self._view(tensor))

    def _view(self, tensor: Tensor) -> Array:
        place = place_of(tensor)
        expect(place == self.name, f"a tensor in the memory of {self.name}", f"one on {place}")
        assert isinstance(tensor, DeviceTensor)
        data = self.memory[tensor.allocation.address]
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)

    def _run(self, op: Op, operands: Sequence[Any]) -> list[DeviceTensor]:
        arrays = map_nested(self._view, operands)
        return map_nested(self.to_device, op.evaluate(arrays))
