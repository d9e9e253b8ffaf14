"""Implements the place "cuda", for NVIDIA GPUs, through the driver API.

It uses each GPU's primary context, as other libraries do.
"""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pirlite.devices.dlpack import CUDA_TYPE
from pirlite.devices.interface import Argument, Device, KernelLaunch, Triple, packed
from pirlite.devices.nvrtc import checked, compile_cubin
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import reraise_interruption

from cuda.bindings import driver  # isort: skip (`nvrtc` says what to install if this is missing)


class Cuda(Device):
    name, language, dlpack_type = "cuda", "cuda", CUDA_TYPE
    max_argument_bytes = 4096

    def __init__(self) -> None:
        try:
            checked(driver.cuInit(0))
        except (RuntimeError, OSError, PirliteError) as error:
            reraise_interruption(error)
            cause = str(error).strip().partition("\n")[0]
            raise PirliteError(f"there is no NVIDIA GPU with a working driver ({cause})") from None
        self._contexts: dict[int, Any] = {}
        self._lock = threading.Lock()

    def count(self) -> int:
        return int(checked(driver.cuDeviceGetCount()))

    def describe(self, index: int) -> str:
        name = checked(driver.cuDeviceGetName(256, checked(driver.cuDeviceGet(index))))
        return f"{name.partition(bytes(1))[0].decode()} ({self._architecture(index)})"

    def _architecture(self, index: int) -> str:
        device, known = checked(driver.cuDeviceGet(index)), driver.CUdevice_attribute
        major, minor = (
            checked(driver.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                known.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                known.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        return f"sm_{major}{minor}"

    def current(self) -> int:
        status, device = driver.cuCtxGetDevice()
        return 0 if int(status) else int(device)  # a new thread has no context

    def _context(self, index: int) -> Any:
        with self._lock:
            if index not in self._contexts:
                device = checked(driver.cuDeviceGet(index))
                self._contexts[index] = checked(driver.cuDevicePrimaryCtxRetain(device))
            return self._contexts[index]

    def set_current(self, index: int) -> None:
        checked(driver.cuCtxSetCurrent(self._context(index)))

    @contextmanager
    def as_current(self, index: int) -> Iterator[None]:
        """Pushes and pops the context, as the thread may have had none, or one of its own."""
        checked(driver.cuCtxPushCurrent(self._context(index)))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, size: int) -> int:
        return int(checked(driver.cuMemAlloc(size)))

    def free(self, buffer: int) -> None:
        checked(driver.cuMemFree(buffer))

    def copy_to_device(self, buffer: int, array: Array, stream: Any) -> None:
        checked(driver.cuMemcpyHtoDAsync(buffer, array.ctypes.data, array.size, stream))
        self.synchronize(stream)  # pinned memory would be read later

    def copy_to_host(self, array: Array, buffer: int, stream: Any) -> None:
        checked(driver.cuMemcpyDtoHAsync(array.ctypes.data, buffer, array.size, stream))

    def copy_on_device(self, target: int, source: int, size: int, stream: Any) -> None:
        checked(driver.cuMemcpyDtoDAsync(target, source, size, stream))

    def address_of(self, buffer: int) -> int:
        return buffer

    def buffer_at(self, address: int, offset: int) -> int:
        return address + offset

    def create_stream(self) -> Any:
        """Returns a stream that waits for the default one, on which borrowed tensors arrive."""
        return checked(driver.cuStreamCreate(0))

    def destroy_stream(self, stream: Any) -> None:
        checked(driver.cuStreamDestroy(stream))

    def synchronize(self, stream: Any) -> None:
        checked(driver.cuStreamSynchronize(stream))

    def record_event(self, stream: Any) -> Any:
        event = checked(driver.cuEventCreate(int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)))
        checked(driver.cuEventRecord(event, stream))
        return event

    def wait_event(self, stream: Any, event: Any) -> None:
        checked(driver.cuStreamWaitEvent(stream, event, 0))

    def synchronize_event(self, event: Any) -> None:
        checked(driver.cuEventSynchronize(event))

    def destroy_event(self, event: Any) -> None:
        checked(driver.cuEventDestroy(event))

    def compile(self, source: str) -> Any:
        cubin = compile_cubin(source, self._architecture(self.current()))
        return checked(driver.cuModuleLoadData(cubin))

    def function(self, module: Any, name: str) -> Any:
        return checked(driver.cuModuleGetFunction(module, name.encode()))

    def unload(self, module: Any) -> None:
        checked(driver.cuModuleUnload(module))

    def launch(
        self,
        kernel: Any,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_memory_bytes: int,
        stream: Any,
    ) -> None:
        values = np.frombuffer(packed(arguments), np.uint64)
        addresses = np.arange(len(arguments), dtype=np.uint64) * 8 + values.ctypes.data
        geometry = *grid, *block, shared_memory_bytes
        checked(driver.cuLaunchKernel(kernel, *geometry, stream, addresses.ctypes.data, 0))

    def record(self, launches: Sequence[KernelLaunch]) -> Callable[[Any], None]:
        """Captures a CUDA graph, on a private stream so that no other thread's work gets in."""
        stream = checked(driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        try:
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(driver.cuStreamBeginCapture(stream, mode))
            try:
                for launch in launches:
                    self.launch(*launch, stream)
            finally:
                ended = driver.cuStreamEndCapture(stream)
            graph = checked(ended)
            try:
                executable = checked(driver.cuGraphInstantiate(graph, 0))
            finally:
                driver.cuGraphDestroy(graph)
        finally:
            driver.cuStreamDestroy(stream)

        def replay(on: Any) -> None:
            checked(driver.cuGraphLaunch(executable, on))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable).atexit = False
        return replay
