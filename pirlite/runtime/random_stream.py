"""This module holds the stream that random ops draw from. Every `opt` gets the same numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from pirlite.runtime.errors import expect

_shared = np.random.default_rng()
_stream = ContextVar("random stream", default=_shared)


def seeded(number: int) -> np.random.Generator:
    """Returns a new generator, after checking the seed."""
    is_valid = isinstance(number, int | np.integer) and number >= 0
    expect(is_valid, "an integer of 0 or more as the seed", repr(number))
    return np.random.default_rng(number)


def seed(number: int) -> None:
    """Restarts the stream that random ops draw from. Ops with a seed of their own are unaffected.

    The stream is shared by the whole process, and is separate from NumPy's global one.

    Args:
        number: The seed, an integer of 0 or more.

    Raises:
        PirliteError: If `number` is negative or not an integer.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.gaussian([3]), "noise")
        >>> run = pl.compile(b.program, opt=0)
        >>> pl.seed(1)
        >>> first = run({})["noise"]
        >>> pl.seed(1)
        >>> np.array_equal(run({})["noise"], first)
        True
    """
    _shared.bit_generator.state = seeded(number).bit_generator.state


@contextmanager
def repeatable_draws() -> Iterator[None]:
    """Temporarily makes this thread draw from a new stream with a fixed seed."""
    token = _stream.set(np.random.default_rng(0))
    try:
        yield
    finally:
        _stream.reset(token)


def generator_for(own_seed: int | None) -> np.random.Generator:
    """Returns an op's generator. As in Paddle, a nonzero seed repeats its numbers on each call."""
    return np.random.default_rng(own_seed % 2**64) if own_seed else _stream.get()
