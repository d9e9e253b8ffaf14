"""Lists the platforms that a library can be built for, and their instruction sets."""

import platform
import sys
from collections.abc import Sequence

import attrs

from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.target import Target, with_only

FEATURE_WORDS = 5
_X86_BITS = {
    # The words that c/processor.c reads are ECX of CPUID's leaf 1, the register XCR0, EBX and ECX
    # of leaf 7, and EAX of leaf 7.1. XCR0 says which registers the operating system saves.
    "avx": [(0, 28), (1, 1), (1, 2)],
    "fma": [(0, 12)],
    "f16c": [(0, 29)],
    "avx2": [(2, 5)],
    "bmi": [(2, 3)],
    "bmi2": [(2, 8)],
    "avxvnni": [(4, 4)],
    "avx512f": [(2, 16), (1, 5), (1, 6), (1, 7)],
    "avx512dq": [(2, 17)],
    "avx512bw": [(2, 30)],
    "avx512vl": [(2, 31)],
    "avx512vnni": [(3, 11)],
}
_BITS = _X86_BITS | {"dotprod": [(0, 20)]}  # of Linux's AT_HWCAP
_AVX2 = "avx", "fma", "f16c", "avx2", "bmi", "bmi2"
_AVX512 = *_AVX2, "avx512f", "avx512dq", "avx512bw", "avx512vl"


@attrs.frozen
class InstructionSet:
    name: str
    features: tuple[str, ...] = ()
    is_for_integers: bool = False
    """Whether the set only adds integer dot products, from which other models gain nothing."""

    @property
    def feature_words(self) -> list[int]:
        """The bits that a processor must report."""
        words = [0] * FEATURE_WORDS
        for feature in self.features:
            for word, bit in _BITS[feature]:
                words[word] |= 1 << bit
        return words


_X86 = (
    InstructionSet("avx512vnni", (*_AVX512, "avx512vnni"), is_for_integers=True),
    InstructionSet("avx512", _AVX512),
    InstructionSet("avxvnni", (*_AVX2, "avxvnni"), is_for_integers=True),
    InstructionSet("avx2", _AVX2),
    InstructionSet("sse2"),
)
_ARM = InstructionSet("dotprod", ("dotprod",), is_for_integers=True), InstructionSet("neon")


@attrs.frozen
class Platform:
    name: str
    triple: str
    zig_suffix: str
    """The end of Zig's target name, which gives the C library and the oldest release to run on."""
    wheel_tag: str
    """The platform tag of a wheel whose library Zig linked."""

    @property
    def system(self) -> str:
        return self.name.partition("-")[2]

    @property
    def suffix(self) -> str:
        return {"linux": ".so", "macos": ".dylib", "windows": ".dll"}[self.system]

    @property
    def instruction_sets(self) -> tuple[InstructionSet, ...]:
        """The instruction sets, fastest first. Every processor has the last."""
        return _X86 if self.name.startswith("x86_64") else _ARM

    def target(self, instruction_set: InstructionSet) -> Target:
        return with_only(self.triple, instruction_set.features)

    def instruction_sets_named(self, names: Sequence[str]) -> list[InstructionSet]:
        is_list = isinstance(names, list | tuple) and len(names) > 0
        expect(is_list, "a list of one or more instruction sets", repr(names))
        known = [x.name for x in self.instruction_sets]
        for name in (name for name in names if name not in known):
            raise unknown(f"instruction set of {self.name}", name, known)
        return [x for x in self.instruction_sets if x.name in names]


_PLATFORMS = [
    Platform("x86_64-linux", "x86_64-unknown-linux-gnu", "-gnu.2.17", "manylinux_2_17_x86_64"),
    Platform("aarch64-linux", "aarch64-unknown-linux-gnu", "-gnu.2.17", "manylinux_2_17_aarch64"),
    Platform("x86_64-macos", "x86_64-apple-macosx11.0.0", ".11.0", "macosx_11_0_x86_64"),
    Platform("aarch64-macos", "arm64-apple-macosx11.0.0", ".11.0", "macosx_11_0_arm64"),
    Platform("x86_64-windows", "x86_64-w64-windows-gnu", "-gnu", "win_amd64"),
]
PLATFORMS = {each.name: each for each in _PLATFORMS}


def find_platform(name: str | None) -> Platform:
    """Returns the platform with this name, or this machine's platform for None."""
    if name is None:
        machine = platform.machine().lower()
        machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
        system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
        if (name := f"{machine}-{system}") not in PLATFORMS:
            raise PirliteError(f"cannot build for {name}; give one of {', '.join(PLATFORMS)}")
    if name not in PLATFORMS:
        raise unknown("target", name, PLATFORMS)
    return PLATFORMS[name]
