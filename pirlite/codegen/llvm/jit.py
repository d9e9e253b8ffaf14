"""Turns LLVM IR into machine code in this process."""

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from pirlite.codegen.formulas.elementary import FUNCTIONS
from pirlite.codegen.llvm.target import Target
from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.fingerprint import package_fingerprint

# LLVM's target machines and its JIT are shared, and not safe to use from two threads.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit half a compilation
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
_library_numbers = itertools.count()


class Library:
    """Loaded code. It is unloaded when this object goes."""

    def __init__(
        self, recipe: str, write: Callable[[], tuple[Any, str]], exports: list[str], target: Target
    ) -> None:
        """`write` gives the module, and a line to keep with it. The recipe stands for both."""
        with LOCK:
            cache, toolchain = DiskCache(), _toolchain()
            key = f"{toolchain} {target} {recipe}".encode()
            entry = cache.get(key) if toolchain else None
            self.was_compiled = entry is None
            if entry is None:
                module, note = write()
                entry = f"{note}\n".encode() + _machine_code(str(module), target)
                if toolchain:
                    cache.put(key, entry)
            line, _, code = entry.partition(b"\n")
            self.note = line.decode()
            builder = llvm.JITLibraryBuilder().add_object_img(code)
            builder.add_current_process()
            for name, address in _math_functions_of_windows().items() if os.name == "nt" else ():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            self._tracker = builder.link(_linker(), f"pirlite{next(_library_numbers)}")
        # A linker keeps 9 kB of each unloaded library. So from then on it gets no new ones, and
        # it goes with the last of its trackers.
        weakref.finalize(self, _linker.cache_clear)

    def address(self, name: str) -> int:
        return int(self._tracker[name])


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
def _math_functions_of_windows() -> dict[str, int | None]:
    """A search of the whole process could find those of an older C library first."""
    library = ctypes.CDLL("ucrtbase")
    names = (name.replace("power", "pow") for name in FUNCTIONS)
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value for name in names}


def _toolchain() -> str | None:
    """All that compiled code depends on, besides its recipe and its target. None is unknown."""
    if (version := package_fingerprint()) is None:
        return None
    return f"pirlite {version}, llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"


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


@functools.cache
def _linker() -> Any:
    """JITLink maps a library's code and constants together. llvmlite lacks it on Windows."""
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=os.name != "nt")
