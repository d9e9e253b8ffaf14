"""Turns LLVM IR into object code, through the disk cache."""

import ctypes
import functools
import os
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from pirlite.runtime.disk_cache import DiskCache
from pirlite.runtime.fingerprint import toolchain
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.linker import LOCK
from pirlite.runtime.target import Target
from pirlite.runtime.threads import thread_refused

_running: set[Future[Any]] = set()
_idle_machines: defaultdict[Target, list[Any]] = defaultdict(list)


def _before_fork() -> None:
    """Waits for running compilations, because a child process must not inherit half of one."""
    LOCK.acquire()
    wait(list(_running))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class ObjectFile:
    """An object file, read from the disk cache or else compiled, by the `workers` if given.

    `write` returns the module's LLVM IR and a one-line note to cache with it. `recipe` is the cache
    key, so it must determine both.
    """

    def __init__(
        self,
        recipe: str,
        write: Callable[[], tuple[str, str]],
        target: Target,
        workers: Executor | None = None,
    ) -> None:
        self._cache, versions = DiskCache(), toolchain()
        self._key = versions and f"{versions} {target} {recipe}".encode()
        entry = self._cache.get(self._key) if self._key else None
        self.is_new = entry is None
        if entry is None:
            text, self.note = write()
            self._finish: Callable[[], bytes] | None = _start(text, target, workers)
        else:
            note, _, self._data = entry.partition(b"\n")
            self.note, self._finish = note.decode(), None

    def data(self) -> bytes:
        """Returns the object code, first finishing and caching the compilation if needed."""
        if self._finish:
            self._data, self._finish = self._finish(), None
            if self._key:
                self._cache.put(self._key, f"{self.note}\n".encode() + self._data)
        return self._data


def optimized_ir(text: str, target: Target) -> str:
    """Returns the module's IR after the optimisation passes, as LLVM's code generator gets it."""
    with LOCK, _optimized(text, target) as module:
        return str(module)


def assembly_of(text: str, target: Target) -> str:
    with LOCK, _optimized(text, target) as module:
        return str(_machine(target).emit_assembly(module))


def _start(text: str, target: Target, workers: Executor | None) -> Callable[[], bytes]:
    """Optimises the module, and submits its code generation to the workers, if any.

    Returns a function that waits for the object code, or generates it if no worker has begun.
    """
    with LOCK:
        module = _optimized(text, target)
        try:
            future = workers and workers.submit(_emit, module, target)
        except RuntimeError as error:
            reraise_interruption(error)
            raise thread_refused(error) from None
        if future:
            _running.add(future)
            future.add_done_callback(_running.discard)

    def finish() -> bytes:
        if future and not future.cancel():
            buffer = future.result()
        else:
            with LOCK:
                buffer = _emit(module, target)
        data = ctypes.string_at(
            ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        )
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        module.close()
        return data

    return finish


def _emit(module: Any, target: Target) -> Any:
    """Does llvmlite's `emit_object` without its global lock, which would allow only one core.

    That is safe in LLVM, because each module has its own context and each call its own target
    machine.
    """
    try:
        machine = _idle_machines[target].pop()
    except IndexError:
        machine = _new_machine(target)
    message = ctypes.c_char_p()
    buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(
        machine, module, 1, ctypes.byref(message)
    )
    _idle_machines[target].append(machine)
    assert buffer, message.value
    return buffer


def _optimized(text: str, target: Target) -> Any:
    machine = _machine(target)
    # Each pass builder leaks 1.4 kB, but cannot be reused: it points into its run's stack.
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    module = llvm.parse_assembly(text, context := llvm.create_context())
    weakref.finalize(module, id, context)  # or the garbage collector might free the context first
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    _passes().run(module, builder)
    return module


@functools.cache  # llvmlite never frees a pass manager
def _passes() -> Any:
    """Returns a light clean-up pipeline, since kernels are already tiled and vectorised."""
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


def _new_machine(target: Target) -> Any:
    """Creates an LLVM target machine.

    The JIT on Windows gets ELF and the large code model, because it cannot load COFF and may put
    constants over 2 GB from their code.
    """
    _initialize()
    is_windows_jit = target.is_windows and not target.triple.endswith("-gnu")  # libraries are -gnu
    suffix, model = ("-elf", "large") if is_windows_jit else ("", "small")
    return llvm.Target.from_triple(target.triple + suffix).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel=model, jit=True
    )


_machine = functools.cache(_new_machine)
