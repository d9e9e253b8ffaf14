import inspect

import numpy as np
import pytest

import pirlite as pl
from tests.support import noise, program_of, reference_case


def test_a_program_describes_itself():
    weights = noise(4, 3)
    b = pl.Builder()
    x = b.data("x", [None, 4])
    b.fetch(b.softmax(x @ b.parameter("w", weights)), "y")
    assert [op.name for op in b.program.ops] == [
        "pd_op.data",
        "builtin.parameter",
        "pd_op.matmul",
        "pd_op.softmax",
        "pd_op.fetch",
    ]
    assert b.program.inputs == {"x": pl.TensorType((None, 4), np.dtype("float32"))}
    assert b.program.outputs["y"].shape == (None, 3)
    np.testing.assert_array_equal(b.program.weights["w"], weights)
    assert len(reference_case().ops) == 6


@pytest.mark.parametrize("is_writeable", [True, False])
def test_a_parameter_is_a_copy(is_writeable):
    weights = np.ones(3, "float32")
    view, weights.flags.writeable = weights[:], is_writeable
    program = program_of(lambda b: b.parameter("w", weights))
    view[:] = 7
    assert pl.compile(program)({})["y0"].tolist() == [1, 1, 1]


def test_operators_take_numbers_lists_and_arrays_on_either_side():
    def formula(x, matrix):
        return (2 - x) / [1, 2] + 3 * -x - 1 / x + matrix @ x + (matrix * x) @ matrix

    x, matrix = noise(2, 2), noise(2, 2)
    program = program_of(lambda b, x: formula(x, matrix), x=[2, 2])
    np.testing.assert_allclose(pl.compile(program)({"x": x})["y0"], formula(x, matrix), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda b, x: b.conv2d(x, noise(8, 3, 3, 3), strides=2), (None, 8, 4, None)),
        (lambda b, x: b.conv2d_transpose(x, noise(3, 2, 2, 2), strides=2), (None, 2, 20, None)),
        (lambda b, x: b.pool2d(x, [2, 5], adaptive=True), (None, 3, 2, 5)),
        (lambda b, x: b.reshape(x, [0, -1, 5, 0]), (None, 6, 5, None)),
        (lambda b, x: b.flatten(x, 1, 2), (None, 30, None)),
        (lambda b, x: b.concat([x, noise(2, 1, 10, 7)], 1), (2, 4, 10, 7)),
        (lambda b, x: b.concat([b.flatten(x), [1, 2]]), (None,)),
        (lambda b, x: x + noise(6), (None, 3, 10, 6)),
        (lambda b, x: b.reshape(x, b.shape64(x)), (None,) * 4),
        (lambda b, x: b.reshape(x, b.full_int_array([0, 30, -1])), (None, 30, None)),
    ],
)
def test_unknown_sizes_stay_as_few_as_they_can(function, shape):
    assert program_of(function, x=[None, 3, 10, None]).outputs["y0"].shape == shape


def test_an_error_names_the_op_the_line_and_the_cause():
    b = pl.Builder()
    x, w = b.data("x", [None, 4]), b.parameter("w", noise(5, 3))
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(pl.PirliteError) as failure:
        b.relu(x @ w)
    assert str(failure.value) == (
        "pd_op.matmul: expected equal inner sizes, "
        "found 4 in tensor<?x4xf32> and 5 in tensor<5x3xf32>\n"
        f"  at {__file__}:{line}\n"
        "    b.relu(x @ w)"
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: x + noise(5), r"add: expected shapes that broadcast, found .* and \[5\]"),
        (lambda b, x: x + np.ones(8), "one dtype, found float32 and float64"),
        (lambda b, x: x + "one", "y: expected a value, a number or an array, found 'one'"),
        (lambda b, x: x + pl.Builder().data("x", []), "one of another program"),
        (lambda b, x: b.softmax(x, axis=4), "an axis of a tensor of rank 4, found 4"),
        (lambda b, x: b.softmax(x, axis=1.5), "axis: expected an integer, found 1.5"),
        (lambda b, x: b.softmax(x, dim=1), "unknown attribute 'dim'; known: axis, x"),
        (lambda b, x: b.softmax(x, 1, axis=1), "axis is given twice"),
        (lambda b, x: b.conv2d(x), "conv2d: missing filter"),
        (lambda b, x: b.conv2d(x, noise(2, 4, 1, 1)), "expected 4 input channels .*found 3"),
        (lambda b, x: b.conv2d(x, noise(2, 3, 9, 9)), "a window of 9, found size 8"),
        (lambda b, x: b.conv2d(x, noise(2, 3, 1, 1), 0), "strides: .* each from 1 to"),
        (lambda b, x: b.pool2d(x, 2, pooling_type="sum"), "'max' or 'avg', found 'sum'"),
        (lambda b, x: b.pool2d(x, x), "a list of integers of known length as kernel_size"),
        (lambda b, x: b.nearest_interp(x), "a scale or 2 sizes"),
        (lambda b, x: b.reshape(x, [7, -1]), "a shape that holds the elements"),
        (lambda b, x: b.reshape(x, [-1, -1]), "at most one -1"),
        (lambda b, x: b.transpose(x, [0, 1, 1, 2]), "each axis of"),
        (lambda b, x: b.concat([x, noise(1, 3, 8, 7)], 1), "differ only on axis 1"),
        (lambda b, x: b.split(x), "expected a vector"),
        (lambda b, x: b.dropout(x, is_test=False), "eval mode"),
        (lambda b, x: b.data("x", [1]), "already has input 'x'"),
        (lambda b, x: b.data("z", [1], "uint64"), "unknown dtype 'uint64'"),
        (lambda b, x: b.full([1], 300, "uint8"), "numbers that fit uint8, found 300"),
        (lambda b, x: b.full_int_array([2**40], "int32"), "numbers that fit int32"),
        (lambda b, x: b.data("z", [-2]), "a size of 0 or more"),
        (lambda b, x: b.full([2**40, 2**40], 0), "could fit in memory"),
        (lambda b, x: b.parameter("w", ["a"]), "parameter 'w': unknown dtype"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_trace(mistake, message):
    b = pl.Builder()
    x = b.data("x", [1, 3, 8, 8])
    before = str(b.program)
    with pytest.raises(pl.PirliteError, match=message):
        mistake(b, x)
    assert (str(b.program), b.program.weights) == (before, {})


def test_a_number_must_fit_an_integer_tensor():
    with pytest.raises(pl.PirliteError, match="numbers that fit int32, found 0.5"):
        pl.Builder().data("x", [2], "int32") * 0.5
    with pytest.raises(pl.PirliteError, match="numbers that fit int64"):
        pl.Builder().data("x", [2], "int64") * [2**53 + 1, 1.0]


def test_methods_show_their_signatures():
    assert str(inspect.signature(pl.Builder().softmax)) == "(x, axis=-1)"


@pytest.mark.parametrize("is_literal", [False, True])
def test_a_list_that_is_stacked_into_a_column_keeps_its_length(is_literal):
    def network(b, x, y):
        sizes = b.full_int_array([2, 3]) if is_literal else b.shape64(y)
        return b.reshape(x, b.stack([sizes], 1))

    run = pl.compile(program_of(network, x=[None], y=[None, None]))
    assert run({"x": noise(6), "y": noise(2, 3)})["y0"].shape == (2, 3)
