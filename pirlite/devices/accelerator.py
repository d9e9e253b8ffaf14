"""Wraps one device with a stream, pooled memory, and errors that name the device."""

import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

import attrs
import numpy as np

from pirlite.devices.interface import Device, KernelLaunch
from pirlite.devices.pool import MemoryPool, PoolBlock
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, cause_of
from pirlite.runtime.interruptions import reraise_interruption

_MOST_SUSPECTS = 4


@attrs.frozen(eq=False)
class LoadedKernel:
    """A compiled kernel. Its `address` is the object that `Device.function` returned."""

    name: str
    address: Any


class PooledMemory:
    """A block that goes back to its pool when nothing refers to it."""

    is_read_only = False

    def __init__(self, pool: MemoryPool, block: PoolBlock) -> None:
        self._pool, self._block = pool, block
        self.buffer, self.identity = block.buffer, block.number

    def __del__(self) -> None:
        self._pool.give_back(self._block)


class Accelerator:
    """One device of a type, such as "cuda:0", with the stream and the pool that pirlite uses."""

    def __init__(self, device: Device, index: int) -> None:
        self.device, self.index = device, index
        self.name = device.name if device.is_only_one else f"{device.name}:{index}"
        self.is_replaced = False
        self.pool = MemoryPool(self._allocate, self._free)
        self._unfinished: deque[str] = deque(maxlen=_MOST_SUSPECTS)
        """The latest kernels' names, for errors: a kernel may fail long after its launch."""
        self._constants: dict[int, PooledMemory] = {}
        self._constants_lock = threading.Lock()
        self._unused_modules: deque[Any] = deque()
        self.borrowed: SimpleQueue[object] = SimpleQueue()
        """Other libraries' memory that pirlite has let go of, but that kernels may still read."""
        with self.doing("create a stream"):
            self.stream = device.create_stream()

    @contextmanager
    def doing(self, action: str) -> Iterator[Device]:
        """Makes the device current in a block, and reports a failure as one to do `action`."""
        try:
            if self.is_replaced:
                raise PirliteError("another device has been registered under its name since")
            with self.device.as_current(self.index):
                yield self.device
        except Exception as error:
            reraise_interruption(error)
            raise self.failure(action, error) from error

    def failure(self, action: str, error: Exception) -> PirliteError:
        cause = cause_of(error)
        is_named = isinstance(error, PirliteError) and f"device {self.name} failed" in cause
        return PirliteError(
            cause if is_named else f"device {self.name} failed to {action}: {cause}"
        )

    def synchronize(self) -> None:
        """Waits for the stream, and then releases the borrowed memory that is no longer used."""
        finished = []  # held until the wait is over
        with suppress(Empty):
            while True:
                finished.append(self.borrowed.get_nowait())
        with self.doing(self._after_kernels("finish its work")) as device:
            device.synchronize(self.stream)
            finished.clear()  # their deleters may need the device to be current
        self._unfinished.clear()

    def _after_kernels(self, action: str) -> str:
        suspects = "; ".join(list(self._unfinished))
        return f"{action} (the last kernels were {suspects})" if suspects else action

    # Memory.

    def allocate(self, size: int) -> PooledMemory:
        return PooledMemory(self.pool, self.pool.take(size))

    def _allocate(self, size: int) -> Any:
        with self.doing(f"allocate {size} bytes") as device:
            return device.allocate(size)

    def _free(self, buffers: list[Any]) -> None:
        self.synchronize()
        with self.doing("free memory") as device:
            for buffer in buffers:
                device.free(buffer)

    def upload(self, array: Array) -> PooledMemory:
        memory = self.allocate(array.nbytes)
        if array.size:
            with self.doing(self._after_kernels("copy to the device")) as device:
                device.copy_to_device(memory.buffer, bytes_of(array), self.stream)
        return memory

    def download(self, array: Array, buffer: Any) -> None:
        if array.size:
            with self.doing(self._after_kernels("copy to the host")) as device:
                device.copy_to_host(bytes_of(array), buffer, self.stream)
            self.synchronize()

    def constant(self, array: Array) -> PooledMemory:
        """Returns the array's copy on the device, made once and kept while the array lives."""
        with self._constants_lock:
            if id(array) not in self._constants:
                self._constants[id(array)] = self.upload(array)
                weakref.finalize(array, self._constants.pop, id(array))
            return self._constants[id(array)]

    # Kernels.

    def load(self, source: str, name: str) -> LoadedKernel:
        """Compiles source and returns its kernel `name`. Unused modules are unloaded first."""
        if self._unused_modules:
            unused = [self._unused_modules.pop() for _ in range(len(self._unused_modules))]
            self.synchronize()
            with self.doing("unload a module") as device:
                for module in unused:
                    device.unload(module)
        with self.doing(f"compile kernel {name}") as device:
            module = device.compile(source)
            kernel = LoadedKernel(name, device.function(module, name))
        weakref.finalize(kernel, self._unused_modules.append, module)
        return kernel

    def launch_all(self, launches: Sequence[KernelLaunch], names: Sequence[str]) -> None:
        with self.doing("launch kernels") as device:
            for launch, name in zip(launches, names, strict=True):
                try:
                    device.launch(*launch, self.stream)
                except Exception as error:
                    reraise_interruption(error)
                    raise self.failure(f"launch kernel {name}", error) from error
        self.note_running(names)

    def note_running(self, names: Sequence[str]) -> None:
        """Remembers the names of launched kernels, so that a later failure can list them."""
        self._unfinished.extend(names[-_MOST_SUSPECTS:])


def bytes_of(array: Array) -> Array:
    """Returns the array as flat bytes, which are a view if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
