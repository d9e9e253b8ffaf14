"""Libraries for other processors and systems. Emulators run them."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

import pirlite as pl
from pirlite.library import building
from pirlite.library.platforms import find_platform
from pirlite.runtime import target
from tests.library.support import assert_right, check_from_c, feeds_of, needs, network
from tests.support import noise, program_of, unavailable

ARM_SYSTEM = Path("/usr/aarch64-linux-gnu")
"""Where Debian's libc6-arm64-cross puts the C library."""
HOST = find_platform(None)
on_x86_linux = pytest.mark.skipif(HOST.name != "x86_64-linux", reason="it needs Linux on x86-64")


def zig_for(name):
    if not importlib.util.find_spec("ziglang"):
        unavailable("ziglang is not installed")
    return sys.executable, "-m", "ziglang", "cc", "-target", name + find_platform(name).zig_suffix


@on_x86_linux
def test_an_x86_library_has_one_copy_of_the_weights_and_suits_any_processor(tmp_path):
    qemu = needs("qemu-x86_64")
    library, weights, *_ = pl.build(network(), tmp_path / "libnet.so", separate_weights=True)
    assert check_from_c(library, ["cc"], [qemu, "-cpu", "qemu64"]) == "sse2"
    assert check_from_c(library, ["cc"], [qemu, "-cpu", "SandyBridge"]) == "sse2"
    assert check_from_c(library, ["cc"], [qemu, "-cpu", "Haswell"]) == "avx2"

    run = pl.load_library(library)
    usable = (x for x in HOST.instruction_sets if all(map(target.host().has, x.features)))
    assert run.instruction_set == next(usable).name
    for feeds in map(feeds_of, (3, 40)):
        assert_right(run(feeds).values(), feeds)

    newer = {"instruction_sets": ["avx2"], "separate_weights": True}
    library, alone, *_ = pl.build(network(), tmp_path / "newer" / "libnet.so", **newer)
    assert weights.stat().st_size < 1.02 * alone.stat().st_size
    with pytest.raises(AssertionError, match="this library needs a processor with avx2"):
        check_from_c(library, ["cc"], [qemu, "-cpu", "qemu64"])


@on_x86_linux
def test_weights_are_repacked_into_wider_panels_too(tmp_path, monkeypatch):
    """That is what AVX-512 needs, which the emulator lacks."""
    monkeypatch.setattr(building, "_COMMONEST", "sse2")
    library, *_ = pl.build(network(), tmp_path / "libnet.so", instruction_sets=["avx2", "sse2"])
    assert check_from_c(library, ["cc"], [needs("qemu-x86_64"), "-cpu", "Haswell"]) == "avx2"


@on_x86_linux
def test_high_precision_stores_int16_weights_only(tmp_path):
    x, weights = noise(30, 256), noise(256, 200)
    program = program_of(lambda b, x: x @ weights, x=[None, 256])
    options = {"precision": "high", "separate_weights": True}
    library, stored, *_ = pl.build(program, tmp_path / "libnet.so", **options)
    assert stored.stat().st_size < 0.6 * weights.nbytes
    assert abs(pl.load_library(library)({"x": x})["y0"] - x @ weights).max() < 0.05


@pytest.mark.skipif(sys.platform != "linux", reason="the emulator needs Linux")
def test_a_library_for_arm(tmp_path):
    zig, qemu = zig_for("aarch64-linux"), [needs("qemu-aarch64"), "-L", ARM_SYSTEM, "-cpu"]
    if not ARM_SYSTEM.exists():
        unavailable("libc6-arm64-cross is not installed")
    library, *_ = pl.build(network(), tmp_path / "libnet.so", "aarch64-linux")
    assert check_from_c(library, zig, [*qemu, "cortex-a53"]) == "neon"
    assert check_from_c(library, zig, [*qemu, "neoverse-n1"]) == "dotprod"


def test_a_library_for_macos_links(tmp_path):
    zig_for("aarch64-macos")
    program = program_of(lambda b, x: x @ noise(4, 4), x=[None, 4])
    library, *_, wheel = pl.build(program, tmp_path / "libnet.dylib", "aarch64-macos", wheel=True)
    assert library.read_bytes()[:8] == bytes.fromhex("cffaedfe0c000001")  # Mach-O for arm64
    assert wheel.name.endswith("-py3-none-macosx_11_0_arm64.whl")


@on_x86_linux
@pytest.mark.skipif(not shutil.which("wine"), reason="Wine is not installed")
@pytest.mark.parametrize("separate_weights", [False, True])
def test_a_library_for_windows(separate_weights, tmp_path):
    """CI leaves it out, since Zig's first build for Windows takes minutes."""
    zig, path = zig_for("x86_64-windows"), tmp_path / "größer" / "net.dll"
    pl.build(network(), path, "x86_64-windows", separate_weights=separate_weights)
    settings = os.environ | {"WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    assert check_from_c(path, zig, ["wine"], env=settings)
