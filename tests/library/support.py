"""A model that uses most of what a library does, and the means to call one from C."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

import pirlite as pl
from pirlite.dialects.quantized import QuantizedMatmul
from tests.support import assert_close, unavailable

HERE = Path(__file__).parent


def needs(program):
    if not shutil.which(program):
        unavailable(f"{program} is not installed")
    return program


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def network():
    """Convolutions of three kinds, a loop and an integer product, all at open sizes."""
    random, b = np.random.default_rng(0), pl.Builder()

    def weights(*shape):
        return random.standard_normal(shape, "float32") / 8

    x = b.data("x", [None, 16, None, None])
    y = b.relu(b.conv2d(x, weights(40, 16, 3, 3), paddings=[1, 1]))
    y = b.conv2d(b.conv2d(y, weights(40, 1, 3, 3), groups=40), weights(21, 40, 1, 1))
    b.fetch(y, "image")
    step = weights(21, 21)
    start = [0, b.mean(y, [2, 3])]
    b.fetch(b.while_(lambda i, _: i < 5, lambda i, z: (i + 1, b.tanh(z @ step)), start)[1], "state")
    levels, scale = random.integers(-60, 60, (18, 37), "int8"), np.array(2**-5, "float32")
    rows = b.reshape(b.data("rows", [None, 18]), [-1, 18])
    b.fetch(b.op(QuantizedMatmul, rows, levels, scale, np.array(0, "int8")), "sums")
    return b.program


def feeds_of(side=26):
    random = np.random.default_rng(side)
    shapes = {"x": (2, 16, side, side + 1), "rows": (side, 18)}
    return {name: random.standard_normal(shape, "float32") for name, shape in shapes.items()}


def assert_right(results, feeds):
    expected = pl.compile(network(), opt=0)(feeds)
    for found, wanted in zip(results, expected.values(), strict=True):
        assert_close(found, wanted, 1e-4)


def check_from_c(library, compiler, runner=(), **options):
    """Runs the network by caller.c, and gives the name of the instruction set that it chose."""
    folder, feeds = library.parent, feeds_of()
    search = [] if library.suffix == ".dll" else [f"-Wl,-rpath,{folder}"]
    caller = folder / "caller.exe"
    output_of(*compiler, HERE / "caller.c", f"-I{folder}", library, *search, "-o", caller)
    words = (np.int64(x.shape).tobytes() + x.tobytes() for x in feeds.values())
    (folder / "inputs").write_bytes(b"".join(words))
    chosen = output_of(*runner, caller, cwd=folder, **options).strip()
    with (folder / "outputs").open("rb") as file:
        shapes = (np.fromfile(file, "int64", x.rank) for x in network().outputs.values())
        assert_right([np.fromfile(file, "float32", x.prod()).reshape(x) for x in shapes], feeds)
    return chosen
