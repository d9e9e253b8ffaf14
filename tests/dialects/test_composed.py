"""Ops that are written once: their parts must refuse what their shape rules refuse."""

import random

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.composed import Composed
from tests.dialects.sampled import SAMPLED, build
from tests.interpreter.test_open_sizes import CALLS, opened
from tests.service.changing_sizes import outcome, resized, verdict
from tests.support import program_of, results_of


@pytest.mark.parametrize("cls", [x for x in SAMPLED if issubclass(x, Composed)], ids=str)
def test_the_parts_agree_with_the_op_at_other_sizes(cls):
    r = random.Random(0)
    for sample in cls.samples():
        program, feeds, _ = build(cls, {name: opened(item) for name, item in sample.items()})
        parts, whole = pl.compile(program, opt=0, passes="decompose"), pl.compile(program, opt=0)
        for _ in range(CALLS):
            others = resized(r, program, feeds)
            shapes = [x.shape for x in others.values()]
            if not isinstance(outcome(whole, others), str):
                assert verdict(parts, whole, others) == "right", shapes
            elif all(x.size for x in others.values()):  # an empty tensor takes any shape
                assert isinstance(outcome(parts, others), str), shapes


def test_a_single_row_of_an_affine_grid_lies_in_the_middle():
    identity = np.eye(2, 3, dtype="float32")[None]
    (grid,) = results_of(lambda b, x: b.affine_grid(x, [1, 1, 1, 2]), x=identity)
    assert grid.tolist() == [[[[-1, 0], [1, 0]]]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x: b.crop(x, [1, 1, 1, 6], [0, 0, 0, 1]), "a part within an axis of 6"),
        (lambda b, x: b.maxout(x, 0), "groups to divide 4"),
        (lambda b, x: b.temporal_shift(x, 4), "seg_num to divide 2"),
        (lambda b, x: b.lp_pool2d(x, 2, norm_type=0), "norm_type"),
        (lambda b, x: b.rrelu(x, is_test=False), "training"),
        (lambda b, x: b.spectral_norm(x, x, x, power_iters=2**30), "power_iters"),
        (lambda b, x: b.fused_bias_residual_layernorm(x, quant_scale=1), "quant_scale"),
        (lambda b, x: b.prior_box(x, x, [4], [5, 6]), "max_sizes"),
        (lambda b, x: b.yolo_box(x, [[9, 9]] * 2, [1, 2]), "6 channels"),
        (lambda b, x: b.deformable_conv(x, x, x, deformable_groups=3), "divide the channels"),
        (lambda b, x: b.affine_grid(x[0, :, :2, :3], [4, 1, 2**20, 2**20]), "the limit is"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(pl.PirliteError, match=message):
        program_of(function, x=[2, 4, 5, 6])
