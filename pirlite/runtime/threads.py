"""The thread pool that helps with native launches, and the state that its threads share."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.host_memory import aligned_bytes
from pirlite.runtime.interruptions import reraise_interruption

# The positions of the shared state's words. Those that change often get a cache line each.
LINE = 16
THREADS, YIELD, ACTIVE = 0, 1, 2
CODE, ARGUMENTS, GRAIN = LINE, LINE + 1, LINE + 2
DONE = 2 * LINE
COUNTERS = 3 * LINE


@attrs.frozen
class Launcher:
    """The native functions that run a table of launches."""

    library: object
    """Keeps their code loaded."""
    run_launches: Callable[[int, Any, int], None]
    """(table, bases, shared state). With a shared state of 0, the calling thread works alone."""
    worker_loop: Callable[[int, int], None]
    """(shared state, thread number). It returns once there has been no work for a while."""


class ThreadPool:
    """Worker threads, which end when the pool is dropped."""

    def __init__(self, launcher: Launcher, threads: int) -> None:
        self._launcher, self.threads = launcher, threads
        self._start()
        _pools[threads] = self

    @staticmethod
    def of(launcher: Launcher, threads: int) -> "ThreadPool":
        """Programs share a pool, so that the workers of one do not spin while another runs."""
        return _pools.get(threads) or ThreadPool(launcher, threads)

    def _start(self) -> None:
        shared = aligned_bytes(8 * (COUNTERS + self.threads * LINE)).view(np.int64)
        shared[:] = 0
        shared[THREADS], shared[YIELD] = self.threads, _yield_address()
        self._workers: list[_Worker] = []
        weakref.finalize(self, _dismiss, self._workers, os.getpid())  # also if only some start
        self._workers += (
            _Worker(self._launcher, shared, number) for number in range(1, self.threads)
        )
        self._idle_state = [shared.ctypes.data]  # the workers keep the memory alive
        self._process = os.getpid()

    def run(self, table: int, bases: object) -> None:
        """Run a launch table. While another call has the workers, this thread works alone."""
        if self._process != os.getpid():  # threads do not survive a fork
            self._start()
        try:
            shared = self._idle_state.pop()
        except IndexError:
            return self._launcher.run_launches(table, bases, 0)
        try:
            for worker in self._workers:
                worker.wake()
            return self._launcher.run_launches(table, bases, shared)
        finally:
            self._idle_state.append(shared)


class _Worker(threading.Thread):
    def __init__(self, launcher: Launcher, shared: Array, number: int) -> None:
        super().__init__(name=f"pirlite-{number}", daemon=True)
        self._shared, self._number = shared, number
        self._launcher = launcher
        self._gate = threading.Lock()
        self._gate.acquire()
        self.is_dismissed = False
        try:
            self.start()
        except RuntimeError as error:
            reraise_interruption(error)
            raise PirliteError(f"the system refuses a thread ({error}); ask for fewer") from None

    def wake(self) -> None:
        if self._gate.locked():
            self._gate.release()

    def run(self) -> None:
        while self._gate.acquire() and not self.is_dismissed:
            self._launcher.worker_loop(self._shared.ctypes.data, self._number)


def _yield_address() -> int:
    """The system's function that offers the rest of a time slice to another thread."""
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
