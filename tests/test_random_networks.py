"""Seeded random networks: the default pipeline against the reference."""

import random

import pytest

import pirlite as pl
from tests.support import assert_matches_reference, noise, seeds


def grow(b, r, values):
    """One more image, from those that there are. All have the input's height and width, or 1x1."""
    x = r.choice(values[-4:])
    channels = x.shape[1]
    peer = r.choice([value for value in values if value.shape[1] == channels])
    constant = noise(*r.choice([(), (1,), (channels, 1, 1), (1, channels, 1, 1)]))
    taps, outputs = r.choice([1, 3]), r.choice([channels, 3, 10])
    statistics = noise(channels), abs(noise(channels)) + 0.5, noise(channels), noise(channels)
    same_size = [value for value in values if value.shape[2:] == x.shape[2:]]
    makers = [
        lambda: b.conv2d(x, noise(outputs, channels, taps, taps) / 4, paddings=taps // 2),
        lambda: b.conv2d(x, noise(channels, 1, 3, 3) / 2, paddings=1, groups=channels),
        lambda: b.pool2d(b.conv2d_transpose(x, noise(channels, 3, 2, 2), 2), 2, 2),
        lambda: b.pool2d(b.nearest_interp(x, scale=[2, 2]), 2, 2, pooling_type="avg"),
        lambda: b.pool2d(x, 1, adaptive=True, pooling_type="avg"),
        lambda: b.batch_norm(x, *statistics),
        lambda: r.choice([b.add, b.subtract, b.multiply])(*r.sample([x, constant], 2)),
        lambda: r.choice([b.add, b.subtract, b.maximum])(x, peer),
        lambda: x * b.sigmoid(peer),
        lambda: r.choice([b.relu, b.hardswish, b.swish, b.assign, b.dropout])(x),
        lambda: b.scale(x, 0.5, 0.25),
        lambda: b.softmax(x, r.randrange(4)),
        lambda: b.concat([x, r.choice(same_size)], 1),
        lambda: b.transpose(b.transpose(x, [0, 2, 3, 1]) @ noise(channels, outputs), [0, 3, 1, 2]),
    ]
    return r.choices(makers, [4, 2, 1, 1, 1, 2, 4, 3, 1, 3, 1, 1, 1, 1])[0]()


def check_random_program(seed):
    r, b = random.Random(seed), pl.Builder()
    values = [b.data("x", [None, 3, None, None])]
    for _ in range(r.randint(4, 14)):
        values.append(grow(b, r, values))
    for index, value in enumerate([values[-1], *r.sample(values, 2)]):
        b.fetch(value, f"y{index}")
    text, run = str(b.program), pl.compile(b.program)
    for shape in [(1, 3, 1, 1), (2, 3, r.randint(2, 12), r.randint(2, 20))]:
        assert_matches_reference(b.program, {"x": noise(*shape)}, run=run, tolerance=1e-4)
        assert run.stats.fallback_ops == []
    assert str(b.program) == text


@pytest.mark.parametrize("seed", seeds(40))
def test_random_program(seed):
    check_random_program(seed)
