import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import pirlite as pl
from tests.devices.support import run_compiler
from tests.support import DIGITS, noise

LANGUAGES = ["llvm", "asm", "c", "opencl", "cuda"]


def network():
    b = pl.Builder()
    y = b.relu(b.data("x", [None, 2, 4]) @ b.parameter("w", noise(4, 4)))
    y = b.tanh(b.logcumsumexp(y, 0))
    b.fetch(b.reshape(b.tanh(b.logcumsumexp(y, 1)), [-1]), "y")
    return b.program


def kernels_in(text):
    """Each with its heading."""
    return re.split(r"\n\n(?=\S+ Kernel \d)", text)[1:]


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_kernel_is_shown_once_under_the_ops_that_it_serves(language):
    text = pl.emit(network(), language, "default,-fuse")
    product, tanh = kernels_in(text)
    assert re.search(r"pd_op.matmul \+ pd_op.relu -> tensor<\?x2x4xf32> at .*emit.py:\d+", product)
    assert tanh.count("pd_op.tanh") == 2
    assert text.count("No kernel, since it runs on NumPy: pd_op.logcumsumexp") == 2
    assert "No kernel, since it needs no launch: pd_op.reshape" in text
    mark = {"llvm": "define void", "asm": ".globl", "opencl": "__kernel", "cuda": "__global__"}
    assert mark.get(language, "one_block") in tanh


def test_the_code_is_whole(tmp_path):
    for kernel in kernels_in(pl.emit(network(), "llvm")):
        llvm.parse_assembly(kernel).verify()
    run_compiler(
        "cc", "-xc", "-", "-o", tmp_path / "k", source=kernels_in(pl.emit(network(), "c"))[0]
    )


@pytest.mark.parametrize("language", ["llvm", "asm"])
def test_the_caches_hide_nothing(language, tmp_path, monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_DIR", str(tmp_path))
    program = network()
    cold = pl.emit(program, language)
    run = pl.compile(program)
    assert pl.emit(program, language) == cold
    del run
    assert pl.emit(program, language) == cold


def test_a_program_without_weights_shows_the_same_kernels():
    program = pl.load(DIGITS)
    real, bare = (pl.emit(x, "c") for x in (program, pl.parse(str(program))))
    assert "made-up ones stand in" in bare
    assert "made-up" not in real
    assert re.findall(r"(?m)^[^/].*", bare) == re.findall(r"(?m)^[^/].*", real)


def test_missing_indices_are_not_made_up():
    b = pl.Builder()
    b.fetch(b.gather(b.data("x", [1, 3]), b.parameter("ids", np.array([0, 0]))), "y")
    assert "pd_op.gather" in kernels_in(pl.emit(pl.parse(str(b.program)), "llvm"))[0]


def test_kernels_in_loops_and_ops_that_a_device_leaves_to_the_cpu():
    b = pl.Builder()
    x = b.data("x", [None, 3])
    _, y = b.while_(lambda i, y: i < 3, lambda i, y: [i + 1, b.flip(b.exp(y), [0])], [0, x])
    b.fetch(y, "y")
    assert len(kernels_in(pl.emit(b.program, "llvm"))) == 2
    assert "since it runs on the CPU: pd_op.flip" in pl.emit(b.program, "cuda")
    assert not any(place.startswith("any_") for place in pl.list_places())


def test_a_name_stays_in_its_comment():
    b = pl.Builder()
    exec(compile("b.fetch(b.exp(b.data('x', [3])), 'y')", "a\n#error b", "exec"))
    with b.scope("head\n#error c"):
        b.fetch(b.tanh(b.data("z", [3])), "t")
    text = pl.emit(b.program, "c")
    assert "\n#error" not in text
    assert r"tensor<3xf32> in head\n#error c at" in text


def test_an_unknown_language():
    with pytest.raises(pl.PirliteError, match="unknown language 'lvm'.*did you mean 'llvm'"):
        pl.emit(network(), "lvm")
