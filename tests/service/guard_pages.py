"""Puts every buffer of a kernel against a page that kills the process when it is touched."""

import ctypes
import math
import mmap

import numpy as np

from pirlite.codegen.host import assembler, registers
from pirlite.codegen.host.statements import Allocate
from pirlite.runtime import feeds, instance, stored
from pirlite.runtime.arena import ArrayPool

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
PAGE = mmap.PAGESIZE

is_at_the_end = True
"""A buffer can touch only one of its two guards."""


def guarded(shape, dtype):
    count = math.prod(shape) * dtype.itemsize
    room = -(-count // PAGE) * PAGE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for start in (0, PAGE + room):
        assert _protect(pages.ctypes.data + start, PAGE, 0) == 0
    return np.ndarray(shape, dtype, pages, PAGE + (room - count) * is_at_the_end)


def guarded_copy(item):
    if not isinstance(item, np.ndarray):
        return item
    copy = guarded(item.shape, item.dtype)
    copy[...] = item
    return copy


def install():
    """For good, so only in a process that is there for it."""
    assemble = assembler._Assembler.statement

    def outside_the_arena(self, statement, dying):
        if isinstance(statement, Allocate):
            statement.value.memory.is_held = True
        assemble(self, statement, dying)

    assembler._Assembler.statement = outside_the_arena
    ArrayPool.new = staticmethod(guarded)
    registers.dense = feeds.dense = instance.dense = guarded_copy
    stored.find, stored.store = lambda *_: None, lambda *_: 0


def pytest_runtest_setup(item):
    """As a plug-in: `pytest -p tests.service.guard_pages tests/codegen`."""
    global is_at_the_end
    is_at_the_end = not item.config.getoption("guard_the_start")


def pytest_addoption(parser):
    parser.addoption("--guard-the-start", action="store_true")
    install()
