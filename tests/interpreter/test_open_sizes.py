"""Shape rules and schedules on expressions give what they give on real sizes, errors included."""

import os
import random

import attrs
import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.registry import takes_sizes
from pirlite.dialects.kernel import KernelOp, backend_of
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.samples import Sample
from tests.dialects.sampled import SAMPLED, arguments_in, build
from tests.service.changing_sizes import resized, verdict, verdicts
from tests.support import noise, program_of

CALLS = int(os.environ.get("PIRLITE_SIZE_CALLS", "12"))
NUMBERS = [-3, -2, -1, -1, 0, 0, 1, 1, 2, 3, 4, 9]
HUGE = [2**63 - 1, -(2**63), 2**62, 2**44]
SAMPLES = [
    pytest.param(cls, sample, id=f"{cls.name}-{index}")
    for cls in SAMPLED
    for index, sample in enumerate(cls.samples())
    if not (issubclass(cls, Broadcasting) or cls.HAS_EFFECT)
]


def opened(item):
    if isinstance(item, list):
        return list(map(opened, item))
    is_fed = isinstance(item, Sample) and not item.is_weight
    return attrs.evolve(item, unknown=tuple(range(len(item.shape)))) if is_fed else item


def with_other_integers(r, feeds):
    def other(number):
        return r.choice(HUGE if r.random() < 0.1 else NUMBERS) if r.random() < 0.25 else number

    changed = {
        x: np.array([*map(other, y.flat)], "int64") for x, y in feeds.items() if y.dtype == "int64"
    }
    return feeds | {name: array.reshape(feeds[name].shape) for name, array in changed.items()}


def variants(cls, sample):
    for given in ({name: opened(item) for name, item in sample.items()}, sample):
        for late in (False, True) if arguments_in(cls, sample) else (False,):
            try:
                yield build(cls, given, late=late)
            except pl.PirliteError:  # the op needs that size
                assert given is not sample


@pytest.mark.parametrize(("cls", "sample"), SAMPLES)
def test_an_op_with_open_sizes_and_arguments(cls, sample, monkeypatch):
    monkeypatch.setenv("PIRLITE_MAX_TENSOR_BYTES", str(2**24))
    r = random.Random(0)
    for program, feeds, op in variants(cls, sample):
        if not all(takes_sizes(op, name) for name in op.late_arguments):
            continue
        pl.Builder(program).fetch(
            program.add("pd_op.relu", pl.Builder(program).data("z", [1])).result, "z"
        )
        feeds |= {
            "z": np.ones(1, "float32")
        }  # a generated kernel, so that views get a host function
        run, reference = pl.compile(program), pl.compile(program, opt=1)
        assert verdict(run, reference, feeds) in ("right", "refused")
        kernels = [x for x in run.kernels.ops if isinstance(x, KernelOp) and not x.is_constant]
        if any(backend_of(x) == "numpy" for x in kernels):
            continue
        for _ in range(CALLS):
            others = with_other_integers(r, resized(r, program, feeds))
            found = verdict(run, reference, others)
            is_huge = any(np.isin(x, HUGE).any() for x in others.values() if x.dtype == "int64")
            is_excused = is_huge and ("too large" in found or "not out of memory" in found)
            assert found in ("right", "refused") or is_excused, others
            assert not run.stats.fallback_ops


@pytest.mark.parametrize("seed", range(10))
def test_a_random_program_at_changing_sizes(seed):
    assert set(verdicts(seed)) <= {"right", "refused"}


def test_a_reshape_to_a_shape_that_was_read_loses_nothing():
    def network(b, x):
        y = b.reshape(b.flatten(b.exp(x)), b.shape64(x))
        return b.softmax(b.reshape(b.relu(y + x), [0, 0, 1]) * 2, 2)

    run = pl.compile(program_of(network, x=[None, None]))
    assert run({"x": np.ones((3, 5), "float32")})["y0"].shape == (3, 5, 1)
    # Sizes that might differ would have needed more kernels, for the fused ops one by one.
    assert run.stats.launches == len(run._compiled.caller.runner.executable.kernels) == 2


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    "more", [{}, {"ceil_mode": True, "paddings": 1}, {"adaptive": True}], ids=str
)
def test_a_window_may_come_from_a_shape(kind, more):
    def pooled(b, x, like):
        return b.pool2d(x, b.shape64(like), 2, pooling_type=kind, data_format="NHWC", **more)

    r, program = random.Random(0), program_of(pooled, x=[2, None, None, 5], like=[None, None])
    run, reference = pl.compile(program), pl.compile(program, opt=0)
    for _ in range(CALLS):
        feeds = {
            "x": noise(2, r.randint(1, 30), 25, 5),
            "like": noise(r.randint(0, 14), r.randint(1, 20)),
        }
        assert verdict(run, reference, feeds) in ("right", "refused")
        assert not run.stats.fallback_ops
