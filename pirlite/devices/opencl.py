"""Implements the place "opencl", which has every OpenCL device that pyopencl finds."""

import contextlib
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.devices.dlpack import OPENCL_TYPE
from pirlite.devices.interface import BUFFER, Argument, Device, Triple
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, missing_extra

try:
    import pyopencl as cl
except ImportError:
    raise missing_extra("it", "opencl", "pyopencl") from None

_HOW_TO_GET_A_DRIVER = "for the CPU, install Debian's `pocl-opencl-icd` or conda-forge's `pocl`"


class OpenCL(Device):
    name, language, dlpack_type = "opencl", "opencl", OPENCL_TYPE

    def __init__(self) -> None:
        found = _all_devices()
        if not found:
            raise PirliteError(f"no driver offers a device; {_HOW_TO_GET_A_DRIVER}")
        self._devices = sorted(found, key=lambda device: not device.type & cl.device_type.GPU)
        self._contexts: dict[int, Any] = {}
        self._lock = threading.Lock()

    @property
    def _device(self) -> Any:
        return self._devices[self.current()]

    @property
    def max_block_size(self) -> int:  # type: ignore[override]
        return int(min(self._device.max_work_group_size, self._device.max_work_item_sizes[0]))

    @property
    def max_argument_bytes(self) -> int:  # type: ignore[override]
        return int(self._device.max_parameter_size)

    @property
    def dtypes(self) -> list[str]:  # type: ignore[override]
        lacking = set()
        if "cl_khr_fp64" not in self._device.extensions.split():
            lacking |= {"float64"}
        if not self._device.single_fp_config & cl.device_fp_config.DENORM:
            lacking |= {"float16", "bfloat16"}  # they are converted through subnormal numbers
        return [name for name in Device.dtypes if name not in lacking]

    def count(self) -> int:
        return len(self._devices)

    def describe(self, index: int) -> str:
        device = self._devices[index]
        return f"{device.name.strip()} ({device.platform.name.strip()})"

    @property
    def _context(self) -> Any:
        index = self.current()
        with self._lock:
            if index not in self._contexts:
                self._contexts[index] = cl.Context([self._devices[index]])
            return self._contexts[index]

    def allocate(self, size: int) -> Any:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    def free(self, buffer: Any) -> None:
        buffer.release()

    def copy_to_device(self, buffer: Any, array: Array, stream: Any) -> None:
        cl.enqueue_copy(stream, buffer, array)

    def copy_to_host(self, array: Array, buffer: Any, stream: Any) -> None:
        cl.enqueue_copy(stream, array, buffer)

    def copy_on_device(self, target: Any, source: Any, size: int, stream: Any) -> None:
        cl.enqueue_copy(stream, target, source, byte_count=size)

    def address_of(self, buffer: Any) -> int:
        return int(buffer.int_ptr)

    def buffer_at(self, address: int, offset: int) -> Any:
        buffer = cl.Buffer.from_int_ptr(address)
        is_usable = buffer.context == self._context and not offset
        expect(is_usable, "the start of a buffer of pirlite's own context", "another")
        return buffer

    def create_stream(self) -> Any:
        return cl.CommandQueue(self._context)

    def synchronize(self, stream: Any) -> None:
        stream.finish()

    def record_event(self, stream: Any) -> Any:
        event = cl.enqueue_marker(stream)
        stream.flush()  # or another queue could wait for ever
        return event

    def wait_event(self, stream: Any, event: Any) -> None:
        cl.enqueue_barrier(stream, [event])

    def synchronize_event(self, event: Any) -> None:
        event.wait()

    def compile(self, source: str) -> Any:
        config = self._device.single_fp_config
        can_round = config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(can_round)]
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            try:
                return cl.Program(self._context, source).build(options)
            except cl.Error as error:
                if "unknown target CPU" not in str(error):
                    raise
                raise PirliteError(
                    "its driver is too old for this processor, as the `pocl-binary-distribution` "
                    f"wheel can be; remove that driver and, {_HOW_TO_GET_A_DRIVER}"
                ) from error

    def function(self, module: Any, name: str) -> Any:
        return cl.Kernel(module, name)

    def launch(
        self,
        kernel: Any,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_memory_bytes: int,
        stream: Any,
    ) -> None:
        """Queues the kernel. Any shared memory is passed as its last argument."""
        values = [
            x.value if x.type == BUFFER else np.dtype(x.type).type(x.value) for x in arguments
        ]
        values += [cl.LocalMemory(shared_memory_bytes)] if shared_memory_bytes else []
        work_items = tuple(blocks * threads for blocks, threads in zip(grid, block, strict=True))
        with self._lock:  # a kernel holds its arguments until it is queued
            for index, value in enumerate(values):
                kernel.set_arg(index, value)
            cl.enqueue_nd_range_kernel(stream, kernel, work_items, block)


def _all_devices() -> list[Any]:
    """Returns every driver's devices. OpenCL raises where there is no driver or no device."""
    devices = []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    return devices
