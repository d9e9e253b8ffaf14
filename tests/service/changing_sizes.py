"""One compiled program meets the reference at sizes that change between calls, 0 and 1 among them.

    python -m tests.service.changing_sizes FIRST_SEED END_SEED

That is a long run over random programs, with guard pages around the buffers.
"""

import faulthandler
import random
import sys
from collections import Counter

import numpy as np

import pirlite as pl
from pirlite.debug.compare import compare, tolerances
from tests.service import guard_pages

SIZES = [0, 1, 1, 2, 3, 4, 7, 16, 17, 33]


def resized(r, program, feeds):
    """Open sizes that were equal mostly stay equal, or few calls would be valid."""
    new = {}

    def size(declared, old):
        if declared is not None:
            return old
        if r.random() < 0.1:
            return r.choice([1, *SIZES])
        return new.setdefault(old, r.choice([old, r.choice(SIZES)]))

    shapes = {
        name: list(map(size, x.shape, feeds[name].shape)) for name, x in program.inputs.items()
    }
    return {name: np.resize(feeds[name], shape) for name, shape in shapes.items()}


def outcome(run, feeds):
    try:
        return run(feeds)
    except pl.PirliteError as error:
        return str(error)


def verdict(run, reference, feeds):
    """Either both give the same answer, or both the same error."""
    actual, expected = outcome(run, feeds), outcome(reference, feeds)
    if isinstance(expected, str) or isinstance(actual, str):
        return "refused" if str(actual) == str(expected) else f"got {actual}\nnot {expected}"
    found = (compare(actual[name], expected[name], tolerances(None)) for name in expected)
    return str(next(filter(None, found), "right"))


def verdicts(seed, calls=8):
    """The reference gets the same passes, so that only the runtimes and the kernels differ."""
    program, feeds = pl.random_program(seed, special_values=False)
    r, run, reference = random.Random(seed), pl.compile(program, threads=2), pl.compile(program, 1)
    return [verdict(run, reference, resized(r, program, feeds)) for _ in range(calls)]


def main(first, end):
    faulthandler.enable()
    guard_pages.install()
    counts = Counter()
    for seed in range(int(first), int(end)):
        print(seed, end="\r", file=sys.stderr)  # for when the process dies
        guard_pages.is_at_the_end = seed % 3 > 0
        found = verdicts(seed)
        counts.update(x if x in ("right", "refused") else "different" for x in found)
        for each in sorted(set(found) - {"right", "refused"})[:1]:
            print(f"{seed}: {each}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
