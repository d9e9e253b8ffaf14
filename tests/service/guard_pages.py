"""Puts every buffer of a kernel against a page that kills the process when it is touched."""

import ctypes
import math
import mmap

import numpy as np

from pirlite.codegen.llvm import launch_table
from pirlite.interpreter import segments, steps
from pirlite.runtime.arena import Arena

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
    make_table = launch_table.LaunchTable.__init__

    def with_guarded_constants(self, launches, locate, threads):
        moved = [x._replace(arguments=tuple(map(guarded_copy, x.arguments))) for x in launches]
        make_table(self, moved, lambda buffer: guarded_copy(locate(buffer)), threads)

    launch_table.LaunchTable.__init__ = with_guarded_constants
    segments.lifetimes_of = lambda *_: {}  # then nothing is in the arena
    Arena.new_array = staticmethod(guarded)
    steps.dense = guarded_copy


def pytest_runtest_setup(item):
    """As a plug-in: `pytest -p tests.service.guard_pages tests/codegen`."""
    global is_at_the_end
    is_at_the_end = not item.config.getoption("guard_the_start")


def pytest_addoption(parser):
    parser.addoption("--guard-the-start", action="store_true")
    install()
