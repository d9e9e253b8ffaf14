"""Implements a device for tests, which has separate memory and runs the reference kernels."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from pirlite.devices.interface import Device
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import FLOAT32, Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType, show_tensor


class FakeCpu(Device):
    name, is_only_one = "fake_cpu", True

    def __init__(self) -> None:
        self.memory: dict[int, Array] = {}
        self._numbers = itertools.count()

    def describe(self, index: int) -> str:
        return "for tests: NumPy kernels on memory of its own"

    def allocate(self, size: int) -> int:
        self.memory[buffer := next(self._numbers)] = np.empty(size, np.uint8)
        return buffer

    def free(self, buffer: int) -> None:
        del self.memory[buffer]

    def copy_to_device(self, buffer: int, array: Array, stream: None) -> None:
        self.memory[buffer][: array.size] = array

    def copy_to_host(self, array: Array, buffer: int, stream: None) -> None:
        array[:] = self.memory[buffer][: array.size]

    def copy_on_device(self, target: int, source: int, size: int, stream: None) -> None:
        self.memory[target][:size] = self.memory[source][:size]

    def kernel_for(self, name: str, op: Op) -> Callable[[list[Any], list[Any], Any], None] | None:
        # Like a real device it lacks some kernels: here, all but the float32 ones.
        dtypes = [x.dtype for value in op.inputs + op.outputs for x in tensors_in(value.type)]
        return functools.partial(self._run, op) if dtypes[:1] == [FLOAT32] else None

    def _run(self, op: Op, operands: list[Any], results: list[Any], stream: None) -> None:
        # Copies, since a reference kernel may keep an operand, and this memory is used again.
        arrays = op.evaluate(map_nested(lambda tensor: self._view(tensor).copy(), operands))
        for result, array in zip(flatten(results), flatten(arrays), strict=True):
            fits = TensorType(result.shape, result.dtype).describes(array)
            expect(fits, show_tensor(result), show_tensor(array))
            self._view(result)[...] = array

    def _view(self, tensor: Any) -> Array:
        return np.ndarray(tensor.shape, tensor.dtype, self.memory[tensor.buffer])
