"""The worker threads that help with native launches."""

import os
import threading
import weakref

import numpy as np

from pirlite.codegen.llvm import launcher
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.host_memory import aligned_bytes
from pirlite.runtime.interruptions import reraise_interruption


class Crew:
    """Workers, and the board on which they find tasks. They end when the crew is dropped."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._lead = launcher.launcher().lead
        self._start()
        _crews[threads] = self

    @staticmethod
    def of(threads: int) -> "Crew":
        """Programs share a crew, so that the workers of one do not spin while another runs."""
        return _crews.get(threads) or Crew(threads)

    def _start(self) -> None:
        board = aligned_bytes(8 * (launcher.COUNTERS + self.threads * launcher.LINE)).view(np.int64)
        board[:] = 0
        board[launcher.THREADS], board[launcher.YIELD] = self.threads, launcher.yield_address()
        self._workers: list[_Worker] = []
        weakref.finalize(self, _dismiss, self._workers, os.getpid())  # also if only some start
        self._workers += (_Worker(board, number) for number in range(1, self.threads))
        self._idle_board = [board.ctypes.data]  # the workers keep the memory alive
        self._process = os.getpid()

    def run(self, table: int, bases: object) -> None:
        """Run a launch table. While another call has the workers, this thread works alone."""
        if self._process != os.getpid():  # threads do not survive a fork
            self._start()
        try:
            board = self._idle_board.pop()
        except IndexError:
            return self._lead(table, bases, 0)
        try:
            for worker in self._workers:
                worker.wake()
            return self._lead(table, bases, board)
        finally:
            self._idle_board.append(board)


class _Worker(threading.Thread):
    def __init__(self, board: Array, number: int) -> None:
        super().__init__(name=f"pirlite-{number}", daemon=True)
        self._board, self._number = board, number
        self._launcher = launcher.launcher()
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
            self._launcher.assist(self._board.ctypes.data, self._number)


def _dismiss(workers: list[_Worker], process: int) -> None:
    if process != os.getpid():
        return
    for worker in workers:
        worker.is_dismissed = True
        worker.wake()


_crews: weakref.WeakValueDictionary[int, Crew] = weakref.WeakValueDictionary()
