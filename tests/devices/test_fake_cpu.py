import re

import pytest

import pirlite as pl
from pirlite.devices.interface import find_device
from tests.support import noise, program_of, reference_case


def without_first(copy, kernels):
    """The program with one copy cut out, and types that hide it."""
    found = re.search(rf"  (%\d+) = kernel.{copy}\((%\d+)\).*\n", str(kernels))
    return re.sub(rf"{found[1]}\b", found[2], str(kernels).replace(found[0], ""))


@pytest.mark.parametrize("copy", ["memcpy_h2d", "memcpy_d2h"])
def test_a_missing_copy_fails(copy):
    kernels = pl.lower(program_of(lambda b, x: b.relu(x), x=[2]), place="fake_cpu")
    with pytest.raises(pl.PirliteError, match="a copy is missing"):
        pl.InterpreterCore(pl.parse(without_first(copy, kernels))).run({"x": noise(2)})


def test_the_engine_needs_its_copies_too():
    text = without_first("memcpy_h2d", pl.lower(reference_case()))
    with pytest.raises(pl.PirliteError, match="operands on fake_cpu, found one on cpu"):
        pl.InterpreterCore(pl.parse(text)).run({})


def test_the_device_itself_refuses_host_memory():
    with pytest.raises(pl.PirliteError, match="in the memory of fake_cpu, found one on cpu"):
        find_device("fake_cpu").duplicate(noise(2))


def test_a_run_frees_the_device_memory_that_it_took():
    run = pl.compile(program_of(lambda b, x: b.softmax(x * noise(2)), x=[2]), place="fake_cpu")
    memory = find_device("fake_cpu").memory
    before = set(memory)
    run({"x": noise(2)})
    assert set(memory) <= before
