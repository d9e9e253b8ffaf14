import functools
import shutil
import subprocess

import pytest

import pirlite as pl
from tests.support import ROOT, unavailable

OPENCL_OR_GPU = ["opencl:0", "cuda:0"]
SAMPLES = ROOT / "examples" / "plugins"

_places = functools.cache(pl.list_places)


def usable(place):
    if place not in _places():
        pytest.skip("it needs a GPU") if "cuda" in place else unavailable(f"there is no {place}")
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
