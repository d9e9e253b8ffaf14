import mmap
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from pirlite.devices.registry import find_accelerator
from tests.support import arena_bytes, assert_matches_reference, noise, program_of


def test_a_chain_needs_two_buffers():
    def chain(b, x):
        for _ in range(25):
            x = b.flip(x + 1, 0)
        return x

    run = pl.compile(program_of(chain, x=[None]))
    run({"x": noise(10**6)})
    assert arena_bytes(run) == 2 * 4_000_000


def test_buffers_stay_where_they_are_when_the_arena_grows():
    def doubling(b, x):
        kept = b.flip(x, 0)
        _, y = b.while_(lambda i, _: i < 18, lambda i, y: (i + 1, b.concat([y, y + 1])), [0, x])
        return kept + b.sum(y)

    program = program_of(doubling, x=[None])
    run = pl.compile(program)
    for size in (1, 3, 2):
        assert_matches_reference(program, {"x": np.arange(size, dtype="float32")}, run=run)


@pytest.mark.parametrize("size", [2**16, 2**19], ids=["allocated", "mapped"])
def test_a_large_output_is_used_again_only_once_nothing_refers_to_it(size):
    run, x = pl.compile(program_of(lambda b, x: x + 1, x=[None])), np.zeros(size, "float32")
    keeps = [lambda y: y, lambda y: y[5:][::2], memoryview, np.from_dlpack] * 2
    held = [keep(run({"x": x + number})["y0"]) for number, keep in enumerate(keeps)]
    addresses = {run({"x": x - 9})["y0"].ctypes.data for _ in range(9)}
    assert [each[0] for each in held] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert len(addresses) == 1


def test_a_larger_block_serves_until_the_caller_keeps_outputs():
    run = pl.compile(program_of(lambda b, x: x + 1, x=[None]))
    large, small = ({"x": np.zeros(size, "float32")} for size in (2**20, 2**16))
    kept = []
    for _ in range(20):
        run(large)
        kept.append(run(small)["y0"])
    oversized = [y.base.nbytes > 2 * y.nbytes for y in kept]
    assert oversized[0]
    assert not any(oversized[5:])


@pytest.fixture
def service():
    """Calls a program that needs a buffer and an output, and gives the megabytes then held."""
    if not Path("/proc/self/statm").exists():
        pytest.skip("it needs Linux's count of resident pages")
    run = pl.compile(program_of(lambda b, x: b.flip(b.flip(x, 0) + 1, 0), x=[None]))

    def megabytes_after(*sizes):
        for size in sizes:
            assert run({"x": zeros[:size]})["y0"].min() == 1
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6 - before

    zeros, before = np.full(5_000_000, 0, "float32"), 0
    before = megabytes_after(10)
    return run, megabytes_after


@pytest.mark.parametrize("usual", [10, 100_000])
def test_memory_that_recent_calls_have_not_needed_is_given_back(service, usual):
    _, megabytes_after = service
    assert megabytes_after(5_000_000) > 40
    assert megabytes_after(*[usual] * 32) < 10
    assert megabytes_after(*[5_000_000, *[usual] * 7] * 8) > 40


def test_the_arenas_of_a_burst_of_threads_are_given_back_too(service):
    run, megabytes_after = service
    arenas, burst = run._compiled.caller.runner, []
    for _ in range(3):
        megabytes_after(5_000_000)
        burst.append(arenas.idle.pop())  # as a call in another thread would
    arenas.idle += burst
    del burst
    assert megabytes_after(*[10] * 32) < 10


def test_trim_gives_it_back_at_once(service):
    run, megabytes_after = service
    assert megabytes_after(5_000_000) > 40
    run.trim()
    assert megabytes_after() < 10
    assert megabytes_after(5_000_000) > 40


def test_trim_frees_a_device_s_idle_memory():
    run = pl.compile(program_of(lambda b, x: x + 1, x=[None]), place="fake_cpu")
    run({"x": np.zeros(10**6, "float32")})
    before = (pool := find_accelerator("fake_cpu").pool).held
    run.trim()
    assert pool.held <= before - 8_000_000
