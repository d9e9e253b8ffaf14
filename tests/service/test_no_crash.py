"""Limits, damaged files, and names that try to be more than names."""

import json
import pickle
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.llvm import object_code
from tests.support import DIGITS, ROOT, noise, program_of, python, seeds

on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="it needs guard pages or a memory cap"
)


@on_linux
@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("json", 90),
        ("text", 90),
        ("pdiparams", 50),
        ("safetensors", 50),
        ("onnx", 40),
        ("onnx-bytes", 40),
        ("pdmodel", 60),
        ("pdmodel-bytes", 40),
        ("intact", 25),
    ],
)
def test_damaged_files_run_or_are_refused(kind, count):
    printed = python("-m", "tests.service.fuzz", kind, 0, len(seeds(count)), cwd=ROOT)
    *faults, last = printed.splitlines()
    assert not faults
    assert json.loads(last)["ran"]


@on_linux
def test_guard_pages_catch_an_overrun():
    script = """
from tests.service.guard_pages import guarded, np
np.lib.stride_tricks.as_strided(guarded((3,), np.dtype("f4")), (4,)).sum()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -signal.SIGSEGV


def nested(depth):
    b = pl.Builder()
    x = b.data("x", [1])

    def level(left):
        return b.if_(x > 0, lambda: level(left - 1), lambda: x) if left else x * 2

    b.fetch(level(depth), "y")
    return b.program


def test_a_fusion_group_is_no_level_of_nesting(tmp_path, monkeypatch):
    b = pl.Builder()
    x = b.data("x", [1])
    b.fetch(b.if_(x > 0, lambda: x * 2 + 1, lambda: x), "y")
    run = pl.compile(b.program)
    pl.save(run.kernels, tmp_path / "m.mlir")
    monkeypatch.setenv("PIRLITE_MAX_NESTING", "1")
    assert pl.InterpreterCore(pl.load(tmp_path)).run({"x": [3]})["y"] == 7


def test_a_pickle_of_any_depth_opens():
    assert pickle.loads(pickle.dumps(pl.compile(nested(17))))({"x": [3]})["y"] == 6


@pytest.mark.parametrize("suffix", [".json", ".mlir"])
@pytest.mark.parametrize(
    ("limit", "low", "make"),
    [
        ("PROGRAM_BYTES", 999, lambda: pl.load(DIGITS)),
        ("OPS", 9, lambda: pl.load(DIGITS)),
        ("NESTING", 2, lambda: nested(3)),
        ("TENSOR_BYTES", 2**21, lambda: program_of(lambda b, x: b.tile(x, [2**20]), x=[1])),
    ],
)
def test_a_limit_can_be_moved(limit, low, make, suffix, tmp_path, monkeypatch):
    pl.save(make(), path := tmp_path / f"m{suffix}")
    monkeypatch.setenv(f"PIRLITE_MAX_{limit}", str(low))
    with pytest.raises(pl.PirliteError, match=f"the limit is {low}; .* set PIRLITE_MAX_{limit}"):
        pl.load(path)
    monkeypatch.setenv(f"PIRLITE_MAX_{limit}", "lots")
    with pytest.raises(pl.PirliteError, match="a whole number"):
        pl.load(path)


@on_linux
def test_the_default_limits_hold_under_a_memory_cap(tmp_path):
    with (tmp_path / "long.json").open("wb") as file:
        file.write(b"{")
        file.truncate(2**33)
    (tmp_path / "deep.json").write_text("[" * 10**6)
    (tmp_path / "deep.mlir").write_text(str(nested(17)))
    (tmp_path / "many.mlir").write_text("pd_op.relu(" * 10**6)
    grown = program_of(lambda b, x: b.sum(b.tile(x, [2**29])), x=[None])
    pl.save(grown, tmp_path / "large.mlir")
    script = """
import resource, sys, numpy as np, pirlite as pl
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
for name, size in zip(sys.argv[1:], [1, 1, 1, 1, 99, 4]):
    try:
        pl.compile(pl.load(name), threads=1)({"x": np.ones(size, "float32")})
    except pl.PirliteError as error:
        print(str(error).splitlines()[0])
"""
    names = "long.json", "deep.json", "deep.mlir", "many.mlir", "large.mlir", "large.mlir"
    causes = "PROGRAM_BYTES", "not valid JSON", "NESTING", "OPS", "TENSOR_BYTES", "out of memory"
    lines = python("-c", script, *names, cwd=tmp_path).splitlines()
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 6, lines


def test_a_name_reaches_no_code_and_no_path(command, tmp_path, monkeypatch):
    name, texts, compile = '../"; evil\n\\', [], object_code._optimized
    monkeypatch.setenv("PIRLITE_CACHE_MB", "0")
    monkeypatch.setattr(object_code, "_optimized", lambda *x: texts.append(x[0]) or compile(*x))
    b = pl.Builder()
    b.fetch(b.data(name, [1]) * b.parameter(f"{name}w", [2.0]) * 0.987, f"{name}y")
    pl.save(b.program, tmp_path / "m.json")
    assert command("run m.json --random --output out.npz")[0] == 0
    assert texts
    assert not any("evil" in text for text in texts)
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert archive.namelist() == ["..%2F%22%3B%20evil%0A%5Cy.npy"]


@on_linux
def test_ctrl_c_stops_an_endless_loop_and_the_next_call_works():
    script = """
import os, signal, threading, pirlite as pl
signal.signal(signal.SIGINT, signal.default_int_handler)
b = pl.Builder()
b.fetch(b.while_(lambda x: b.sum(x) > 0, lambda x: [b.relu(x)], [b.data("x", [99999])])[0], "y")
run = pl.compile(b.program, threads=2)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    run({"x": [1] * 99999})
except KeyboardInterrupt:
    print(run({"x": [-1] * 99999})["y"].sum())
"""
    assert python("-c", script, timeout=60) == "-99999.0\n"


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize("opt", [0, 2])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.repeat(2, -1)[..., ::2],
        unaligned,
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
        OnlyDLPack,
    ],
)
def test_any_form_of_feed(form, opt):
    program = program_of(lambda b, x: (x, b.reshape(x, [-1]), x @ noise(9, 9)), x=[None, 9])
    run, x = pl.compile(program, opt), noise(9000, 9)
    kept = x.copy()
    outputs = run({"x": form(x)})
    expected = {name: array.copy() for name, array in run({"x": kept}).items()}
    run({"x": -x})
    np.testing.assert_equal(outputs, expected)
    for output in outputs.values():
        output.fill(0)
    np.testing.assert_equal(x, kept)
