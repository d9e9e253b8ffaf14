import json

import pytest

import pirlite as pl
from pirlite.runtime.instance import Instance
from tests.support import DIGITS, noise, program_of


@pytest.mark.parametrize(
    ("function", "shape", "flops"),
    [
        (lambda b, x: b.relu(x @ noise(4, 5)), [3, 4], 2 * 3 * 4 * 5),
        (lambda b, x: b.matmul(x, noise(3, 5), transpose_x=True), [3, 4], 2 * 3 * 4 * 5),
        (lambda b, x: b.conv2d(x, noise(6, 2, 3, 3), groups=2), [1, 4, 5, 5], 2 * 54 * 18),
        (lambda b, x: b.conv2d_transpose(x, noise(4, 3, 2, 2), 2), [1, 4, 5, 5], 2 * 100 * 12),
    ],
)
@pytest.mark.parametrize("opt", [0, 2])
def test_flops(function, shape, flops, opt):
    found = pl.profile(program_of(function, x=shape), {"x": noise(*shape)}, 1, opt=opt)
    assert sum(kernel.flops for kernel in found.kernels) == flops


def test_loops_and_ops_whose_sizes_depend_on_data():
    def network(b, x):
        _, y = b.while_(lambda i, _: i < 3, lambda i, y: (i + 1, b.exp(y * 0.5)), [0, x])
        return b.nonzero(y)

    found = pl.profile(program_of(network, x=[8]), {"x": noise(8)})
    kernels = {"+".join(kernel.ops): kernel for kernel in found.kernels}
    assert (kernels["multiply+exp"].runs, kernels["multiply+exp"].bytes) == (3, 3 * (32 + 4 + 32))
    assert (kernels["nonzero"].backend, kernels["nonzero"].shape) == ("llvm", (8, 1))
    assert "GB/s" in str(found)


def test_the_trace(tmp_path):
    pl.profile(pl.load(DIGITS), {"image": noise(1, 1, 8, 8)}, 2).save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    def of(category):
        return [event for event in events if event["cat"] == category]

    assert [event["name"] for event in of("pass")] == [*pl.default_passes(), "lower"]
    assert "compile conv2d+add+hardswish" in [event["name"] for event in of("compile")]
    assert [len(of(kind)) for kind in ("call", "prepare", "launch")] == [3, 21, 21]
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    last = of("call")[-1]
    assert all(0 < event["ts"] - last["ts"] < last["dur"] for event in of("launch")[-7:])


def test_without_profiling_a_call_reads_no_clock_and_has_no_python_step(monkeypatch):
    run = pl.compile(pl.load(DIGITS))
    with monkeypatch.context() as patch:
        patch.delattr(Instance, "_serve")
        patch.delattr("time.perf_counter")
        outputs = run({"image": noise(1, 1, 8, 8)})
    assert outputs["fetch_name_0"].shape == (1, 10)


def test_bench_says_when_the_outputs_differ():
    wrong = pl.rewrite("relu(x)")(lambda b, x: b.abs(x))
    program = program_of(lambda b, x: b.relu(x), x=[2])
    comparison = pl.bench(program, {"x": [-1, 1]}, wrong, seconds=0)
    assert not comparison.outputs_agree
    assert "'y0' DIFFERS: 1 of 2 elements" in str(comparison)
