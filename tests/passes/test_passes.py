import numpy as np
import pytest

import pirlite as pl
from pirlite.passes.grouping import MOST_MEMBERS
from tests.support import DIGITS, assert_close, noise, outline, program_of

IMAGE = [None, 4, None, None]


def after(passes, function, **shapes):
    """The outline after some passes, which must keep the program valid and its results the same."""
    program = program_of(function, **shapes)
    optimized = pl.optimize(program, passes, verify_each=True)
    feeds = {name: noise(*(size or 6 for size in shape)) for name, shape in shapes.items()}
    actual, expected = (pl.compile(x, opt=0)(feeds) for x in (optimized, program))
    for name in expected:
        assert_close(actual[name], expected[name])
    return " ".join(outline(optimized))


def conv(b, x, **options):
    return b.conv2d(x, noise(4, 4, 1, 1), **options)


def norm(b, x):
    return b.batch_norm(x, noise(4), np.abs(noise(4)), noise(4), noise(4))


def test_dce_drops_unused_ops_and_weights_but_no_input_or_effect():
    b = pl.Builder()
    x = b.data("x", [2])
    b.data("unused", [2])
    b.exp(x * b.parameter("w", noise(2)))
    b.shadow_output(b.relu(x), "kept")
    program = pl.optimize(b.program, "dce")
    assert (outline(program), program.weights) == (["relu", "shadow_output"], {})
    assert list(program.inputs) == ["x", "unused"]


def test_cse_merges_only_what_is_the_same():
    assert after("cse", lambda b, x: b.exp(x + 1) * b.exp(x + 1), x=[3]) == "add exp multiply"
    assert after("cse", lambda b, x: (x * 0.0, x * -0.0), x=[3]) == "multiply multiply"
    assert after("cse", lambda b, x: (b.softmax(x, 0), b.softmax(x)), x=[3, 3]).count("soft") == 2


def test_constants_fold_unless_they_would_grow():
    def small(b, x):
        return x + b.concat([b.exp(noise(2)), b.full([1], 3) * 2])

    assert after("fold_constants", small, x=[3]) == "add"
    assert after("fold_constants", lambda b: b.add(noise(99, 1), noise(99))) == "add"


def test_parameters_without_weights_are_left_alone():
    text = str(program_of(lambda b, x: norm(b, conv(b, x)) * b.exp(noise(1)), x=IMAGE))
    program = pl.optimize(pl.parse(text))
    assert len(program.declared("parameter")) == 6
    assert program.weights == {}


FOLDING = "expand_batch_norm,fold_constants,fold_into_convolution"


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: norm(b, conv(b, x)),
        lambda b, x: norm(b, conv(b, x) + noise(1, 4, 1, 1)) * 3 - 1,
        lambda b, x: noise(4, 1, 1) + 2 * conv(b, x) / noise(4, 1, 1),
        lambda b, x: b.scale(conv(b, x), 3, 2, bias_after_scale=False),
        lambda b, x: norm(b, b.conv2d_transpose(x, noise(4, 2, 3, 3), strides=2, groups=2)),
    ],
)
def test_scales_and_shifts_fold_into_a_filter_and_a_bias(function):
    assert after(FOLDING, function, x=IMAGE).replace("_transpose", "") == "conv2d add"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda b, x: (y := conv(b, x), y * 2), "conv2d multiply"),
        (lambda b, x: (y := conv(b, x) + 1, y * 2), "conv2d add multiply"),
        (lambda b, x: conv(b, x) * noise(4), "conv2d multiply"),
        (lambda b, x: conv(b, x) * noise(1, 1, 4, 1, 1), "conv2d multiply"),
        (lambda b, x: conv(b, x) * np.inf, "conv2d multiply"),
        (lambda b, x: 1 - conv(b, x), "conv2d subtract"),
        (lambda b, x: (conv(b, x) + x) * 2, "conv2d add multiply"),
    ],
)
def test_what_must_not_fold(function, expected):
    assert after(FOLDING, function, x=[1, 4, 4, 4]) == expected


def test_folding_leaves_a_shared_filter_as_it_is():
    def twice(b, x):
        filter = b.parameter("w", noise(4, 4, 1, 1))
        return norm(b, b.conv2d(x, filter)), b.conv2d(x, filter)

    assert after(FOLDING, twice, x=IMAGE) == "conv2d add conv2d"


def test_channels_last_leaves_a_transpose_only_at_each_end():
    def network(b, x):
        y = b.relu(conv(b, x) * noise(4, 1, 1)) + x
        return b.softmax(b.concat([b.pool2d(y, 3, paddings=1), y], 1), 1)

    assert after("channels_last,cse,fold_constants", network, x=IMAGE) == (
        "transpose conv2d multiply relu add pool2d combine concat softmax transpose"
    )


def test_channels_last_leaves_other_programs_alone():
    assert after("channels_last", lambda b, x: b.relu(x) + x, x=IMAGE) == "relu add"


FUSING = "fuse_epilogues,fuse"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda b, x: b.relu(x @ noise(4, 4) + noise(4)) + x, "matmul+add+relu+add"),
        (lambda b, x: (y := x @ noise(4, 4)) * b.sigmoid(y), "matmul+sigmoid+multiply"),
        (lambda b, x: (y := x @ noise(4, 4) + 1, b.relu(y)), "matmul+add relu"),
        (lambda b, x: (x @ noise(4, 4) + 1) * noise(6, 1), "matmul+add multiply"),
        (lambda b, x: x @ noise(4, 4) + x @ noise(4, 4), "matmul matmul+add"),
        (lambda b, x: (y := x @ noise(4, 4)) + b.softmax(y), "matmul softmax+add"),
        (lambda b, x: b.relu(x @ noise(4)), "matmul relu"),
        (lambda b, x: (y := b.exp(x)) * b.relu(y), "exp+relu+multiply"),
        (lambda b, x: (y := b.exp(x), b.relu(y) + 1), "exp+relu+add"),
        (lambda b, x: (y := b.exp(x)) * b.softmax(y), "exp+softmax+multiply"),
        (
            lambda b, x: b.exp(x @ noise(4)) * b.relu(x @ noise(6, 4, 1)),
            "matmul exp matmul+relu multiply",
        ),
    ],
)
def test_fusion(function, expected):
    assert after(FUSING, function, x=[None, 4]) == expected


def test_groups_are_bounded():
    def chain(b, x):
        for _ in range(70):
            x = b.relu(x)
        return x

    sizes = [len(group.split("+")) for group in after(FUSING, chain, x=[4]).split()]
    assert (sum(sizes), max(sizes)) == (70, MOST_MEMBERS)


def test_each_pass_leaves_a_valid_program_with_its_locations():
    program = pl.optimize(pl.load(DIGITS), verify_each=True)
    assert "Conv2D" in str(next(op for op in program.ops if op.regions).error(""))
    assert all("inference.json" in str(op.error("")) for op in program.ops)
    assert outline(program) == [
        "transpose",
        "conv2d+add+hardswish",
        "depthwise_conv2d+add+hardswish",
        "conv2d+add+hardswish",
        "pool2d",
        "conv2d+add+hardswish",
        "pool2d",
        "transpose",
        "flatten",
        "matmul+add",
        "softmax",
    ]


def test_the_trained_model_compiles_as_recorded(golden):
    program = pl.load(DIGITS)
    golden.text(program, passes="default")
    with np.load(DIGITS / "held_out.npz") as data:
        golden.outputs(program, {"image": data["image"][:4]})


def test_a_group_may_end_in_an_op_that_nothing_reads():
    def dead_end(b, x):
        b.relu(y := b.exp(x))
        return y

    assert after("fuse", dead_end, x=[3]) == "exp+relu"


def test_groups_do_not_nest():
    def chain(b, x):
        return b.exp(b.relu(x @ noise(4, 4))) * b.softmax(x + 1)

    assert after([FUSING] * 2, chain, x=[2, 4]) == after(FUSING, chain, x=[2, 4])
