"""A run of launches, packed into the table that the native loop walks."""

import struct
from collections.abc import Callable, Sequence

import numpy as np

from pirlite.codegen.launch import ZERO_BASE, Buffer, Launch
from pirlite.codegen.llvm.launcher import MAX_TASKS, launcher
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import expect
from pirlite.runtime.host_memory import address_of
from pirlite.runtime.threads import ThreadPool

_CLAIM_CYCLES = 4_000
_SHARED_CYCLES = 8_000
"""A shorter launch is done before another thread could help."""


class LaunchTable:
    """Immutable, so calls share it. A buffer is an offset from one of the bases of each call."""

    def __init__(
        self,
        launches: Sequence[Launch],
        locate: Callable[[Buffer], tuple[int, int] | Array],
        threads: int,
    ) -> None:
        """`locate` gives a buffer's (base, offset), or the array itself if it is a constant."""
        self._code = [launch.code for launch in launches]  # keeps it loaded
        self._constants: list[Array] = []  # the table has only their addresses
        words = [len(launches), max((len(launch.arguments) for launch in launches), default=0)]
        is_shared = False
        for launch in launches:
            expect(launch.grid <= MAX_TASKS, f"at most {MAX_TASKS} rows in a tensor", launch.grid)
            grain = _grain(launch)
            is_shared |= grain < launch.grid
            words += [launch.code.address, launch.grid, grain, len(launch.arguments)]
            for argument in launch.arguments:
                if type(argument) is int:
                    words += ZERO_BASE, argument
                    continue
                found = locate(argument) if isinstance(argument, Buffer) else argument
                if isinstance(found, np.ndarray):
                    self._constants.append(found)
                    found = address_of(found)
                words += found if isinstance(found, tuple) else (ZERO_BASE, found)
        self._words = np.array(words, np.int64)
        self._address = self._words.ctypes.data
        self._pool = ThreadPool.of(launcher(), threads) if is_shared and threads > 1 else None
        self._run_launches = launcher().run_launches

    def run(self, bases: Sequence[int]) -> None:
        packed = struct.pack(f"{len(bases)}q", *bases)
        if self._pool:
            self._pool.run(self._address, packed)
        else:
            self._run_launches(self._address, packed, 0)


def _grain(launch: Launch) -> int:
    """How many tasks a thread claims at a time."""
    if launch.grid * launch.task_cycles < _SHARED_CYCLES:
        return launch.grid
    return max(1, _CLAIM_CYCLES // launch.task_cycles)
