"""Seeded random programs with loops, branches, arrays and writes in place, against plain Python."""

import random

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_close, noise, on_every_path, program_of, seeds


class Eager:
    """The builder's methods, done at once on arrays."""

    def __getattr__(self, name):
        return getattr(np, name)

    def if_(self, condition, then, otherwise):
        return (then if condition else otherwise)().copy()

    def while_(self, condition, body, values):
        while condition(*values):
            values = body(*(np.array(value) for value in values))
        return [np.array(value) for value in values]

    def add_(self, x, y):
        x += y

    def create_array(self, shape):
        return []

    def array_length(self, array):
        return len(array)

    def array_write_(self, array, x, i):
        array.append(x.copy())

    def array_read(self, array, i):
        return array[i].copy()

    def array_to_tensor(self, array):
        return [np.concatenate(array)]


def block(b, seed, outer, log, depth):
    """The seed decides the ops, so each time a block is run or traced it is the same block."""
    r, values = random.Random(seed), list(outer)
    for _ in range(r.randint(1, 5)):
        x, y, seeds = r.choice(values), r.choice(values[-2:]), (r.random(), r.random())

        def inner(which, *more, seeds=seeds):
            return block(b, seeds[which], [*values, *more], log, depth + 1)

        match r.randrange(8 if depth < 3 else 6):
            case 0:
                values.append(b.maximum(x * 0.5, y - 1))
            case 1:
                values.append(b.tanh(x @ (np.eye(4, dtype="float32")[::-1] * 0.75)) + y * 0.25)
            case 2:
                b.add_(x, b.tanh(y))
            case 3:
                b.array_write_(log, x, b.array_length(log))
            case 4:
                values.append(b.array_read(log, -1))
            case 5:
                values.append(x * 0.5)
            case 6:
                values.append(b.if_(b.sum(x) > b.sum(y) + 0.1, lambda: inner(0), lambda: inner(1)))
            case 7:
                count = r.randrange(3)
                looped = b.while_(
                    lambda i, _, count=count: i < count, lambda i, z: (i + 1, inner(0, z)), [0, x]
                )
                values.append(looped[1])
    return values[-1]


def network(b, x, seed):
    log = b.create_array([None, 4])
    b.array_write_(log, x, 0)
    return block(b, seed, [x, x * 2], log, 0), x, b.array_to_tensor(log)[0]


@pytest.mark.parametrize("seed", seeds(60))
def test_random_program(seed, tmp_path):
    program = program_of(lambda b, x: network(b, x, seed), x=[None, 4])
    pl.save(program, tmp_path / "saved.json")
    runs = [*on_every_path(program), pl.compile(pl.load(tmp_path), 1)]
    for x in (noise(1, 4), noise(3, 4)):
        expected = network(Eager(), x.copy(), seed)
        for run in runs:
            for actual, wanted in zip(run({"x": x}).values(), expected, strict=True):
                assert_close(actual, wanted)
