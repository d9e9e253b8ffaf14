"""Generates the code by which threads share a launch, and the workers' polling loop.

The thread that runs the host function divides the tasks of a large launch among per-thread
counters. A thread claims tasks from its own counter, which keeps it on the same part of the image
from layer to layer, and then steals from the others. So a worker that is asleep or descheduled
delays nobody: the rest take its share.

A counter is one word, `end << 32 | next`. A claim is therefore valid whenever it is made, and
the launch cannot finish until the claimed tasks are reported done.
"""

from llvmlite import ir

from pirlite.codegen.llvm.function import FunctionBuilder, Variable
from pirlite.codegen.llvm.values import I32, I64, Index, Int, Words, as_ir
from pirlite.runtime.threads import (
    ACTIVE,
    ARGUMENTS,
    CODE,
    COUNTERS,
    DONE,
    GRAIN,
    LINE,
    THREADS,
    YIELD,
)

MAX_TASKS = 2**30
_HALF_WORD = 2**32
_SPINS_BEFORE_YIELD = 2**9
_SPINS_BEFORE_SLEEP = 2**14


def set_active(f: FunctionBuilder, shared: Words, is_active: bool) -> None:
    """Marks whether a host function is running. While one is, workers do not go to sleep."""
    _publish(f, shared + ACTIVE, int(is_active))


def share(
    f: FunctionBuilder, shared: Words, code: Int, arguments: Words, tasks: Int, grain: Int
) -> None:
    """Emits code that publishes a launch to the workers, runs tasks too, and waits for them all."""
    threads = shared[THREADS]
    shared[CODE], shared[ARGUMENTS] = code, arguments
    _publish(f, shared + GRAIN, grain)
    _publish(f, shared + DONE, 0)
    # The workers' counters go first, so that each finds its own share before it looks further.
    for step in f.range(0, threads):
        thread = threads - 1 - step
        start, end = tasks * thread // threads, tasks * (thread + 1) // threads
        _publish(f, shared + COUNTERS + thread * LINE, end * _HALF_WORD + start)
    _run_claims(f, shared, f.integer(0))
    spins = f.variable(f.integer(0))
    with f.forever() as waiting:
        waiting.leave_if(_read(f, shared + DONE).equals(tasks))
        _relax(f, shared, spins)


def write_worker_loop(f: FunctionBuilder) -> None:
    """Emits a worker's loop, which polls for tasks and returns when the worker should sleep."""
    shared, thread = Words(f.builder, f.function.args[0]), Int(f.builder, f.function.args[1])
    spins = f.variable(f.integer(0))
    with f.forever() as polling:
        with f.when(_run_claims(f, shared, thread) > 0):
            spins.value = f.integer(0)
        _relax(f, shared, spins)
        polling.leave_if((spins.value > _SPINS_BEFORE_SLEEP) & _read(f, shared + ACTIVE).equals(0))
    f.finish()


def _run_claims(f: FunctionBuilder, shared: Words, thread: Int) -> Int:
    """Claims and runs tasks until no counter has any. Returns how many this thread ran."""
    threads = shared[THREADS]
    ran = f.variable(f.integer(0))
    for turn in f.range(thread, thread + threads):
        counter = shared + COUNTERS + f.select(turn < threads, turn, turn - threads) * LINE
        with f.forever() as claiming:
            seen = _read(f, counter)
            claiming.leave_if(seen % _HALF_WORD >= seen // _HALF_WORD)
            grain = _read(f, shared + GRAIN)
            claim = _fetch_add(f, counter, grain)
            first, end = claim % _HALF_WORD, claim // _HALF_WORD
            claiming.leave_if(first >= end)
            stop = f.min(first + grain, end)
            given = shared.words(ARGUMENTS), first, stop, thread
            f.call(shared[CODE], ir.VoidType(), *(each.ir for each in given))
            ran.value += stop - first
    with f.when(ran.value > 0):
        _fetch_add(f, shared + DONE, ran.value)
    return ran.value


def _relax(f: FunctionBuilder, shared: Words, spins: Variable[Int]) -> None:
    if f.target.is_x86:
        f.intrinsic("llvm.x86.sse2.pause", ir.VoidType())
    elif f.target.is_arm:
        f.intrinsic("llvm.aarch64.hint", ir.VoidType(), I32(1))
    spins.value += 1
    # With more threads than cores, the awaited thread may need this thread's core.
    with f.when((spins.value % _SPINS_BEFORE_YIELD).equals(0)):
        f.call(shared[YIELD], ir.VoidType())


def _read(f: FunctionBuilder, word: Words) -> Int:
    return Int(f.builder, f.builder.load_atomic(word.ir, "acquire", 8, typ=I64))


def _publish(f: FunctionBuilder, word: Words, value: Index) -> None:
    # llvmlite's atomic store wants a typed pointer.
    typed = f.builder.inttoptr(f.builder.ptrtoint(word.ir, I64), I64.as_pointer())
    f.builder.store_atomic(as_ir(value), typed, "release", 8)


def _fetch_add(f: FunctionBuilder, word: Words, amount: Int) -> Int:
    return Int(f.builder, f.builder.atomic_rmw("add", word.ir, amount.ir, "acq_rel"))
