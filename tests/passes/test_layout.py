"""The passes that save copies around convolutions."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.pd_op.rearranging import Flip
from tests.support import assert_close, noise, outline, program_of

IMAGE, SIGNAL = [None, 4, None, None], [None, 4, None]


def after(passes, function, shape):
    """The ops after the passes, which must keep the results, or the error, at several sizes."""
    program = program_of(function, x=shape)
    optimized = pl.optimize(program, passes, verify_each=True)
    original, changed = (pl.compile(x, opt=0) for x in (program, optimized))
    for open_sizes in ((2, 6, 7), (1, 1, 1), (1, 0, 0), (0, 3, 3)):
        sizes = iter(open_sizes)
        feeds = {"x": noise(*(size or next(sizes) for size in shape))}
        try:
            expected = original(feeds)
        except pl.PirliteError:
            with pytest.raises(pl.PirliteError):
                changed(feeds)
        else:
            for name, actual in changed(feeds).items():
                assert_close(actual, expected[name])
    return outline(optimized)


def conv1d(b, x, taps=3, padding=1):
    filter = noise(4, x.shape[1], 1, taps)
    return b.conv2d(b.unsqueeze(x, 2), filter, paddings=[0, padding]).squeeze(2)


BETWEEN_SIGNALS = {
    "residual": lambda b, x: b.relu(conv1d(b, x) * noise(4, 1)) + x,
    "mask": lambda b, x: x * b.cast(x[:, :1] > 0, "float32"),
    "gate": lambda b, x: b.tanh(x[:, :2]) * b.sigmoid(x[:, 2:]),
    "coupling": lambda b, x: b.concat(b.split(b.flip(x, [1, -1]), [1, 3], 1)[::-1], -2),
    "longer": lambda b, x: b.concat([x, x[:, :, ::2]], 2),
    "border": lambda b, x: b.pad(x, [0, 0, 1, 0, 2, 1], 0.5),
    "norm": lambda b, x: b.gelu(b.layer_norm(x.mT, noise(4), noise(4)).mT),
    "softmax": lambda b, x: b.softmax(x, 1) + b.softmax(x, -1),
    "means": lambda b, x: x - b.mean(x, [1], keepdim=True) * b.max(x, [2], keepdim=True),
    "shape": lambda b, x: x + b.cast(b.shape(x)[1] - 2 * b.shape(x)[2], "float32"),
    "transposed": lambda b, x: b.conv2d_transpose(
        b.unsqueeze(x, -2), noise(4, 3, 1, 4), strides=[1, 2]
    ).squeeze(-2),
}


@pytest.mark.parametrize("name", BETWEEN_SIGNALS)
def test_a_signal_is_transposed_only_at_each_end(name):
    def network(b, x):
        return conv1d(b, BETWEEN_SIGNALS[name](b, conv1d(b, x)))

    assert after("channels_last,cse,fold_constants", network, SIGNAL).count("transpose") == 2


@pytest.mark.parametrize("axis", [1, 2])
def test_a_signal_is_reduced_where_it_lies(axis):
    ops = after("channels_last", lambda b, x: b.sum(conv1d(b, x), [axis]), SIGNAL)
    assert ops.count("transpose") == 1


def test_a_signal_that_broadcasts_to_an_image():
    after("channels_last", lambda b, x: conv1d(b, x) + noise(3, 1, 1, 1), SIGNAL)
    after("channels_last", lambda b, x: conv1d(b, x) + noise(3, 1, 1, 1), [2, 4, 5])


def test_a_users_op_keeps_its_layout():
    class Unflipped(Flip, name="test_layout.unflipped"):
        def reference(self, x):
            return x.cumsum(1)

    def network(b, x):
        return b.program.add(Unflipped, conv1d(b, x), [1]).result

    assert after("channels_last", network, SIGNAL)[-2] == "transpose"


def test_residuals_of_1d_convolutions_become_epilogues():
    def network(b, x):
        y = conv1d(b, x)
        return b.relu(conv1d(b, b.pad(y, [0, 0, 0, 0, 2, 0]), padding=0) + y)

    assert after("default", network, SIGNAL) == (
        ["unsqueeze", "transpose", "conv2d", "conv2d+add+relu", "squeeze", "transpose"]
    )


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_an_image_is_padded_where_it_lies(mode):
    def network(b, x):
        volume = b.conv2d(x, noise(4, 4, 1, 1))[:, :, None]
        return b.conv2d(b.pad3d(volume, [1, 0, 0, 2, 0, 0], mode).squeeze(2), noise(4, 4, 3, 3))

    ops = after("channels_last,fold_padding", network, IMAGE)
    assert ops.count("transpose") == 2
    assert (ops == ["transpose", "conv2d", "conv2d", "transpose"]) == (mode == "constant")


@pytest.mark.parametrize(
    ("paddings", "value", "options", "is_folded"),
    [
        ([0, 0, 0, 0, 1, 0, 0, 2], 0, {}, True),
        ([0, 0, 0, 0, 2, 0, 1, 1], 0, {"paddings": 1, "dilations": 2, "strides": 2}, True),
        ([0, 0, 0, 0, 1, 1, 1, 1], 0, {"paddings": 5, "padding_algorithm": "VALID"}, True),
        ([0, 0, 0, 0, 1, 1, 1, 1], 0, {"padding_algorithm": "SAME"}, False),
        ([0, 0, 0, 0, 1, 1, 1, 1], 1, {}, False),
        ([0, 0, 0, 0, 2, 2, 2, 2], 0, {}, False),
        ([0, 0, 0, 0, 1, -1, 1, 1], 0, {}, False),
        ([1, 0, 0, 0, 1, 1, 1, 1], 0, {}, False),
    ],
)
def test_borders_of_zeros_fold(paddings, value, options, is_folded):
    def network(b, x):
        return b.conv2d(b.pad(x, paddings, value), noise(4, 4, 3, 3), **options)

    assert ("pad" not in after("fold_padding", network, IMAGE)) == is_folded


@pytest.mark.parametrize(
    ("shape", "first", "view", "second", "is_cancelled"),
    [
        ([None, None, None, 4], (0, 3, 1, 2), lambda b, x: b.flatten(x, 2), (0, 2, 1), True),
        ([None, 1, None, 4], (0, 3, 1, 2), lambda b, x: x.squeeze(2), (0, 2, 1), True),
        ([None, None, 4], (0, 2, 1), lambda b, x: b.unsqueeze(x, 2), (0, 2, 3, 1), True),
        ([None, 6, 4], (0, 2, 1), lambda b, x: x.reshape([0, 4, 2, 3]), (0, 2, 3, 1), True),
        ([None, 6, 4], (0, 2, 1), lambda b, x: x.reshape([0, 4, 2, 3]), (0, 3, 2, 1), False),
        ([None, None, None, 4], (0, 3, 2, 1), lambda b, x: b.flatten(x, 2), (0, 2, 1), False),
        ([1, None, 7, 4], (0, 3, 1, 2), lambda b, x: x.reshape([1, 4, 14]), (0, 2, 1), False),
        ([None, None, None, 4], (0, 3, 1, 2), lambda b, x: x.squeeze(2), (0, 2, 1), False),
    ],
)
def test_transposes_cancel_across_a_view(shape, first, view, second, is_cancelled):
    def network(b, x):
        return b.transpose(view(b, b.transpose(x, first)), second)

    assert ("transpose" not in after("cancel_transposes", network, shape)) == is_cancelled


def branch(height, width, gain=1, **options):
    options = {"paddings": [height // 2, width // 2]} | options
    inputs = 4 // options.get("groups", 1)
    return lambda b, x: b.conv2d(x, noise(4, inputs, height, width) * gain, **options)


@pytest.mark.parametrize(
    ("branches", "left"),
    [
        ([branch(5, 5), branch(5, 1), branch(1, 5)], 1),
        ([branch(3, 1), branch(1, 3), branch(3, 3)], 1),
        ([branch(1, 1, strides=2, groups=2), branch(3, 3, strides=2, groups=2)], 1),
        ([branch(5, 5), branch(3, 3, dilations=2, paddings=2)], 1),
        ([branch(3, 3, dilations=2, paddings=2), branch(1, 1)], 1),
        ([branch(3, 3), branch(2, 2, paddings=[0, 1, 1, 0])], 1),
        ([branch(3, 3, dilations=2, paddings=2), branch(3, 3)], 2),
        ([branch(3, 1), branch(1, 3)], 2),
        ([branch(3, 3), branch(1, 1, strides=9)], 2),
        ([branch(3, 3, paddings=0), branch(1, 1)], 2),
        ([branch(3, 3), branch(1, 1, groups=2)], 2),
        ([branch(3, 3), branch(1, 1, gain=np.inf)], 2),
        ([branch(3, 3), lambda b, x: branch(1, 1)(b, b.relu(x))], 2),
    ],
)
def test_parallel_convolutions_merge(branches, left):
    def network(b, x):
        first, *others = (each(b, x) + noise(4, 1, 1) for each in branches)
        return sum(others, first)

    assert after("merge_convolutions", network, IMAGE).count("conv2d") == left


def test_a_convolution_with_another_reader_is_not_merged():
    def network(b, x):
        return (y := branch(3, 3)(b, x)), y + branch(1, 1)(b, x)

    assert after("merge_convolutions", network, IMAGE) == ["conv2d", "conv2d", "add"]
