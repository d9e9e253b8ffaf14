import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, program_of


@pytest.fixture
def run():
    return pl.compile(program_of(lambda b, x: x + 0, x=[None, 3]))


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_an_array_may_lie_in_memory_in_any_way(run, disguise):
    x = noise(4, 3)
    np.testing.assert_array_equal(run({"x": disguise(x)})["y0"], x)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r"missing input 'x' \(float32\[\?, 3\]\)"),
        ({"X": noise(1, 3)}, "unknown input 'X'; known: x"),
        ({"x": noise(1, 4)}, r"input 'x': expected shape \[\?, 3\], found shape \[1, 4\]"),
        ({"x": noise(3)}, r"input 'x': expected shape \[\?, 3\], found shape \[3\]"),
        ({"x": np.ones((1, 3))}, "input 'x': expected dtype float32, found dtype float64"),
        ({"x": [[1], [2, 3]]}, "input 'x': "),
        ({"x": None}, "input 'x': expected an array, or a list of numbers, found None"),
        ({"x": [np.ones(3, "uint8")]}, "expected dtype float32, found dtype uint8; .*astype"),
        (noise(1, 3), r"a dict with an array for each of \['x'\], found ndarray"),
    ],
)
def test_a_wrong_feed_is_named(run, feeds, message):
    with pytest.raises(pl.PirliteError, match=message):
        run(feeds)
