import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, assert_close, noise, program_of


def loop(b, x):
    def body(i, y):
        return i + 1, b.if_(i > 5, lambda: -y, lambda: b.exp(y * 9))

    return b.while_(lambda i, _: i < 2, body, [0, x])[1]


def name_of(program, op):
    return next(line for line in str(program).splitlines() if op in line).split()[0]


@pytest.mark.parametrize("opt", [0, 2])
def test_any_value_by_its_printed_name(opt):
    program, image = pl.load(DIGITS), noise(2, 1, 8, 8)
    values = pl.watch(program, {"image": image}, [f"%{n}" for n in range(41)], opt=opt)
    assert_close(values["%22"], image)
    assert_close(values["%0"], program.weights["linear_0.b_0"])
    assert_close(values["%25"], values["%24"] * np.clip(values["%24"] + 3, 0, 6) / 6)
    assert_close(values["%40"], pl.compile(program)({"image": image})["fetch_name_0"])


def test_a_value_inside_a_group():
    fused = pl.optimize(program_of(lambda b, x: b.relu(x * 2), x=[2]))
    names = [name_of(fused, "multiply"), name_of(fused, "fusion_group")]
    values = pl.watch(fused, {"x": [-1, 1]}, names)
    assert [values[name].tolist() for name in names] == [[-2, 2], [0, 2]]


def test_a_value_inside_a_block_is_a_list():
    program = program_of(loop, x=[])
    made, skipped = name_of(program, "pd_op.exp"), name_of(program, "pd_op.multiply")
    values = pl.watch(program, {"x": 0}, [made, skipped])
    assert (values[made], values[skipped]) == (pytest.approx([1, np.exp(9)]), [])


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (
            lambda b, x: b.relu(b.sqrt(x - 1)),
            [2, 0],
            r"(?s)%3 = pd_op.sqrt: it makes the first NaN, in 1 of 2 elements, first at \[1\]"
            r"\n  operand %2: float32\[2\]  \[1, -1\].*test_watch",
        ),
        (lambda b, x: b.tanh(1 / x), [0], "pd_op.divide: it makes the first infinity"),
        (lambda b, x: x + 1, [np.nan], "input 'x' holds the first NaN"),
        (lambda b, x: x + b.parameter("w", [np.inf]), [1], "parameter 'w' holds the first inf"),
        (lambda b, x: (x - np.inf) * 0, [1], "pd_op.multiply: it makes the first NaN"),
        (lambda b, x: b.exp(b.where(x > 0, x, -np.inf)), [-1, 999], r"exp: .*first at \[1\]"),
        (loop, [1], "pd_op.exp: it makes the first infinity"),
    ],
)
@pytest.mark.parametrize("opt", [0, 2])
def test_it_stops_at_the_first_nan_or_infinity(function, x, message, opt):
    with pytest.raises(pl.PirliteError, match=message):
        pl.watch(program_of(function, x=[None]), {"x": x}, stop_at_nan=True, opt=opt)


def test_a_mask_of_minus_infinity_is_meant():
    def masked(b, x):
        return b.softmax(
            b.concat(
                [b.where(x > 0, x, -np.inf) + np.float32([0, -np.inf]), b.pad(x, [1, 0], -np.inf)]
            )
        )

    outputs = pl.watch(program_of(masked, x=[2]), {"x": [1, -1]}, stop_at_nan=True)
    assert outputs["y0"].sum() == pytest.approx(1)
