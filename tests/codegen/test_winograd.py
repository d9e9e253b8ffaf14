import random

import numpy as np
import pytest

import pirlite as pl
from pirlite import compilation
from pirlite.codegen.llvm.schedules.winograd import Winograd
from tests.codegen.support import NHWC, check_on_images, window_options, with_epilogue
from tests.support import noise, program_of

pytestmark = pytest.mark.usefixtures("any_target")


@pytest.fixture
def launches(monkeypatch):
    """Gets an item for each host function that can take Winograd's way."""
    made, launch = [], Winograd.launch
    monkeypatch.setattr(compilation, "cache_key", lambda *_: None)
    monkeypatch.setattr(Winograd, "launch", lambda *given: made.append(1) or launch(*given))
    return made


@pytest.mark.parametrize("seed", range(16))
def test_any_window(seed, launches, monkeypatch):
    monkeypatch.setattr(Winograd, "pays_off", lambda *_: True)
    r = random.Random(seed)
    inputs, taps = r.choice([5, 16, 21]), [r.choice([1, 2, 3, 3, 5, 7, 9]), r.choice([3, 4, 5, 7])]
    filter = noise(r.choice([5, 24, 43, 70]), inputs, *r.sample(taps, 2))
    options = window_options(r) | {"dilations": [r.choice([1, 1, 2, 3]) for _ in "hw"]}
    check_on_images(lambda b, x: with_epilogue(b, b.conv2d(x, filter, **options)), inputs, 25)
    assert launches


@pytest.mark.parametrize("is_winograd", [False, True])
def test_several_of_the_widest_panels_and_a_partial_one(is_winograd, launches, monkeypatch):
    monkeypatch.setattr(Winograd, "pays_off", lambda *_: is_winograd)
    filter = noise(253, 16, 3, 3)
    check_on_images(lambda b, x: with_epilogue(b, b.conv2d(x, filter, **NHWC)), 16, 5)
    assert bool(launches) == is_winograd


def convolution(filter, **options):
    return program_of(lambda b, x: b.conv2d(x, filter, **NHWC, **options), x=[None] * 3 + [32])


def test_each_size_gets_the_quicker_way_and_compiles_nothing(launches, monkeypatch):
    filter = noise(40, 32, 3, 3)
    check_on_images(lambda b, x: b.relu(b.conv2d(x, filter, paddings=1, **NHWC)), 32, 2)
    assert launches
    run = pl.compile(program := convolution(filter, paddings=1))
    monkeypatch.setattr(Winograd, "pays_off", lambda *_: False)
    direct, feeds = pl.compile(program), [{"x": noise(1, n, n, 32)} for n in (4, 30)]
    assert [np.array_equal(run(x)["y0"], direct(x)["y0"]) for x in feeds] == [True, False]


def test_neither_the_threads_nor_the_batch_change_a_bit(launches):
    program, x = convolution(noise(64, 32, 3, 3), paddings=1), noise(3, 17, 22, 32)
    alone = pl.compile(program, threads=1)({"x": x[1:2]})["y0"]
    for threads in (2, 7):
        np.testing.assert_array_equal(
            pl.compile(program, threads=threads)({"x": x})["y0"][1:2], alone
        )
    assert len(launches) == 3


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_what_is_not_finite_stays_so_and_stays_in_its_tiles(special, launches):
    program, x = convolution(noise(32, 32, 3, 3)), noise(2, 30, 30, 32)
    x[0, 13, 13, 5] = special
    is_finite = np.isfinite(pl.compile(program)({"x": x})["y0"])
    assert not is_finite[0, 11:14, 11:14].any()
    is_finite[0, 8:16, 8:16] = True
    assert is_finite.all()
    assert launches


def test_a_nan_that_no_window_reads_reaches_no_output(launches):
    program, x = convolution(noise(64, 32, 5, 5), strides=2), noise(1, 50, 50, 32)
    x[:, -1], x[:, :, -1] = np.nan, np.nan
    assert np.isfinite(pl.compile(program)({"x": x})["y0"]).all()
    assert launches


def test_a_filter_of_one_sign_keeps_zeros_and_signs(launches):
    x = np.abs(noise(1, 32, 32, 32))
    x[:, 9:22, 9:22] = 0
    y = pl.compile(convolution(np.abs(noise(64, 32, 3, 3))))({"x": x})["y0"]
    assert y.min() == 0 == y[:, 9:20, 9:20].max()
    assert not launches


def test_a_filter_of_whole_numbers_counts_exactly():
    program = convolution(np.round(noise(64, 32, 3, 3) * 3))
    feeds = {"x": np.round(noise(1, 32, 32, 32) * 9)}
    np.testing.assert_equal(pl.compile(program)(feeds), pl.compile(program, opt=0)(feeds))


def test_a_pruned_channel_is_no_reason_to_go_directly(launches):
    filter = noise(64, 32, 3, 3).copy()
    filter[5] = 0
    assert not pl.compile(convolution(filter))({"x": noise(1, 32, 32, 32)})["y0"][..., 5].any()
    assert launches
