"""Turns a Python function that writes a kernel into a compiled kernel on a device."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.languages import Language, whole_source
from pirlite.codegen.launch import KernelCode, Launch
from pirlite.codegen.registry import CompileCounter
from pirlite.ir.sizes import (
    ceil_div,
)
from pirlite.runtime.dtypes import INT64, DType

_MOST_THREADS, _MOST_SIZES, _CAPACITY = 256, 64, 1024


@attrs.frozen(eq=False)
class DeviceKernel:
    """A compiled kernel, which builds its launches from arguments given by name."""

    code: KernelCode
    threads: int
    shared_bytes: int
    arguments: Sequence[tuple[str, int | None]]
    spilled: Sequence[tuple[str, int | None]]

    def launch(self, blocks: int, **given: Any) -> Launch:
        packed, spilled = (
            [given[name] if index is None else given[name][index] for name, index in each]
            for each in (self.arguments, self.spilled)
        )
        packed += [np.array(spilled, INT64)] if spilled else []
        return Launch(self.code, tuple(packed), blocks, 0, self.threads, self.shared_bytes)

    def launch_items(self, count: int, **given: Any) -> Launch:
        """Returns the launch for a kernel that gives each thread one of `count` items."""
        return self.launch(ceil_div(count, self.threads), count=count, **given)


class Toolchain:
    """Compiles kernels for one place, and caches the most recently used."""

    def __init__(
        self,
        language: Language,
        max_block_size: int,
        max_argument_bytes: int | None,
        dtypes: frozenset[DType],
        load: Callable[[str, str], KernelCode],
    ) -> None:
        """`load` takes a source, and the name of its kernel."""
        self.language, self.dtypes, self._load = language, dtypes, load
        self.threads = (
            1 if language == "c" else 2 ** (min(max_block_size, _MOST_THREADS).bit_length() - 1)
        )
        self.most_arguments = max_argument_bytes // 8 if max_argument_bytes else sys.maxsize
        self._kernels: OrderedDict[Hashable, DeviceKernel] = OrderedDict()
        self._lock = threading.Lock()

    def kernel(
        self, write: Callable[..., None], fixed: tuple[Any, ...], counter: CompileCounter
    ) -> DeviceKernel:
        key = write, fixed
        with self._lock:
            if key not in self._kernels:
                self._kernels[key] = self.compile(write, *fixed)
                counter.compiled += 1
                if len(self._kernels) > _CAPACITY:
                    self._kernels.popitem(last=False)
            self._kernels.move_to_end(key)
            counter.on_devices[self._kernels[key].code] = None
            return self._kernels[key]

    def compile(self, write: Callable[..., None], *fixed: Any) -> DeviceKernel:
        name = f"pirlite_{write.__name__.lstrip('_')}"
        write(k := SourceBuilder(self.threads, _MOST_SIZES), *fixed)
        # Two more parameters may follow: the table of further sizes, and OpenCL's shared memory.
        if (excess := len(k.parameters) + 2 - self.most_arguments) > 0:
            write(k := SourceBuilder(self.threads, k.size_count - excess), *fixed)
        arguments = list(k.arguments)
        if k.spilled:
            k.input("spilled", INT64)
        source = whole_source(self.language, name, k.parameters, k.lines, k.threads, k.shared_bytes)
        return DeviceKernel(
            self._load(source, name), k.threads, k.shared_bytes, arguments, k.spilled
        )


@attrs.frozen
class DeviceCompiler:
    toolchain: Toolchain
    counter: CompileCounter

    def __call__(self, write: Callable[..., None], *fixed: Any) -> DeviceKernel:
        """Returns the kernel that `write(k, *fixed)` generates.

        The kernel is cached, so it may depend on nothing but `fixed`.
        """
        return self.toolchain.kernel(write, fixed, self.counter)
