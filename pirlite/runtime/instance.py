"""This module loads an Executable into the process, and serves its host function's requests."""

import ctypes
import functools
import itertools
import struct
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import empty, ndarray

from pirlite.runtime import bytecode
from pirlite.runtime.arena import Arena, ArrayPool
from pirlite.runtime.bytecode import FINISHED, NEEDS_MEMORY, NEEDS_WORKERS, PAUSE
from pirlite.runtime.dtypes import FLOAT64, Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.executable import (
    Draw,
    Drop,
    Executable,
    NewArray,
    ObjectCode,
    Operand,
    PassOn,
    PythonStep,
)
from pirlite.runtime.host_memory import address_of, array_at, dense
from pirlite.runtime.limits import limit_of
from pirlite.runtime.linker import LOCK, Library
from pirlite.runtime.stats import CallStats, Stats
from pirlite.runtime.threads import Machine, ThreadPool

StepHandler: TypeAlias = Callable[[PythonStep, list[Any], CallStats], Sequence[Any]]
"""Runs a Python step: takes the step, its operands and the call's statistics; returns results."""

_CALLS_BETWEEN_REVIEWS = 16


class CallFrame:
    """The registers and the working memory of a call. Later calls reuse the frame."""

    def __init__(self, executable: Executable, registers: Array, machine: Machine) -> None:
        self._memory = memory = registers.copy()
        self._arguments = np.zeros(executable.most_arguments, np.int64)
        self.registers, address = memory.data.cast("B").cast("q"), address_of(memory)
        self.counters = self.registers[bytecode.LAUNCHES :][: len(executable.block_stats)]
        self.registers[bytecode.STATUS_ADDRESS] = address + 8 * bytecode.STATUS
        self.registers[bytecode.ARGUMENTS] = address_of(self._arguments)
        # ctypes passes its own objects faster than it converts integers.
        self.pointers = ctypes.c_void_p(address), ctypes.c_void_p(address + 8 * executable.entry)
        self.resume = functools.partial(machine.resume, *self.pointers, ctypes.c_void_p())
        words = 1 + len(executable.arguments) + sum(executable.arguments.values())
        layout = struct.Struct(f"{words}q")
        self.set_arguments = functools.partial(
            layout.pack_into, self.registers, 8 * executable.entry, address_of(executable.code)
        )
        self.arena, self.arrays = Arena(self.registers, executable.most_blocks), ArrayPool()


class Instance:
    """A loaded Executable. Several threads may call `run` at once."""

    def __init__(self, executable: Executable, threads: int, handle_step: StepHandler) -> None:
        self.executable, self._threads, self._handle_step = executable, threads, handle_step
        self._machine = machine_of(executable.machine)
        self._library = Library(list(executable.kernels.values())) if executable.kernels else None
        self._registers = registers = executable.registers.copy()
        registers[bytecode.THREADS] = threads
        for register, kernel in executable.kernels.items():
            assert self._library
            registers[register] = self._library.address(*kernel.exports)
        for register, constant in executable.constants.items():
            registers[register] = address_of(constant) if type(constant) is np.ndarray else 0
        self._pool: ThreadPool | None = None
        self._is_review_due = itertools.cycle([False] * (_CALLS_BETWEEN_REVIEWS - 1) + [True])
        self.idle: list[CallFrame] = []

    def run(self, arguments: Sequence[Any]) -> tuple[list[Any], Any]:
        """Runs on dense tensors of the right types.

        Returns the results, and data for `stats_of`.
        """
        executable = self.executable
        try:
            frame = self.idle.pop()
        except IndexError:
            frame = CallFrame(executable, self._registers, self._machine)
        try:
            words: tuple[int, ...] = ()
            for tensor in arguments:
                words += (address_of(tensor) if type(tensor) is ndarray else 0,) + tensor.shape  # noqa: RUF005
            frame.set_arguments(*words)
            held, registers, steps = {}, frame.registers, None
            for address, dtype, shape, like in executable.early_arrays:
                if like is None:
                    array = held[address] = empty(shape, dtype)
                else:
                    array = held[address] = frame.arrays.new(arguments[like].shape, dtype)
                registers[address] = address_of(array)
            if (stop := frame.resume()) != FINISHED:
                steps = self._go_on(stop, frame, held, arguments)
            results = []
            for address, sizes, is_new in executable.results:
                result = held[address] if is_new else _own(self._find(address, held, arguments))
                results.append(
                    result if sizes is None else result.reshape([registers[x] for x in sizes])
                )
            figures = frame.counters.tobytes(), steps
        except PirliteError:  # any other exception may have left the arena half changed
            self._give_back(frame)
            raise
        self._give_back(frame)
        return results, figures

    def _give_back(self, frame: CallFrame) -> None:
        if frame.arena.has_grown:
            frame.arena.settle()
        self.idle.append(frame)
        if next(self._is_review_due):
            self._review()

    def _go_on(
        self, stop: int, frame: CallFrame, held: dict[int, Any], arguments: Sequence[Any]
    ) -> CallStats | None:
        """Serves the host function until it finishes.

        Returns the statistics of its Python steps.
        """
        registers, steps = frame.registers, None
        while stop != FINISHED:
            if stop == NEEDS_WORKERS:
                self._pool = self._pool or ThreadPool.of(self._machine, self._threads)
                stop = self._pool.resume(*frame.pointers)
                continue
            if stop == NEEDS_MEMORY:
                frame.arena.grow()
            elif stop == PAUSE:
                pass
            elif type(request := self.executable.requests[stop]) is NewArray:
                address, sizes, dtype = request
                array = held[address] = frame.arrays.new([registers[x] for x in sizes], dtype)
                registers[address] = address_of(array)
            else:
                if steps is None:
                    steps = CallStats()
                    held.update(zip(self.executable.arguments, arguments, strict=True))
                self._serve(request, registers, held, steps)
            stop = frame.resume()
        return steps

    def _find(self, address: int, held: dict[int, Any], arguments: Sequence[Any]) -> Any:
        given = dict(zip(self.executable.arguments, arguments, strict=True))
        return ChainMap(held, given, dict(self.executable.constants))[address]

    def stats_of(self, figures: tuple[bytes, CallStats | None]) -> Stats:
        counters, steps = figures
        launches, *runs = memoryview(counters).cast("q")
        total = Stats(launches=launches)
        for stats, times in zip(self.executable.block_stats, [1, *runs], strict=True):
            if times:
                total.add(stats, times)
        return steps.add_to(total) if steps else total

    def trim(self) -> None:
        self.idle.clear()

    def _review(self) -> None:
        """Frees the idle frames' surplus memory. Popping a frame keeps other threads from it."""
        if not any(x.arena.is_large or x.arrays.lent for x in self.idle):
            return
        frames = []
        try:
            while True:
                frames.append(self.idle.pop())
        except IndexError:
            for frame in reversed(frames):
                frame.arena.review()
                frame.arrays.review()
                self.idle.append(frame)

    def _serve(self, request: Any, registers: Any, held: dict[int, Any], steps: CallStats) -> None:
        if isinstance(request, Drop):
            for address in request.addresses:
                del held[address]
            return
        if isinstance(request, Draw):
            _draw(registers[request.address], registers[request.size], request.seed)
            return
        if isinstance(request, PassOn):
            pairs = zip(request.targets, map(held.__getitem__, request.sources), strict=True)
            held.update([(at, x if x is held.get(at) else x.copy()) for at, x in pairs])
            return
        if (
            request.kind == "too large"
            and (limit := limit_of("TENSOR_BYTES")) > registers[bytecode.BYTE_LIMIT]
        ):
            registers[bytecode.BYTE_LIMIT] = limit
            return
        operands = [self._read(each, registers, held) for each in request.operands]
        lent = [x for x, given in zip(operands, request.operands, strict=True) if given.is_lent]
        values = self._handle_step(request, operands, steps)
        for (address, shape, *_), value in zip(request.results, values, strict=True):
            if isinstance(value, np.ndarray):
                value = dense(np.asarray(value))
                value = value.copy() if any(np.may_share_memory(value, x) for x in lent) else value
                registers[address] = address_of(value)
            if address is not None:
                held[address] = value
            for register, size in zip(shape, getattr(value, "shape", ()), strict=True):
                registers[register] = size

    def _read(self, operand: Operand, registers: Any, held: dict[int, Any]) -> Any:
        address, sizes, dtype, elements, is_lent = operand
        shape = tuple(registers[x] for x in sizes)
        if elements is not None:
            return np.array([registers[x] for x in elements], dtype).reshape(shape)
        if address is None:
            return np.broadcast_to(np.zeros((), dtype), shape)
        if is_lent:
            assert dtype is not None
            return array_at(registers[address], shape, dtype)
        value: Any = held.get(address, self.executable.constants.get(address))
        return value if dtype is None or value.shape == shape else value.reshape(shape)


def _draw(address: int, size: int, seed: int) -> None:
    from pirlite.runtime.random_stream import generator_for  # NumPy's random is slow to import

    if size:
        generator_for(seed).standard_normal(out=array_at(address, (size,), FLOAT64))


def _own(result: Any) -> Any:
    return np.array(result, order="C") if isinstance(result, np.ndarray) else result


def machine_of(code: ObjectCode) -> Machine:
    """Returns the bytecode interpreter in `code`, which is loaded once per process."""
    # Without the lock two threads could each load a copy, and one would be unloaded while it runs.
    with LOCK:
        return _loaded(code)


@functools.cache
def _loaded(code: ObjectCode) -> Machine:
    library, word = Library([code]), ctypes.c_void_p
    # A call through CFUNCTYPE releases the GIL.
    resume = ctypes.CFUNCTYPE(ctypes.c_int)(library.address("resume"))
    worker_loop = ctypes.CFUNCTYPE(None, word, ctypes.c_int64)(library.address("worker_loop"))
    return Machine(library, resume, worker_loop)
