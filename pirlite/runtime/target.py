"""This module describes the processor that code is generated for."""

import ctypes
import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm

from pirlite.runtime.errors import expect
from pirlite.runtime.interruptions import reraise_interruption

_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20
"""Where Linux says that an Arm processor has the dot-product instructions."""
_OF_SKYLAKE = "adx avx512bw avx512cd avx512dq avx512vl bmi bmi2 f16c fma lzcnt movbe pclmul prfchw"
"""Skylake's features beyond AVX2 and AVX-512F that LLVM may use of its own accord."""


@dataclass(frozen=True)
class Target:
    """An LLVM target: a triple, a CPU name and a list of features."""

    triple: str
    cpu: str
    features: str
    """LLVM's list, such as "+avx2,+fma"."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_windows(self) -> bool:
        return "-windows-" in self.triple

    @functools.cached_property
    def lanes(self) -> int:
        """How many float32 fit in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @functools.cached_property
    def registers(self) -> int:
        """The number of vector registers."""
        return 32 if self.has("avx512f") or self.is_arm else 16


@functools.cache
def host() -> Target:
    """Returns this processor's target, restricted to `PIRLITE_CPU_FEATURES` if that is set."""
    triple = llvm.get_process_triple()
    try:
        found = Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except RuntimeError as error:  # LLVM cannot tell on every system; the baseline always works
        reraise_interruption(error)
        found = Target(triple, "generic", "")
    if found.is_arm and not found.has("dotprod") and _has_arm_dot_products():
        found = Target(triple, found.cpu, f"{found.features},+dotprod".lstrip(","))
    if not (chosen := os.environ.get("PIRLITE_CPU_FEATURES", "").replace(",", " ").split()):
        return found
    for feature in chosen:
        expect(
            found.has(feature), "features of this processor as PIRLITE_CPU_FEATURES", repr(feature)
        )
    return with_only(triple, [*chosen, *["avx"] * any(x.startswith("avx") for x in chosen)])


def with_only(triple: str, features: Sequence[str]) -> Target:
    """Returns a target that runs on every processor with these features.

    Some AVX2 kernels take half as long again when scheduled for LLVM's generic x86. So AVX2 and
    AVX-512 code is scheduled for a Skylake, with the features that were not asked for turned off.
    """
    enabled = [f"+{feature}" for feature in features]
    if not {"avx2", "avx512f"} & set(features):
        return Target(triple, "generic", ",".join(enabled))
    cpu = "skylake-avx512" if "avx512f" in features else "skylake"
    return Target(triple, cpu, ",".join([*(f"-{x}" for x in _OF_SKYLAKE.split()), *enabled]))


def _has_arm_dot_products() -> bool:
    """Detects Arm's dot-product instructions, which LLVM's list omits.

    All Apple's Macs have them.
    """
    if sys.platform == "linux":
        return bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)
    return sys.platform == "darwin"
