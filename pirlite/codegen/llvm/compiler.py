"""Compiled kernels, shared by every program in the process. Behind them lies the disk cache."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import attrs

from pirlite.codegen.launch import Buffer, Launch
from pirlite.codegen.llvm import target as targets
from pirlite.codegen.llvm.jit import LOCK, Library
from pirlite.codegen.llvm.kernel import ENTRY, KernelBuilder
from pirlite.codegen.llvm.target import Target
from pirlite.codegen.registry import CompileCounter
from pirlite.runtime.dtypes import Array

Argument: TypeAlias = Buffer | Array | int

_pool: WeakValueDictionary[Hashable, "CompiledKernel"] = WeakValueDictionary()
"""A kernel is unloaded with the last program that uses it."""


@attrs.frozen(eq=False)
class CompiledKernel:
    name: str
    library: Library
    address: int
    argument_names: tuple[str, ...]

    def launch(
        self, grid: int, task_cycles: int, /, **given: Argument | Sequence[Argument]
    ) -> Launch:
        assert len(given) == len(self.argument_names), f"{self.name} takes {self.argument_names}"
        packed: list[Any] = []
        for name in self.argument_names:
            argument: Any = given[name]
            packed += argument if type(argument) in (list, tuple) else (argument,)
        return Launch(self, tuple(packed), grid, task_cycles)


@attrs.frozen
class Compiler:
    counter: CompileCounter
    target: Target = attrs.Factory(lambda: targets.host())

    def __call__(self, write: Callable[..., None], *fixed: Any) -> CompiledKernel:
        """The kernel that `write(k, *fixed)` generates. `fixed` is all that it may depend on."""
        key = write, fixed, self.target
        with LOCK:
            if (kernel := _pool.get(key)) is None:
                kernel = _pool[key] = self._compile(write, fixed)
                self.counter.compiled += kernel.library.was_compiled
            return kernel

    def _compile(self, write: Callable[..., None], fixed: tuple[Any, ...]) -> CompiledKernel:
        @functools.cache
        def written() -> tuple[Any, str]:
            k = KernelBuilder(self.target)
            write(k, *fixed)
            k.finish()
            return k.module, " ".join(k.argument_names)

        # Writing a kernel takes nearly as long as compiling it, so ours are looked up unwritten.
        is_ours = write.__module__.startswith("pirlite.")
        recipe = (
            (write.__module__, write.__qualname__, fixed) if is_ours else tuple(map(str, written()))
        )
        library = Library(repr(recipe), written, [ENTRY], self.target)
        name = write.__name__.lstrip("_")
        return CompiledKernel(name, library, library.address(ENTRY), tuple(library.note.split()))
