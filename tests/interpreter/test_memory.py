import itertools
import random

import numpy as np

import pirlite as pl
from pirlite.analysis.lifetimes import Lifetime, place_buffers
from tests.support import program_of


def test_buffers_that_live_together_never_overlap():
    r = random.Random(0)
    starts = [r.randrange(60) for _ in range(200)]
    lives = {n: Lifetime(r.randrange(5000), t, t + r.randrange(9)) for n, t in enumerate(starts)}
    offsets, size = place_buffers(lives)
    for a, b in itertools.permutations(lives, 2):
        if lives[a].first <= lives[b].first <= lives[a].last and lives[a].bytes and lives[b].bytes:
            assert not offsets[a] <= offsets[b] < offsets[a] + lives[a].bytes
            assert not offsets[b] <= offsets[a] < offsets[b] + lives[b].bytes
    assert all(offsets[n] % 64 == 0 and offsets[n] + lives[n].bytes <= size for n in lives)


def test_a_chain_needs_two_buffers():
    assert place_buffers({n: Lifetime(640, n, n + 1) for n in range(50)})[1] == 2 * 640


def test_a_large_output_is_used_again_only_once_nothing_refers_to_it():
    run, x = pl.compile(program_of(lambda b, x: x + 1, x=[None])), np.zeros(2**16, "float32")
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
