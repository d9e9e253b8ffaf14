"""Turns LLVM IR into machine code in this process."""

import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from pirlite.codegen.target import Target
from pirlite.kernels.disk_cache import DiskCache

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
            cache, key = DiskCache(), f"{_toolchain()} {target} {recipe}".encode()
            entry = cache.get(key)
            self.was_compiled = entry is None
            if entry is None:
                module, note = write()
                cache.put(key, entry := f"{note}\n".encode() + _machine_code(str(module), target))
            line, _, code = entry.partition(b"\n")
            self.note = line.decode()
            builder = llvm.JITLibraryBuilder().add_object_img(code)
            builder.add_current_process()
            for name in exports:
                builder.export_symbol(name)
            self._tracker = builder.link(_linker(), f"pirlite{next(_library_numbers)}")

    def address(self, name: str) -> int:
        return int(self._tracker[name])


def _machine_code(text: str, target: Target) -> bytes:
    machine = _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        parsed.triple, parsed.data_layout = target.triple, str(machine.target_data)
        parsed.verify()
        # Kernels come tiled and vectorised, so a light clean-up is all that they need.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        passes.run(parsed, llvm.create_pass_builder(machine, options))
        return bytes(machine.emit_object(parsed))


@functools.cache
def _toolchain() -> str:
    """pirlite's version is its source, so that no edit can meet code from before it."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    # Packed into an application, it has no source to tell its versions apart by.
    version = hashlib.sha256(b"".join(map(Path.read_bytes, files)) or os.urandom(16)).hexdigest()
    return f"pirlite {version}, llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _machine(target: Target) -> Any:
    _initialize()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


@functools.cache
def _linker() -> Any:
    _initialize()
    return llvm.create_lljit_compiler()
