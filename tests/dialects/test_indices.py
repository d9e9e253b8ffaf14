"""Indexing values, and indices that are out of range."""

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, result_of

KEYS = np.s_[
    1, -1, (0, -2), ::-1, 1:, (..., 0), (None, 1, None), (slice(3, 0, -2), None, slice(-2)), 9:, ()
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_a_value_is_indexed_as_an_array_is(key):
    x = noise(4, 3, 2)
    np.testing.assert_array_equal(result_of(lambda b, x: x[key], x=x), x[key], strict=True)


def test_an_index_or_a_bound_may_be_computed():
    x = noise(4, 3)
    result = result_of(lambda b, x, i: x[-i:, i - 3], x=x, i=np.array(2))
    np.testing.assert_array_equal(result, x[-2:, -1])


@pytest.mark.parametrize(
    ("key", "message"),
    [((0, 0), "at most 1 indices"), (3, "an index into axis 0 of size 3")],
)
def test_a_key_that_cannot_be_followed_is_refused(key, message):
    b = pl.Builder()
    with pytest.raises(pl.PirliteError, match=message):
        b.data("x", [3])[key]
    assert len(b.program.ops) == 1


def read_from_array(b, x, i):
    array = b.create_array([3, 3])
    b.array_write_(array, x, 0)
    return b.array_read(array, i)


def write_to_array(b, x, i):
    b.array_write_(b.create_array([3, 3]), x, i)
    return x


READERS = {
    "gather": lambda b, x, i: b.gather(x, i),
    "gather_nd": lambda b, x, i: b.gather_nd(x, i),
    "index_select": lambda b, x, i: b.index_select(x, i, 1),
    "index_sample": lambda b, x, i: b.index_sample(x[:1], i[None]),
    "take_along_axis": lambda b, x, i: b.take_along_axis(x, i[None], 1),
    "embedding": lambda b, x, i: b.embedding(i, x),
    "one_hot": lambda b, x, i: b.one_hot(i, 3),
    "slice": lambda b, x, i: b.slice(x, 0, i, i + 1, decrease_axis=0),
    "set_value": lambda b, x, i: b.set_value(x, i, i + 1, 1, 0, [1], decrease_axes=0),
    "scatter": lambda b, x, i: b.scatter(x, i, x[:1]),
    "scatter_nd_add": lambda b, x, i: b.scatter_nd_add(x, i, x[0]),
    "index_add": lambda b, x, i: b.index_add(x, i, x[:1]),
    "index_put": lambda b, x, i: b.index_put(x, [i], x[0]),
    "put_along_axis": lambda b, x, i: b.put_along_axis(x, i[None], x[:1, :1], 1),
    "array_read": read_from_array,
    "array_write_": write_to_array,
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize("opt", [0, 2])
def test_an_index_out_of_range_is_an_error(name, index, opt):
    with pytest.raises(pl.PirliteError, match=f"{name}: expected .*ind.*, found {index}\n  at"):
        result_of(READERS[name], opt, x=noise(3, 3), i=np.array([index]))


@pytest.mark.parametrize(
    "grow",
    [lambda b, n: b.sequence_mask(n), lambda b, n: b.repeat_interleave_with_tensor_index(n, n, 0)],
)
def test_a_size_that_comes_from_data_is_held_to_the_limit(grow, monkeypatch):
    monkeypatch.setenv("PIRLITE_MAX_TENSOR_BYTES", str(2**21))
    assert result_of(grow, n=np.array([2**18])).nbytes == 2**21
    with pytest.raises(pl.PirliteError, match="set PIRLITE_MAX_TENSOR_BYTES"):
        result_of(grow, n=np.array([2**18 + 1]))
