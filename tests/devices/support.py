import functools
import shutil
import subprocess

import pytest

import pirlite as pl
from pirlite.devices.registry import find_accelerator
from tests.support import ROOT, unavailable

OPENCL_OR_GPU = ["opencl:0", "cuda:0"]
SAMPLES = ROOT / "examples" / "plugins"

NO_OPENCL = "no OpenCL driver works: install Debian's `pocl-opencl-icd` or conda-forge's `pocl`"


@functools.cache
def _works(place):
    """An OpenCL driver may list a processor that it cannot compile for."""
    if place.startswith("cuda"):
        return place in pl.list_places()
    try:
        with find_accelerator(place).doing("compile") as device:
            device.compile("__kernel void nothing(void) {}")
    except pl.PirliteError:
        return False
    return True


def usable(place):
    if not _works(place):
        pytest.skip("there is no NVIDIA GPU") if "cuda" in place else unavailable(NO_OPENCL)
    return place


def run_compiler(name, *arguments, source=None):
    if not shutil.which(name):
        unavailable(f"there is no {name}")
    subprocess.run([name, "-shared", "-fPIC", *arguments], input=source, text=True, check=True)


def compile_sample(folder, old="", new="", name="sample_device"):
    """A sample plug-in, with one change to its source."""
    source, library = (SAMPLES / f"{name}.c").read_text("utf-8"), folder / f"{name}.so"
    assert old in source
    options = ["-I", pl.get_include(), "-x", "c", "-", "-o", library, "-ldl"]
    run_compiler("cc", *options, source=source.replace(old, new))
    return library
