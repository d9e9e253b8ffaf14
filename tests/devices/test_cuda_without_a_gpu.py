import os
import subprocess
import sys
from pathlib import Path

import pytest

import pirlite as pl
from pirlite.codegen.c import schedules
from pirlite.devices.fake_cpu import FakeCpu
from pirlite.testing.device_programs import TRIALS
from tests.devices.support import run_compiler
from tests.support import DIGITS, unavailable

STAND_IN = Path(__file__).with_name("cuda_stand_in")


@pytest.fixture
def nvrtc():
    try:
        from pirlite.devices import nvrtc
    except pl.PirliteError as error:
        unavailable(str(error))
    return nvrtc


def test_every_schedule_and_a_whole_network_compile_for_sm_90(nvrtc):
    names = set()

    class Compiling(FakeCpu):
        name, language, kernel_for = "compiling", "cuda", pl.Device.kernel_for

        def compile(self, source):
            return nvrtc.compile_cubin(source, "sm_90")

        def function(self, module, name):
            assert module.startswith(b"\x7fELF")
            assert name.encode() in module
            names.add(name.removeprefix("pirlite_"))

    pl.register_device(Compiling())
    kernels = pl.compile(pl.load(DIGITS), place="compiling").kernels
    assert {op.key[0] for op in kernels.ops if "key" in op.settings} == {
        "feed",
        "view",
        "compiling",
    }
    for trial in TRIALS.values():
        b = pl.Builder()
        for index, value in enumerate(trial.build(b, b.data("x", trial.shape, trial.dtypes[0]))):
            b.fetch(value, f"y{index}")
        pl.compile(b.program, place="compiling")
    files = {path.stem for path in Path(schedules.__file__).parent.glob("*.py")}
    assert names == files - {"__init__", "epilogue", "tiles", "copies"} | {"copy"}


def test_a_compiler_error_comes_with_its_log(nvrtc):
    with pytest.raises(pl.PirliteError, match="(?s)NVRTC_ERROR_COMPILATION.*kernel.cu"):
        nvrtc.compile_cubin("this is not a kernel", "sm_90")


def test_a_gpu_that_nvrtc_has_dropped_is_named(nvrtc):
    with pytest.raises(pl.PirliteError, match="does not support .* sm_61, but only sm_75.*opencl"):
        nvrtc.compile_cubin("", "sm_61")


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")
@pytest.mark.usefixtures("nvrtc")
def test_the_device_on_a_stand_in_driver(tmp_path):
    driver = tmp_path / "libcuda.so.1"
    run_compiler("c++", "-O1", f"-Wl,-soname,{driver.name}", STAND_IN / "driver.cpp", "-o", driver)
    line = [sys.executable, STAND_IN / "check.py", tmp_path, DIGITS]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
