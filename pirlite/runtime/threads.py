"""This module defines the thread pool for native launches, and the state that its threads share."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from ctypes import c_void_p
from typing import NamedTuple

import numpy as np

from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.host_memory import aligned_bytes
from pirlite.runtime.interruptions import reraise_interruption

# Word offsets in the shared state. Words that change often get a cache line each.
LINE = 16
THREADS, YIELD, ACTIVE = 0, 1, 2
CODE, ARGUMENTS, GRAIN = LINE, LINE + 1, LINE + 2
DONE = 2 * LINE
COUNTERS = 3 * LINE


ALONE = 1
"""Passed in place of the shared state if the workers are busy. 0 means not yet requested."""


class Machine(NamedTuple):
    """The native entry points of the bytecode interpreter that runs host functions."""

    library: object
    """Keeps the entry points' code loaded."""
    resume: Callable[[c_void_p, c_void_p, c_void_p], int]
    """Takes (registers, entry register, shared state), and returns the reason for stopping."""
    worker_loop: Callable[[int, int], None]
    """Takes (shared state, thread number), and returns once there has been no work for a while."""


class ThreadPool:
    """Worker threads, which end when the pool is dropped."""

    def __init__(self, machine: Machine, threads: int) -> None:
        self._machine, self.threads = machine, threads
        self._start()
        _pools[threads] = self

    @staticmethod
    def of(machine: Machine, threads: int) -> "ThreadPool":
        """Returns the pool of this size.

        Programs share a pool, so that the workers of one do not spin while another runs.
        """
        return _pools.get(threads) or ThreadPool(machine, threads)

    def _start(self) -> None:
        shared = aligned_bytes(8 * (COUNTERS + self.threads * LINE)).view(np.int64)
        shared[:] = 0
        shared[THREADS], shared[YIELD] = self.threads, _yield_address()
        self._workers: list[_Worker] = []
        weakref.finalize(self, _dismiss, self._workers, os.getpid())  # also if only some start
        self._workers += (
            _Worker(self._machine, shared, number) for number in range(1, self.threads)
        )
        self._idle_state = [c_void_p(shared.ctypes.data)]  # the workers keep the memory alive
        self._process = os.getpid()

    def resume(self, registers: c_void_p, entry: c_void_p) -> int:
        """Resumes a host function with the workers, or alone while another call has them."""
        if self._process != os.getpid():  # threads do not survive a fork
            self._start()
        try:
            shared = self._idle_state.pop()
        except IndexError:
            return self._machine.resume(registers, entry, c_void_p(ALONE))
        try:
            for worker in self._workers:
                worker.wake()
            return self._machine.resume(registers, entry, shared)
        finally:
            self._idle_state.append(shared)


class _Worker(threading.Thread):
    def __init__(self, machine: Machine, shared: Array, number: int) -> None:
        super().__init__(name=f"pirlite-{number}", daemon=True)
        self._shared, self._number = shared, number
        self._machine = machine
        self._gate = threading.Lock()
        self._gate.acquire()
        self.is_dismissed = False
        try:
            self.start()
        except RuntimeError as error:
            reraise_interruption(error)
            raise thread_refused(error) from None

    def wake(self) -> None:
        if self._gate.locked():
            self._gate.release()

    def run(self) -> None:
        while self._gate.acquire() and not self.is_dismissed:
            self._machine.worker_loop(self._shared.ctypes.data, self._number)


def thread_refused(cause: Exception) -> PirliteError:
    return PirliteError(f"the system refuses a thread ({cause}); ask for fewer")


def _yield_address() -> int:
    """Returns the address of the system function that yields the rest of a time slice."""
    if os.name == "nt":
        function = ctypes.CDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _dismiss(workers: list[_Worker], process: int) -> None:
    if process != os.getpid():
        return
    for worker in workers:
        worker.is_dismissed = True
        worker.wake()


_pools: weakref.WeakValueDictionary[int, ThreadPool] = weakref.WeakValueDictionary()
