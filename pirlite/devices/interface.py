"""Defines `Device`, the interface that plug-ins and the built-in devices implement."""

import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from pirlite.codegen.c.languages import Language
from pirlite.ir.op import Op
from pirlite.runtime.dtypes import SHORT_DTYPE_NAMES, Array
from pirlite.runtime.errors import PirliteError

Triple: TypeAlias = tuple[int, int, int]
BUFFER = "buffer"
_SLOTS = {BUFFER: "Q", "int64": "q", "int32": "i4x", "float32": "f4x", "float64": "d"}


class Argument(NamedTuple):
    """One argument of a kernel launch."""

    type: str
    """One of "buffer", "int32", "int64", "float32" or "float64"."""
    value: Any
    """A buffer from `Device.allocate`, or a number."""


def packed(arguments: Sequence[Argument]) -> bytes:
    """Packs the arguments into eight bytes each, for a device whose buffers are addresses."""
    layout = "=" + "".join(_SLOTS[argument.type] for argument in arguments)
    return struct.pack(layout, *(argument.value for argument in arguments))


class KernelLaunch(NamedTuple):
    """The arguments of `Device.launch`, without the stream."""

    kernel: Any
    arguments: Sequence[Argument]
    grid: Triple
    block: Triple
    shared_memory_bytes: int


class Device(ABC):
    """The base class of a type of device, which offers memory and can compile and run kernels.

    A subclass must define `name` and the five abstract methods for memory. To get generated
    kernels, it also defines `language`, `compile`, `function` and `launch`. Give an instance to
    `register_device`, and test it with `check_device`. docs/writing-a-device.md has a whole
    example.

    Everything but `count` and `describe` acts on the calling thread's current device. Any exception
    is a failure, and becomes a `PirliteError` that names the device. Buffers, streams, events,
    modules and kernels may be any objects. Several threads may call at once.
    """

    name: str
    """The type's name, of letters, digits and "_". Its places are "name:0", "name:1" and so on."""
    language: Language | None = None
    """The language of the source for `compile`: "c", "opencl", "cuda", or None to get no source."""
    max_block_size: int = 256
    """The most threads that a block of a generated kernel may have."""
    max_argument_bytes: int | None = None
    """The limit on a kernel's arguments together, at 8 bytes each. None means no limit."""
    dtypes: Sequence[str] = tuple(SHORT_DTYPE_NAMES)
    """The names of the dtypes that generated kernels may compute in."""
    passes: Any = None
    """A pass pipeline that replaces the default one on this device, or None."""
    dlpack_type: int = 12
    """The device's `DLDeviceType` in DLPack. The default, 12, means any other device."""
    is_only_one: bool = False
    """Whether the type has a single device, whose place is then the name without an index."""

    # Devices.

    def count(self) -> int:
        """Returns the number of devices of this type, which is 1 by default."""
        return 1

    def describe(self, index: int) -> str:
        """Returns a description of the device with this index, which `list_places` shows."""
        return ""

    def current(self) -> int:
        """Returns the index of the calling thread's current device, which is 0 at first."""
        return int(vars(self._of_this_thread).get("index", 0))

    def set_current(self, index: int) -> None:
        """Makes the device with this index the calling thread's current device."""
        self._of_this_thread.index = index

    @contextmanager
    def as_current(self, index: int) -> Iterator[None]:
        """Makes the device with this index current inside a `with` block.

        pirlite works inside such blocks, so it leaves the thread's current device as it found it.
        """
        earlier = self.current()
        self.set_current(index)
        try:
            yield
        finally:
            self.set_current(earlier)

    @property
    def _of_this_thread(self) -> threading.local:
        local: threading.local = vars(self).setdefault("_thread_state", threading.local())
        return local

    # Memory. An array is flat, dense and of bytes.

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Allocates device memory. pirlite pools the buffers, so this may be slow.

        Args:
            size: The number of bytes.

        Returns:
            A buffer, which is any object that the other methods accept.
        """

    @abstractmethod
    def free(self, buffer: Any) -> None:
        """Frees a buffer from `allocate`. No stream is using the buffer any more."""

    @abstractmethod
    def copy_to_device(self, buffer: Any, array: Array, stream: Any) -> None:
        """Copies a host array to the start of a buffer.

        Args:
            buffer: The destination, which may be larger than the array.
            array: A flat, contiguous array of bytes. The caller may change it once this returns.
            stream: The stream that orders the copy.
        """

    @abstractmethod
    def copy_to_host(self, array: Array, buffer: Any, stream: Any) -> None:
        """Fills a host array from the start of a buffer.

        The copy may be asynchronous: pirlite synchronises the stream before it reads the array.

        Args:
            array: A flat, contiguous array of bytes, whose size says how much to copy.
            buffer: The source.
            stream: The stream that orders the copy.
        """

    @abstractmethod
    def copy_on_device(self, target: Any, source: Any, size: int, stream: Any) -> None:
        """Copies bytes between two buffers. The copy may be asynchronous.

        Args:
            target: The buffer to write.
            source: The buffer to read.
            size: The number of bytes, from the start of each buffer.
            stream: The stream that orders the copy.
        """

    def address_of(self, buffer: Any) -> int:
        """Returns the buffer's address or handle, for the `data` field of a DLPack tensor.

        Raises:
            PirliteError: By default, as the device then does not export memory through DLPack.
        """
        raise PirliteError("it does not share its memory through DLPack")

    def buffer_at(self, address: int, offset: int) -> Any:
        """Returns a buffer for another library's memory. pirlite never frees this buffer.

        Args:
            address: The `data` field of the DLPack tensor.
            offset: The tensor's offset from `address`, in bytes.

        Raises:
            PirliteError: By default, as the device then does not import memory through DLPack.
        """
        raise PirliteError("it does not take memory through DLPack")

    # Streams and events. These defaults suit a device whose work is done when a call returns.

    def create_stream(self) -> Any:
        """Returns a new stream, which is a queue of work that runs in order.

        The defaults for streams and events do nothing, which suits a synchronous device.
        """
        return None

    def destroy_stream(self, stream: Any) -> None:
        """Destroys a stream from `create_stream`."""
        return

    def synchronize(self, stream: Any) -> None:
        """Blocks the host until all work on the stream is done."""
        return

    def record_event(self, stream: Any) -> Any:
        """Returns a new event, which completes when the stream's work so far is done."""
        return None

    def wait_event(self, stream: Any, event: Any) -> None:
        """Makes later work on the stream wait for the event, without blocking the host."""
        return

    def synchronize_event(self, event: Any) -> None:
        """Blocks the host until the event has completed."""
        return

    def destroy_event(self, event: Any) -> None:
        """Destroys an event from `record_event`."""
        return

    # Kernels.

    def compile(self, source: str) -> Any:
        """Compiles kernel source. A device with a `language` must override this.

        Args:
            source: Source text in the device's `language`.

        Returns:
            A module, which is any object that `function` and `unload` accept.
        """
        raise PirliteError("it has a language, but no `compile`")

    def function(self, module: Any, name: str) -> Any:
        """Looks up a kernel in a module. A device with a `language` must override this.

        Args:
            module: A result of `compile`.
            name: The kernel's name in the source.

        Returns:
            A kernel, which is any object that `launch` accepts.
        """
        raise PirliteError("it has a language, but no `function`")

    def unload(self, module: Any) -> None:
        """Releases a module from `compile`, whose kernel is no longer in use."""
        return

    def launch(
        self,
        kernel: Any,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_memory_bytes: int,
        stream: Any,
    ) -> None:
        """Starts a kernel. A device with a `language` must override this.

        Args:
            kernel: A result of `function`.
            arguments: The kernel's arguments. Each has a `value` and a `type`, which is "buffer",
                "int32", "int64", "float32" or "float64". The result buffers are already allocated.
            grid: The number of blocks along three axes. pirlite uses only the first.
            block: The number of threads in a block, along the same axes.
            shared_memory_bytes: The shared memory that each block needs.
            stream: The stream that runs the kernel.
        """
        raise PirliteError("it has a language, but no `launch`")

    def record(self, launches: Sequence[KernelLaunch]) -> Callable[[Any], None] | None:
        """Records launches for faster replay, as a CUDA graph does. This is optional.

        Args:
            launches: The launches in order, each with the arguments of `launch` but the stream.

        Returns:
            A function that replays the launches on a given stream, or None to launch them singly.
        """
        return None

    def kernel_for(self, name: str, op: Op) -> Callable[[list[Any], list[Any], Any], None] | None:
        """Returns the device's own kernel for an op, which is preferred to a generated one.

        pirlite may ask about the same op several times.

        Args:
            name: The op's name before lowering, such as "pd_op.matmul".
            op: The op, with its attributes and types.

        Returns:
            None, or a function that takes the operands, the allocated results and a stream.
            Operands and results are `DeviceTensor`s, or tuples of them for vectors.
        """
        return None
