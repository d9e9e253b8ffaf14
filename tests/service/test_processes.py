"""What only a process of its own can show: first calls, memory limits, and odd installs."""

import compileall
import os
import pickle
import shutil
import sys

import pytest

import pirlite as pl
from tests.support import DIGITS, ROOT, python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's memory maps")

PRELUDE = """
import gc, mmap, sys, threading, time, numpy as np, pirlite as pl
def compiled(function, threads=1):
    b = pl.Builder()
    b.fetch(function(b, b.data("x", [None])), "y")
    return pl.compile(b.program, threads=threads)
def pages(field):
    return int(open("/proc/self/statm").read().split()[field])
"""


def test_first_calls_from_several_threads_share_one_machine():
    script = """
from pirlite.runtime import instance
built, load, sums = [], instance.Machine, []
instance.Machine = lambda *x: built.append(time.sleep(0.2)) or load(*x)
pl.Builder
feeds = {"x": np.ones(99999, "float32")}
serve = lambda: sums.append(int(compiled(lambda b, x: x + 1)(feeds)["y"].sum()))
threads = [threading.Thread(target=serve) for _ in range(8)]
[x.start() for x in threads], [x.join() for x in threads]
print(len(built), sums == [199998] * 8)
"""
    assert python("-c", PRELUDE + script) == "1 True\n"


@on_linux
def test_code_is_linked_wherever_the_free_pages_lie():
    """Single free pages on one side of a 3 GB mapping, and all the rest on the other."""
    script = """
kept = [compiled(lambda b, x: b.exp(x))]
large, filling = mmap.mmap(-1, 3 * 2**30, mmap.MAP_PRIVATE, mmap.PROT_READ), []
address = lambda mapping: np.frombuffer(mapping, "uint8").ctypes.data
for name in "tanh", "sin", "cos":
    while not filling or address(filling[-1]) > address(large):
        filling.append(mmap.mmap(-1, mmap.PAGESIZE))
    filling.pop(0).close()
    kept.append(run := compiled(lambda b, x: getattr(b, name)(x)))
    print(np.allclose(run({"x": [0.5]})["y"], getattr(np, name)(0.5)))
"""
    assert python("-c", PRELUDE + script).split() == ["True"] * 3


@on_linux
def test_a_dropped_kernel_leaves_little_memory_behind():
    """llvmlite's pass builder leaks 1.4 kB. A linker or a pass manager would leak far more."""
    script = """
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.registry import CompileCounter
from pirlite.runtime.linker import Library
def fill(k, number):
    k.store(k.buffers("out")[0], k.constant(number))
def pages_after(numbers):
    for number in numbers:
        Library([Compiler(CompileCounter())(fill, float(number)).object.code])
    gc.collect()
    return pages(1)
before = pages_after(range(100))
print((pages_after(range(100, 500)) - before) * mmap.PAGESIZE // 400)
"""
    assert int(python("-c", PRELUDE + script, env=os.environ | {"PIRLITE_CACHE_MB": "0"})) < 4000


@on_linux
def test_an_allocation_that_is_refused_is_an_error(tmp_path):
    script = """
import resource
large, b = np.zeros(25_000_000, "float32"), pl.Builder()
b.fetch(b.data("x", [None]) @ b.parameter("w", large.reshape(5000, -1)), "y")
run, reference = compiled(lambda b, x: x + 1, threads=64), compiled(lambda b, x: x + 1)
for name in "m.mlir", "m.json":
    pl.save(b.program, name)
resource.setrlimit(resource.RLIMIT_AS, (pages(0) * mmap.PAGESIZE + 30_000_000, -1))
for name in "m.mlir", "m.json":
    pl.save(b.program, name)  # it makes no copy
for action in [
    lambda: pl.load("m.mlir"),
    lambda: pl.load("m.json"),
    lambda: reference({"x": large[::-1]}),
    lambda: reference({"x": large}),
    lambda: b.parameter("v", large),
    lambda: pl.to_place(large, "fake_cpu"),
    lambda: pl.compile(b.program, threads=1),
    lambda: run({"x": large[:999999]}),
]:
    try:
        action()
    except pl.PirliteError as error:
        print(any(word in str(error) for word in ("allocate", "memory", "refuses a thread")))
"""
    assert python("-c", PRELUDE + script, cwd=tmp_path).split() == ["True"] * 8


@pytest.mark.parametrize("form", ["pyc", "zip"])
def test_the_code_cache_works_without_source_files(form, tmp_path):
    package = shutil.copytree(
        ROOT / "pirlite", tmp_path / "pirlite", ignore=shutil.ignore_patterns("__pycache__")
    )
    compileall.compile_dir(package, legacy=True, quiet=1)
    for source in package.rglob("*.py"):
        source.unlink()
    path = shutil.make_archive(package, "zip", tmp_path, "pirlite") if form == "zip" else tmp_path
    script = "print(pl.__file__[-4:], compiled(lambda b, x: b.tanh(x)).stats.kernels_compiled)"
    environment = os.environ | {"PIRLITE_CACHE_DIR": str(tmp_path / "c"), "PYTHONPATH": str(path)}
    starts = [python("-P", "-c", PRELUDE + script, env=environment) for _ in range(2)]
    assert starts == [".pyc 1\n", ".pyc 0\n"]


def test_only_an_archive_that_needs_it_needs_lzma(tmp_path):
    for form in ("gztar", "xztar"):
        shutil.make_archive(tmp_path / "m", form, DIGITS)
    script = """
import sys
sys.modules.pop("lzma", None), sys.modules.update(_lzma=None)
import pirlite as pl
print(*pl.load("m.tar.gz").inputs)
try:
    pl.load("m.tar.xz")
except pl.PirliteError as error:
    print(error)
"""
    assert python("-c", script, cwd=tmp_path).startswith(
        "image\nm.tar.xz needs Python's module lzma"
    )


def test_a_program_is_unpickled_before_anything_else_is_imported(tmp_path):
    (tmp_path / "p").write_bytes(pickle.dumps(pl.load(DIGITS)))
    assert (
        python("-c", "import pickle; print(*pickle.load(open('p', 'rb')).inputs)", cwd=tmp_path)
        == "image\n"
    )
