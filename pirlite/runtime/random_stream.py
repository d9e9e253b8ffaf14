"""The stream that random ops draw from. Every `opt` shares it, so each gives the same numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from pirlite.runtime.errors import expect

_shared = np.random.default_rng()
_stream = ContextVar("random stream", default=_shared)


def seeded(number: int) -> np.random.Generator:
    is_valid = isinstance(number, int | np.integer) and number >= 0
    expect(is_valid, "an integer of 0 or more as the seed", repr(number))
    return np.random.default_rng(number)


def seed(number: int) -> None:
    """Restart the stream that random ops draw from, unless they have a seed of their own."""
    _shared.bit_generator.state = seeded(number).bit_generator.state


@contextmanager
def repeatable_draws() -> Iterator[None]:
    """For a while, this thread draws from a new stream that is the same each time."""
    token = _stream.set(np.random.default_rng(0))
    try:
        yield
    finally:
        _stream.reset(token)


def generator_for(own_seed: int | None) -> np.random.Generator:
    """As in Paddle, an op with a seed other than 0 draws the same numbers each time."""
    return np.random.default_rng(own_seed % 2**64) if own_seed else _stream.get()
