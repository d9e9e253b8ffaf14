import itertools
import random

from pirlite.interpreter.memory import Lifetime, place_buffers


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
