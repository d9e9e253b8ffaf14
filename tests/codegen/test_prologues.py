"""A 1x1 convolution that computes its own input, against the reference."""

import random

import numpy as np
import pytest

import pirlite as pl
from tests.codegen.support import NHWC, check, check_on_images, window_options, with_epilogue
from tests.support import assert_matches_reference, noise, outline, program_of, seeds


def pointwise(b, x, outputs=21):
    return with_epilogue(b, b.conv2d(x, noise(outputs, x.shape[-1], 1, 1), **NHWC))


def depthwise(b, x, window=(3, 3), **options):
    filter = noise(channels := x.shape[-1], 1, *window)
    return with_epilogue(b, b.conv2d(x, filter, groups=channels, **options | NHWC))


def gated(b, x):
    return x * b.sigmoid(b.pool2d(x, 1, adaptive=True, pooling_type="avg", **NHWC))


def joined(b, x):
    return b.concat([x, x[..., :3], x], 3)


MAKERS = {"conv2d": depthwise, "multiply": gated, "combine": joined}


def last_kernel(function, channels=19):
    return outline(pl.compile(program_of(function, x=[None, None, None, channels])).kernels)[-1]


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("seed", seeds(7))
def test_after_a_depthwise_convolution(seed):
    r = random.Random(seed)
    window, channels = (r.randint(1, 5), r.randint(2, 5)), r.choice([7, 16, 37, 200])
    options = window_options(r) | {"dilations": [r.randint(1, 2), r.randint(1, 2)]}
    outputs = r.choice([8, 21, 70])
    check_on_images(
        lambda b, x: pointwise(b, depthwise(b, x, window, **options), outputs), channels, 9
    )


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("maker", [gated, joined])
@pytest.mark.parametrize("outputs", [21, 125])
def test_after_a_gate_or_a_concat(maker, outputs):
    check_on_images(lambda b, x: pointwise(b, maker(b, x), outputs), 19, 1)


def test_a_gate_and_its_image_may_broadcast_along_the_batch():
    sizes = [[(images, 5, 9, 19), (gates, 1, 1, 19)] for images, gates in ((3, 3), (3, 1), (1, 3))]
    declared = {"x": [None, None, None, 19], "gate": [None, 1, 1, 19]}
    check(lambda b, x, gate: pointwise(b, gate * x), declared, sizes)


@pytest.mark.parametrize("first", MAKERS)
def test_the_two_are_one_kernel_unless_another_op_reads_the_image(first):
    def with_another_reader(b, x):
        return (y := MAKERS[first](b, x)), pointwise(b, y)

    members = last_kernel(lambda b, x: pointwise(b, MAKERS[first](b, x))).split("+")
    assert (members[0], "conv2d" in members[1:]) == (first, True)
    assert last_kernel(with_another_reader) == last_kernel(pointwise)


@pytest.mark.parametrize("maker", MAKERS.values())
def test_special_values_reach_the_same_pixels(maker):
    x = noise(2, 9, 11, 19)
    x[0, 4, 5, 1] = np.nan
    program = program_of(lambda b, x: pointwise(b, maker(b, x)), x=x.shape)
    assert_matches_reference(program, {"x": x})


def test_parts_of_other_sizes_are_refused():
    shape = [None, None, None, 8]
    run = pl.compile(
        program_of(lambda b, x, y: pointwise(b, b.concat([x, y], 3)), x=shape, y=shape)
    )
    with pytest.raises(pl.PirliteError, match="concat"):
        run({"x": noise(1, 4, 6, 8), "y": noise(1, 6, 4, 8)})
