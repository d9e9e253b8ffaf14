"""OpenCL, and CUDA where there is a GPU. `tests/codegen/test_schedules.py` runs on them too."""

import json

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, assert_close, assert_matches_reference, noise, program_of


def test_conformance(place):
    report = pl.check_device(place)
    assert report.ok, report
    assert "help" not in str(report)


def test_a_model_runs_whole_and_copies_only_its_input_and_output(place):
    run = pl.compile(pl.load(DIGITS), place=place)
    compiled = run.stats.kernels_compiled
    with np.load(DIGITS / "held_out.npz") as data:
        for count in (1, 9, 9, 9):
            scores = run({"image": data["image"][:count]})["fetch_name_0"]
            assert_close(scores, data["paddle_scores"][:count])
            stats = run.stats
            assert (list(stats.ops_by_place), stats.copies, stats.kernels_compiled) == (
                [place],
                2,
                compiled,
            )


def test_filters_that_are_fed_and_work_that_alternates_with_the_cpu(place):
    def network(b, x, dense, depthwise):
        y = b.conv2d(b.conv2d(x, dense, groups=2), depthwise, paddings=1, groups=6)
        _, looped = b.while_(lambda i, _: i < 2, lambda i, z: (i + 1, z * 0.5 + y), [0, y])
        return b.softmax(b.cumsum(looped, 0), 0) + y

    shapes = {"x": [2, 4, 5, 5], "dense": [6, 2, 2, 3], "depthwise": [12, 1, 3, 3]}
    feeds = {name: noise(*shape) for name, shape in shapes.items()}
    run = assert_matches_reference(program_of(network, **shapes), feeds, place=place)
    assert run.stats.ops_by_place.keys() == {place, "cpu"}
    assert "pd_op.conv2d" not in run.stats.fallback_ops


def test_the_profiler_shows_preparation_and_launch_apart(place, tmp_path):
    found = pl.profile(pl.load(DIGITS), {"image": noise(1, 1, 8, 8)}, 1, place=place)
    found.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    kinds = [event["cat"] for event in events if event["name"].endswith("matmul+add")]
    assert kinds == ["compile", "prepare", "launch", "prepare", "launch"]
    assert place in {kernel.backend for kernel in found.kernels}


class Foreign:
    """A tensor of another library: it has DLPack and nothing else."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "uint8", "int64"])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_dlpack_in_both_directions(place, dtype, shape):
    array = np.asarray(noise(*shape) * 9 % 2, dtype)
    there = pl.to_place(array, place)
    assert there.__dlpack_device__() == ({"cuda:0": 2, "opencl:0": 4}[place], 0)
    shared = pl.to_place(Foreign(there), place)
    assert not array.size or shared.buffer == there.buffer
    del there
    pl.to_place(np.full(shape, 7, dtype), place)  # must not get the memory that is lent
    assert_close(np.asarray(shared), array, 0)
    if dtype != "bfloat16":
        assert_close(np.from_dlpack(shared, device="cpu"), array, 0)


def test_any_dlpack_tensor_can_be_fed(place):
    run, x = pl.compile(program_of(lambda b, x: x + 1, x=[2, 3]), place=place), noise(3, 2).T
    for given, copies in (Foreign(x), 2), (Foreign(pl.to_place(x, place)), 1):
        assert_close(run({"x": given})["y0"], x + 1)
        assert run.stats.copies == copies
