"""What a type of device offers. A plug-in implements this, and so do the built-in devices."""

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
    type: str
    """One of "buffer", "int32", "int64", "float32" or "float64"."""
    value: Any
    """What `allocate` gave, or a number."""


def packed(arguments: Sequence[Argument]) -> bytes:
    """Eight bytes for each, for a device whose buffers are addresses."""
    layout = "=" + "".join(_SLOTS[argument.type] for argument in arguments)
    return struct.pack(layout, *(argument.value for argument in arguments))


class KernelLaunch(NamedTuple):
    kernel: Any
    arguments: Sequence[Argument]
    grid: Triple
    block: Triple
    shared_memory_bytes: int


class Device(ABC):
    """Everything but `count` and `describe` acts on the calling thread's current device.

    Any exception is a failure. Buffers, streams, events, modules and kernels may be any objects.
    Several threads may call at once.
    """

    name: str
    language: Language | None = None
    """That of the source which `compile` gets. Without one, no kernels are generated."""
    max_block_size: int = 256
    max_argument_bytes: int | None = None
    """Of all of a kernel's arguments together, at 8 bytes each."""
    dtypes: Sequence[str] = tuple(SHORT_DTYPE_NAMES)
    """Those that generated kernels may compute in."""
    passes: Any = None
    """A pipeline that stands for the default one on this device."""
    dlpack_type: int = 12
    """DLPack's number for it. 12 is any other device."""
    is_only_one: bool = False
    """Its place is then called by its bare name."""

    # Devices.

    def count(self) -> int:
        return 1

    def describe(self, index: int) -> str:
        return ""

    def current(self) -> int:
        return int(vars(self._of_this_thread).get("index", 0))

    def set_current(self, index: int) -> None:
        self._of_this_thread.index = index

    @contextmanager
    def as_current(self, index: int) -> Iterator[None]:
        """pirlite works inside this, and so leaves the thread as it found it."""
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
    def allocate(self, size: int) -> Any: ...

    @abstractmethod
    def free(self, buffer: Any) -> None:
        """No stream is using it any more."""

    @abstractmethod
    def copy_to_device(self, buffer: Any, array: Array, stream: Any) -> None:
        """When this returns, the array may be changed."""

    @abstractmethod
    def copy_to_host(self, array: Array, buffer: Any, stream: Any) -> None:
        """It may end later: the stream is synchronized before the array is read."""

    @abstractmethod
    def copy_on_device(self, target: Any, source: Any, size: int, stream: Any) -> None: ...

    def address_of(self, buffer: Any) -> int:
        """What DLPack calls the buffer's data."""
        raise PirliteError("it does not share its memory through DLPack")

    def buffer_at(self, address: int, offset: int) -> Any:
        """The buffer for another library's data. It is never freed."""
        raise PirliteError("it does not take memory through DLPack")

    # Streams and events. These defaults suit a device whose work is done when a call returns.

    def create_stream(self) -> Any:
        return None

    def destroy_stream(self, stream: Any) -> None:
        return None

    def synchronize(self, stream: Any) -> None:
        return None

    def record_event(self, stream: Any) -> Any:
        """A new event, which happens when the stream's work so far is done."""
        return None

    def wait_event(self, stream: Any, event: Any) -> None:
        """The stream's later work waits for it. The host does not."""
        return

    def synchronize_event(self, event: Any) -> None:
        return None

    def destroy_event(self, event: Any) -> None:
        return None

    # Kernels.

    def compile(self, source: str) -> Any:
        """Gives a module."""
        raise PirliteError("it has a language, but no `compile`")

    def function(self, module: Any, name: str) -> Any:
        """Gives a kernel."""
        raise PirliteError("it has a language, but no `function`")

    def unload(self, module: Any) -> None:
        return None

    def launch(
        self,
        kernel: Any,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_memory_bytes: int,
        stream: Any,
    ) -> None:
        raise PirliteError("it has a language, but no `launch`")

    def record(self, launches: Sequence[KernelLaunch]) -> Callable[[Any], None] | None:
        """If the device can replay launches faster: a function that does so on a stream."""
        return None

    def kernel_for(self, name: str, op: Op) -> Callable[[list[Any], list[Any], Any], None] | None:
        """A kernel of the device's own, which takes the operands, the results and a stream.

        They are `DeviceTensor`s, or tuples of them for vectors. The results are allocated.
        """
        return None
