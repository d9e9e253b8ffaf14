"""Turns LLVM IR into object code, through the disk cache."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.fingerprint import toolchain
from pirlite.runtime.linker import LOCK
from pirlite.runtime.target import Target


def compiled(
    recipe: str, write: Callable[[], tuple[str, str]], target: Target
) -> tuple[bytes, str, bool]:
    """The object file, a line that is kept with it, and whether it had to be compiled.

    `write` gives the module's text and that line. The recipe stands for both.
    """
    cache, versions = DiskCache(), toolchain()
    key = f"{versions} {target} {recipe}".encode()
    entry = cache.get(key) if versions else None
    if is_new := entry is None:
        text, note = write()
        with LOCK:
            entry = f"{note}\n".encode() + _machine_code(text, target)
        if versions:
            cache.put(key, entry)
    assert entry is not None
    line, _, data = entry.partition(b"\n")
    return data, line.decode(), is_new


def _machine_code(text: str, target: Target) -> bytes:
    with _optimized(text, target) as module:
        return bytes(_machine(target).emit_object(module))


@contextmanager
def _optimized(text: str, target: Target) -> Iterator[Any]:
    machine = _machine(target)
    # llvmlite leaks 1.4 kB with each, but one cannot serve twice: it points into its run's stack.
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _passes().run(module, builder)
        yield module


@functools.cache  # llvmlite never frees a pass manager
def _passes() -> Any:
    """Kernels come tiled and vectorised, so a light clean-up is all that they need."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    return passes


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _machine(target: Target) -> Any:
    """On Windows the JIT cannot load COFF, and may put constants over 2 GB from their code."""
    _initialize()
    suffix, model = ("-elf", "large") if target.is_windows else ("", "small")
    return llvm.Target.from_triple(target.triple + suffix).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel=model, jit=True
    )
