"""The kernels that move, resample or gather elements, against the reference."""

import random

import numpy as np
import pytest

import pirlite as pl
from tests.codegen.support import NHWC, check, check_on_images
from tests.support import assert_matches_reference, noise, outline, program_of

pytestmark = pytest.mark.usefixtures("any_target")

SIZES = [[(6, 3, 2)], [(12, 40, 70)], [(6, 1, 9000)], [(6, 0, 5)]]
CALLS = {
    "slice": lambda b, x: (x[1:-1, :, 1:], x[4], x[:, 5:], x[..., 1]),
    "steps": lambda b, x: (x[::-2, 1::3], x[..., ::-1], x[:: 2**62], b.flip(x, [0, 2])),
    "computed bounds": lambda b, x: x[: b.shape64(x)[0] // 2],
    "split": lambda b, x: b.op("pd_op.split", x, [1, 0, -1], 0),
    "equal parts": lambda b, x: b.op("pd_op.split_with_num", x, 3, 0),
    "unbind": lambda b, x: b.op("pd_op.unbind", b.reshape(x, [-1, 2, 3]), 1),
    "stack": lambda b, x: [b.stack([x] * count, axis) for count, axis in [(2, 0), (9, 2), (3, -1)]],
    "tile": lambda b, x: (b.tile(x, [2, 1, 1, 3]), b.expand(x[:1], [2, 4, -1, -1])),
    "pad": lambda b, x: (b.pad(x, [1, 0, 2, 3, 0, 9], 7), b.pad(x, [-2, 1, 0, 0, 1, -2], -1)),
    "pad it all away": lambda b, x: b.pad(b.slice(x, [0], [0], [3]), [-4, 5, 0, 0, 0, 0], 2),
    "transpose": lambda b, x: (b.transpose(x, [2, 0, 1]), b.transpose(x, [0, 2, 1])),
}


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("name", CALLS)
def test_copies(name, dtype):
    check(lambda b, x: CALLS[name](b, b.cast(x * 2.0**40, dtype)), {"x": [None] * 3}, SIZES)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_planes_become_pixels(channels):
    sizes = [[(2, channels, *size)] for size in [(1, 3), (3, 7), (40, 61)]]
    check(lambda b, x: b.transpose(x, [0, 2, 3, 1]), {"x": [None, channels, None, None]}, sizes)


def test_shuffles():
    def network(b, x):
        spread = b.pixel_shuffle(x, 2, **NHWC)
        return spread, b.pixel_unshuffle(spread, 2, **NHWC), b.channel_shuffle(x, 3, **NHWC)

    check_on_images(network, 36, 1)


@pytest.mark.parametrize("seed", range(12))
def test_resizes(seed):
    r = random.Random(seed)
    kind = ("nearest", "bilinear", "bicubic")[seed % 3]
    options = {"align_corners": r.random() < 0.4, "align_mode": r.randrange(2)}
    options |= r.choice([NHWC, {}])

    def network(b, x):
        resize, computed = getattr(b, f"{kind}_interp"), b.shape64(x)[1:3] * 2 - 1
        return resize(x, scale=[1.5, 1.0], **options), resize(x, out_size=computed, **options)

    check(network, {"x": [None] * 4}, [[(1, 1, 1, 1)], [(2, 3, 9, 5)], [(1, 20, 7, 33)]])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_borders(mode):
    sizes = [[(2, 3, 3, 4, 5)], [(1, 2, 2, 9, 40)]]
    check(lambda b, x: b.pad3d(x, [2, 1, 0, 3, 1, 0], mode), {"x": [None] * 5}, sizes)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("aligns", [False, True])
def test_grid_sample(mode, padding, aligns):
    unknown = {"x": [None] * 4, "grid": [None, None, None, 2]}
    program = program_of(
        lambda b, x, grid: b.grid_sample(x, grid, mode, padding, aligns), **unknown
    )
    for image, points in [((1, 1, 1, 1), (1, 9)), ((2, 3, 7, 12), (13, 11))]:
        x, grid = noise(*image), noise(image[0], *points, 2)
        grid.flat[:16:2] = np.nan, np.inf, -np.inf, 1e30, -1, 1, 0, -3e9
        x[..., 0, 0] = np.inf
        assert assert_matches_reference(program, {"x": x, "grid": grid}).stats.fallback_ops == []


@pytest.mark.parametrize("axis", [[0], [1], [2, 1], [0, 1, 2]])
def test_reductions_off_the_last_axis(axis):
    def network(b, x):
        return b.sum(x, axis), b.mean(x, axis, keepdim=True), b.max(x, axis)

    check(network, {"x": [None] * 4}, [[(1, 1, 1, 1)], [(3, 20, 30, 37)], [(700, 2, 1, 8)]])


@pytest.mark.parametrize(("inputs", "outputs"), [(16, 1), (43, 2)])
def test_convolutions_to_a_channel_or_two(inputs, outputs):
    def network(b, x):
        dense = b.conv2d(x, noise(outputs, inputs, 3, 2), paddings=1, strides=[1, 2], **NHWC)
        return b.sigmoid(dense), b.conv2d_transpose(x, noise(inputs, outputs, 2, 3), 2, **NHWC)

    check_on_images(network, inputs, 2)


def test_depthwise_rows_that_go_in_bands():
    filter = noise(700, 1, 5, 3)
    check_on_images(lambda b, x: b.conv2d(x, filter, paddings=2, groups=700, **NHWC), 700, 3)


def test_weights_that_are_fetched_ahead():
    def network(b, x):
        return x @ noise(2100, 70), b.conv2d(x, noise(40, 2100, 2, 1), strides=3, **NHWC)

    check_on_images(network, 2100, 2)


def test_channels_stay_last_through_a_shuffle_unit():
    def network(b, x):
        y = b.prelu(b.conv2d(x, noise(12, 3, 1, 1)), noise(12), mode="channel")
        y = b.transpose(b.reshape(y, [-1, 2, 6, 4, 5]), [0, 2, 1, 3, 4])
        left, right = b.op("pd_op.split_with_num", b.reshape(y, [-1, 12, 4, 5]), 2, 1)
        y = b.concat([left[:, 1:], b.conv2d(right, noise(6, 6, 1, 1))], 1)
        return b.mean(y * b.max(y, [1], keepdim=True), [2, 3])

    program = program_of(network, x=[None, 3, 4, 5])
    assert assert_matches_reference(program, {"x": noise(2, 3, 4, 5)}).stats.fallback_ops == []
    assert outline(pl.optimize(program, "default,-fuse")).count("transpose") == 1
