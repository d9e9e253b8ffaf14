"""Holds all that differs between C, OpenCL C and CUDA: the prelude, and a kernel's head."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

Language: TypeAlias = Literal["c", "opencl", "cuda"]

_TYPES = """\
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef int i32;
typedef unsigned int u32;
typedef float f32;
"""
_WIDE_TYPES = """\
typedef long long i64;
typedef unsigned long long u64;
typedef double f64;
"""
# A product must be rounded before it is added, unless the source says FMA.
_PRELUDES = {
    "c": f"""\
#include <tgmath.h>
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif
{_TYPES}{_WIDE_TYPES}\
#define GLOBAL
#define SHARED
#define RESTRICT restrict
#define BARRIER
#define UNROLL
#define UNROLL_4
#define FMA(a, b, c) ((a) * (b) + (c))
""",
    "opencl": f"""\
#pragma OPENCL FP_CONTRACT OFF
{_TYPES}\
typedef long i64;
typedef ulong u64;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#define GLOBAL __global
#define SHARED __local
#define RESTRICT restrict
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL
#define UNROLL_4
#define FMA fma
""",
    "cuda": f"""\
// Compile with --fmad=false.
{_TYPES}{_WIDE_TYPES}\
#define GLOBAL
#define SHARED
#define RESTRICT __restrict__
#define BARRIER __syncthreads()
#define UNROLL _Pragma("unroll")
#define UNROLL_4 _Pragma("unroll 4")
#define FMA fma
""",
}


class KernelParameter(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {'RESTRICT ' * self.type.endswith('*')}{self.name}"


def whole_source(
    language: Language,
    name: str,
    parameters: Sequence[KernelParameter],
    body: Sequence[str],
    threads: int,
    shared_bytes: int,
) -> str:
    """Returns a kernel's source. The body sees `block`, `thread` and any memory `shared`."""
    declared, after = list(map(str, parameters)), ""
    if language == "cuda":
        head = f'extern "C" __global__ void __launch_bounds__({threads}) {name}'
        start = ["const i64 block = blockIdx.x;", "const i32 thread = threadIdx.x;"]
        start += ["extern __shared__ i64 shared[];"] * bool(shared_bytes)
    elif language == "opencl":
        head = f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void {name}"
        start = ["const i64 block = get_group_id(0);", "const i32 thread = get_local_id(0);"]
        declared += ["__local i64 *shared"] * bool(shared_bytes)
    else:
        head, start = "static void one_block", ["const i32 thread = 0;"]
        start += [f"_Alignas(8) char shared[{shared_bytes}];"] * bool(shared_bytes)
        declared.insert(0, "i64 block")
        given = (f", *({x.type} *)arguments[{index}]" for index, x in enumerate(parameters))
        after = (
            f"\nvoid {name}(void **arguments, long long blocks) {{\n"
            "  for (i64 block = 0; block < blocks; ++block)\n"
            f"    one_block(block{''.join(given)});\n}}\n"
        )
    lines = [f"{head}({', '.join(declared)}) {{", *(f"  {line}" for line in [*start, *body]), "}\n"]
    return _PRELUDES[language] + "\n".join(["", *lines]) + after
