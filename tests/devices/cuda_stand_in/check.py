"""Runs the CUDA device on the stand-in driver, which the caller has put on the library path."""

import ctypes
import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import pirlite as pl
from pirlite.devices import cuda

FOLDER, DIGITS = map(Path, sys.argv[1:])
_numbers = itertools.count()


def compile_for_the_host(source, architecture):
    assert architecture == "sm_90"
    library, name = (
        FOLDER / f"kernel{next(_numbers)}.so",
        re.search(r"\) (\w+)\(", source[source.index("extern") :])[1],
    )
    options = ["-O1", "-w", "-ffp-contract=off", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-x", "c++"]
    line = ["c++", *options, "-include", Path(__file__).with_name("kernel.h"), "-", "-o", library]
    subprocess.run(line, input=f"{source}\nENTRY({name})", text=True, check=True)
    return bytes(library) + b"\0"


cuda.compile_cubin = compile_for_the_host
assert pl.list_places()["cuda:1"] == "Stand-in (sm_90)"
report = pl.check_device("cuda:1")
assert report.ok, report

replays = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "graph_launches")
run, before = pl.compile(pl.load(DIGITS), place="cuda"), replays.value
with np.load(DIGITS / "held_out.npz") as data:
    for index in range(6):
        (scores,) = run({"image": data["image"][index : index + 1]}).values()
        np.testing.assert_allclose(scores[0], data["paddle_scores"][index], atol=1e-5)
assert (list(run.stats.ops_by_place), run.stats.copies) == (["cuda:0"], 2)
assert replays.value - before >= 4

there = pl.to_place(np.ones((1, 1, 8, 8), "float32"), "cuda:1")
assert there.__dlpack_device__() == (2, 1)
run({"image": there})
assert run.stats.copies == 3  # from one GPU to the other through the host

twice = """
extern "C" __global__ void __launch_bounds__(256) twice(int n, const float *x, float *y) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}"""
pl.register_code("twice", twice, inputs=["float32"], outputs=["float32"], language="cuda")
b = pl.Builder()
b.fetch(*b.fusion_group([b.data("x", [None])], "twice", ["float32"], ["float32"]), "y")
assert pl.compile(b.program, place="cuda")({"x": [*range(300)]})["y"].tolist() == [
    *range(0, 600, 2)
]


class NeedsItsContext:
    """As a library that uses the driver's API does. A new thread has no context."""

    __dlpack_device__ = there.__dlpack_device__

    def __dlpack__(self, **options):
        assert int(cuda.checked(cuda.driver.cuCtxGetDevice())) == 1
        return there.__dlpack__(**options)


with ThreadPoolExecutor(1) as thread:
    assert thread.submit(pl.to_place, NeedsItsContext(), "cuda:1").result().buffer == there.buffer
print("done")
