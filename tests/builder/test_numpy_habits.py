"""A value's indexing and methods, against the same expression on NumPy's arrays."""

import numpy as np
import pytest

import pirlite as pl
from tests.support import assert_close, noise, program_of


def both_ways(expression, *, is_open=False, **arrays):
    b = pl.Builder()
    values = {
        name: b.data(name, [None] * x.ndim if is_open else x.shape, x.dtype)
        for name, x in arrays.items()
    }
    b.fetch(eval(expression, {"np": np} | values), "y")
    expected = np.asarray(eval(expression, {"np": np} | arrays))
    return pl.compile(b.program, opt=2 if is_open else 0)(arrays)["y"], expected


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        *("ids", "grid", ":, ids", ":, grid", "..., grid", "[2, 0]", "[]", "range(2)", "small"),
        *("ids, ids", "ids, :, ids", ":, grid, ids", "1, :, ids", ":, 1, ids", "1, ids", "ids, 1"),
        *("None, ids", "ids, None, ids", ":, ids, ..., ids", "1:, ids, ::-1", "one, :, ids"),
        *("x > 0", "rows", "rows, 1:", "x[0] > 0, ...", "..., x[0] > 0", "rows, [1]"),
        *("np.array([True, False, True])", "[[0], [1]], [1, 2]", "x > 99"),
    ],
)
def test_indexing_by_arrays_and_masks(key, is_open):
    arrays = {
        "x": noise(3, 3, 3),
        "ids": np.array([2, -1]),
        "grid": np.array([[0, 1], [2, 0], [1, 1], [-3, 2]], "int32"),
        "small": np.array([1, 2], "uint8"),
        "one": np.array(1),
        "rows": np.array([True, False, True]),
    }
    assert_close(*both_ways(f"x[{key}]", is_open=is_open, **arrays), 0)


def test_a_mask_of_another_size_is_an_error():
    b = pl.Builder()
    x = b.data("x", [None, 2])
    with pytest.raises(
        pl.PirliteError, match=r"indexing: expected a mask that fits the axes \[2\]"
    ):
        x[:, [True, False, True]]
    b.fetch(x[b.data("mask", [None], "bool")], "y")
    for opt in (0, 2):
        with pytest.raises(pl.PirliteError, match="holds the elements of"):
            pl.compile(b.program, opt)({"x": noise(3, 2), "mask": [True, False]})


@pytest.mark.parametrize("key", [1.5, [1.5], "a", True, np.float32(1)])
def test_what_is_no_index_is_refused(key):
    x = pl.Builder().data("x", [3])
    with pytest.raises(pl.PirliteError, match="an array of integers or bools"):
        x[key]
    assert len(x.program.ops) == 1


REDUCTIONS = [
    f"{name}({arguments})"
    for name in ("sum", "prod", "mean", "var", "std", "max", "min", "all", "any")
    for arguments in ("", "-1", "axis=(0, 2), keepdims=True", "()")
]


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_methods(dtype):
    x = (noise(2, 1, 3) * 60).astype(dtype)
    for method in [
        *("T", "mT", "transpose()", "transpose(1, 2, 0)", "transpose((0, -1, 1))"),
        *("swapaxes(0, -1)", "reshape(3, 2)", "reshape((-1,))", "reshape(6)", "reshape([1, -1])"),
        *("flatten()", "ravel()", "squeeze()", "squeeze(1)", "astype(np.float64)", "astype(bool)"),
        *("argmax()", "argmin(0)", "argmax(-1, keepdims=True)", "cumsum()", "cumsum(2)"),
        *("sum(0, 'float64')", "sum(dtype='int32')", *REDUCTIONS),
        *(("clip(-9, 9)", "clip(max=0)", "clip(x[0])") if dtype != "bool" else ()),
    ]:
        found, expected = both_ways(f"x.{method}", x=x)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), method
        assert_close(found, expected)


def test_reshape_takes_names_and_values_but_not_none():
    b = pl.Builder()
    x = b.data("x", ["batch", "length", 4])
    rows = x.reshape(-1, 4)
    b.fetch(rows.reshape("length", "batch", 2, 2), "named")
    b.fetch(rows.reshape(b.shape64(x)), "computed")
    b.fetch(x.reshape(0, -1), "kept")
    results = pl.compile(b.program)({"x": noise(2, 3, 4)})
    assert [y.shape for y in results.values()] == [(3, 2, 2, 2), (2, 3, 4), (2, 12)]
    with pytest.raises(pl.PirliteError, match="reshape: expected a size's name, 0 to keep"):
        x.reshape(x.shape[0], -1)
    with pytest.raises(pl.PirliteError, match="lenght.*length"):
        x.reshape("lenght", -1)


def test_a_failed_method_names_the_line_and_adds_nothing():
    program = program_of(lambda b, x: x, x=[2, 3])
    x = program.ops[0].result
    for call in (lambda: x.squeeze(0), lambda: x.var(2), lambda: x.swapaxes(0, 5)):
        with pytest.raises(pl.PirliteError, match="test_numpy_habits.py"):
            call()
    assert len(program.ops) == 2
