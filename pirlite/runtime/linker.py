"""This module loads object code into the process with LLVM's JIT linker."""

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from pirlite.runtime.executable import ObjectCode

# LLVM's target machines and its JIT are shared, and not safe to use from two threads.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit half a compilation
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
_library_numbers = itertools.count()


class Library:
    """Linked object code, which is unloaded when this object is garbage-collected."""

    def __init__(self, objects: Sequence[ObjectCode]) -> None:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in objects:
            builder.add_object_img(each.data)
            for name in each.exports:
                builder.export_symbol(name)
        # A search of the whole process could find the functions of an older C library first.
        for name in {x for each in objects for x in each.math_functions} if os.name == "nt" else ():
            function = ctypes.CDLL("ucrtbase")[name]
            builder.import_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
        with LOCK:
            self._tracker = builder.link(_linker(), f"pirlite{next(_library_numbers)}")
        # A linker leaks 9 kB for each unloaded library. So after an unload new libraries get a new
        # linker, and the old linker is freed with the last of its trackers.
        weakref.finalize(self, _linker.cache_clear)

    def address(self, name: str) -> int:
        return int(self._tracker[name])


@functools.cache
def _linker() -> Any:
    """Returns the JIT.

    It uses JITLink, which maps a library's code and constants together, except on Windows, where
    llvmlite lacks it.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=os.name != "nt")
