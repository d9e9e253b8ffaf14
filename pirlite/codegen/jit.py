"""Turns LLVM IR into machine code in this process."""

import functools
import importlib.metadata
import itertools
import os
import threading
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

    def __init__(self, module: Any, exports: list[str], target: Target) -> None:
        with LOCK:
            text, cache = str(module), DiskCache()
            key = f"{_toolchain()} {target} {text}".encode()
            code = cache.get(key)
            self.was_compiled = code is None
            if code is None:
                cache.put(key, code := _machine_code(text, target))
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
    try:
        version = importlib.metadata.version("pirlite")
    except importlib.metadata.PackageNotFoundError:  # it runs from a copy of its source
        version = "unknown"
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
