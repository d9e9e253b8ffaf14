"""Compiles kernels when they are first needed. Programs share them through the disk cache."""

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import attrs

from pirlite.codegen.formulas.elementary import FUNCTIONS
from pirlite.codegen.launch import Buffer, Launch
from pirlite.codegen.llvm.kernel import ENTRY, KernelBuilder
from pirlite.codegen.llvm.object_code import ObjectFile
from pirlite.codegen.registry import CompileCounter
from pirlite.runtime import target as targets
from pirlite.runtime.dtypes import Array
from pirlite.runtime.executable import ObjectCode
from pirlite.runtime.target import Target

Argument: TypeAlias = Buffer | Array | int

_MATH_FUNCTIONS = tuple(name.replace("power", "pow") for name in FUNCTIONS)
_pool: WeakValueDictionary[Hashable, "KernelObject"] = WeakValueDictionary()
"""The finished kernels of this process. Each lives as long as some program uses it."""


@attrs.frozen(eq=False, slots=False)
class KernelObject:
    """A kernel's object file and symbol. The file may still be compiling."""

    symbol: str
    file: ObjectFile
    name: str
    source: Callable[[], str]
    """Regenerates the kernel's LLVM IR, which the caches do not keep."""

    @functools.cached_property
    def code(self) -> ObjectCode:
        return ObjectCode((self.symbol,), self.file.data(), _MATH_FUNCTIONS)


@contextmanager
def compiling_in_parallel(counter: CompileCounter, threads: int) -> Iterator[None]:
    """Lets worker threads generate machine code while this thread writes the next kernel's IR."""
    counter.workers = ThreadPoolExecutor(threads - 1, "pirlite_compiler") if threads > 1 else None
    try:
        yield
        for key, kernel in reversed(counter.kernels.items()):  # the workers start from the first
            if kernel.code:
                _pool[key] = kernel
    except BaseException:
        counter.kernels.clear()
        raise
    finally:
        if workers := counter.workers:
            counter.workers = None
            workers.shutdown(cancel_futures=True)


@attrs.frozen(eq=False, slots=False)
class CompiledKernel:
    """A kernel that is compiled on first use, since schedules name kernels they may not launch."""

    compiler: "Compiler"
    write: Callable[..., None]
    fixed: tuple[Any, ...]
    written: tuple[str, str] | None = None
    """The kernel's LLVM IR and argument names, if they have been generated already."""

    @functools.cached_property
    def object(self) -> KernelObject:
        key = self.written or (self.write, self.fixed), self.compiler.target
        kernels: dict[Hashable, KernelObject] = self.compiler.counter.kernels
        if key not in kernels:
            kernels[key] = _pool.get(key) or self._compile()
        return kernels[key]

    @property
    def argument_names(self) -> tuple[str, ...]:
        return tuple(self.object.file.note.split())

    def launch(
        self, grid: int, task_cycles: int, /, **given: Argument | Sequence[Argument]
    ) -> Launch:
        """Returns a launch of `grid` tasks that each cost `task_cycles`, with named arguments."""
        names = self.argument_names
        assert len(given) == len(names), f"{self.write.__name__} takes {names}"
        packed: list[Any] = []
        for name in names:
            argument: Any = given[name]
            packed += argument if type(argument) in (list, tuple) else (argument,)
        return Launch(self.object, tuple(packed), grid, task_cycles)

    def _compile(self) -> KernelObject:
        write, fixed, target, written = self.write, self.fixed, self.compiler.target, self.written

        def named() -> tuple[str, str]:
            text, argument_names = written or _written(write, fixed, target)
            return text.replace(f'@"{ENTRY}"', f'@"{symbol}"', 1), argument_names

        # Generating IR takes nearly as long as compiling it, so built-in kernels are cached by
        # their writer's name and arguments.
        recipe = repr(written or (write.__module__, write.__qualname__, fixed))
        # A library holds one kernel for several targets. LLVM sorts symbols by suffix, so with
        # a fixed suffix, equal code gives object files that differ only in the symbol.
        symbol = f"{ENTRY}_{hashlib.sha256(f'{target} {recipe}'.encode()).hexdigest()[:32]}_"
        file = ObjectFile(recipe, named, target, self.compiler.counter.workers)
        self.compiler.counter.compiled += file.is_new
        return KernelObject(symbol, file, write.__name__.lstrip("_"), lambda: named()[0])


def _written(write: Callable[..., None], fixed: tuple[Any, ...], target: Target) -> tuple[str, str]:
    write(k := KernelBuilder(target), *fixed)
    k.finish()
    return str(k.module), " ".join(k.argument_names)


@attrs.frozen
class Compiler:
    """Turns functions that write kernels into `CompiledKernel` handles for one target."""

    counter: CompileCounter
    target: Target = attrs.Factory(
        lambda self: self.counter.target or targets.host(), takes_self=True
    )

    def __call__(self, write: Callable[..., None], *fixed: Any) -> CompiledKernel:
        """Returns the kernel that `write(k, *fixed)` generates.

        A `write` from pirlite itself is cached by name, so its code may depend only on `fixed`.
        """
        if write.__module__.startswith("pirlite."):
            return CompiledKernel(self, write, fixed)
        return self.as_written_now(write, *fixed)

    def as_written_now(self, write: Callable[..., None], *fixed: Any) -> CompiledKernel:
        """Generates the IR at once and keys the caches on it, so `write` may depend on anything."""
        return CompiledKernel(self, write, fixed, _written(write, fixed, self.target))
