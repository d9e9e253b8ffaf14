"""Kernels, compiled on first need. Programs share them through the disk cache."""

import functools
import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import attrs

from pirlite.codegen.formulas.elementary import FUNCTIONS
from pirlite.codegen.launch import Buffer, Launch
from pirlite.codegen.llvm.kernel import ENTRY, KernelBuilder
from pirlite.codegen.llvm.object_code import compiled
from pirlite.codegen.registry import CompileCounter
from pirlite.runtime import target as targets
from pirlite.runtime.dtypes import Array
from pirlite.runtime.executable import ObjectCode
from pirlite.runtime.target import Target

Argument: TypeAlias = Buffer | Array | int

_MATH_FUNCTIONS = tuple(name.replace("power", "pow") for name in FUNCTIONS)
_pool: WeakValueDictionary[Hashable, "KernelObject"] = WeakValueDictionary()
"""It spares the disk cache when layers are alike."""


@attrs.frozen(eq=False)
class KernelObject:
    code: ObjectCode
    argument_names: tuple[str, ...]


@attrs.frozen(eq=False, slots=False)
class CompiledKernel:
    """A schedule may name a kernel that no launch turns out to need, so compiling waits."""

    compiler: "Compiler"
    write: Callable[..., None]
    fixed: tuple[Any, ...]

    @functools.cached_property
    def object(self) -> KernelObject:
        key = self.write, self.fixed, self.compiler.target
        if (found := _pool.get(key)) is None:
            found = _pool[key] = self._compile()
        return found

    @property
    def argument_names(self) -> tuple[str, ...]:
        return self.object.argument_names

    def launch(
        self, grid: int, task_cycles: int, /, **given: Argument | Sequence[Argument]
    ) -> Launch:
        names = self.argument_names
        assert len(given) == len(names), f"{self.write.__name__} takes {names}"
        packed: list[Any] = []
        for name in names:
            argument: Any = given[name]
            packed += argument if type(argument) in (list, tuple) else (argument,)
        return Launch(self.object, tuple(packed), grid, task_cycles)

    def _compile(self) -> KernelObject:
        write, target = self.write, self.compiler.target

        @functools.cache
        def written() -> tuple[str, str]:
            k = KernelBuilder(target)
            write(k, *self.fixed)
            k.finish()
            return str(k.module), " ".join(k.argument_names)

        def named() -> tuple[str, str]:
            return written()[0].replace(f'@"{ENTRY}"', f'@"{symbol}"', 1), written()[1]

        # Writing a kernel takes nearly as long as compiling it, so ours are looked up unwritten.
        is_ours = write.__module__.startswith("pirlite.")
        recipe = repr((write.__module__, write.__qualname__, self.fixed) if is_ours else written())
        symbol = f"{ENTRY}_{hashlib.sha256(recipe.encode()).hexdigest()[:32]}"
        data, note, is_new = compiled(recipe, named, target)
        self.compiler.counter.compiled += is_new
        return KernelObject(ObjectCode((symbol,), data, _MATH_FUNCTIONS), tuple(note.split()))


@attrs.frozen
class Compiler:
    counter: CompileCounter
    target: Target = attrs.Factory(lambda: targets.host())

    def __call__(self, write: Callable[..., None], *fixed: Any) -> CompiledKernel:
        """The kernel that `write(k, *fixed)` generates. `fixed` is all that it may depend on."""
        return CompiledKernel(self, write, fixed)
