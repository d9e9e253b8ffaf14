"""Every kind of kernel compiles for other processors, and the host's features can be cut down."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.llvm import compiler as pool
from pirlite.codegen.llvm import machine, object_code
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.dialects.quantized import QuantizedMatmul
from pirlite.interpreter import host_function
from pirlite.ir.registry import OPS
from pirlite.runtime import instance, target
from tests.support import DIGITS, assert_matches_reference, noise, program_of

AVX_512 = target.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f")
WINDOWS = target.Target("x86_64-pc-windows-msvc", "generic", "")
OTHERS = [
    target.Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    target.Target("arm64-apple-darwin", "apple-m1", "+neon"),
    AVX_512,
]


def every_kind(b, x):
    y = b.relu(b.conv2d(b.conv2d(x, noise(32, 3, 3, 3)), noise(32, 32, 3, 3)))
    y = b.gelu(b.conv2d(b.conv2d(y, noise(32, 1, 3, 3), groups=32), noise(32, 32, 1, 1) * 1e-39))
    y = b.nearest_interp(b.pool2d(b.softmax(b.concat([y, y], 1), 2), 2), scale=[2, 2])
    y = b.bilinear_interp(b.conv2d_transpose(y, noise(64, 2, 2, 2), 2), scale=[2, 2])
    y = b.grid_sample(x, b.transpose(y, [0, 2, 3, 1]))
    y = b.layer_norm(b.matmul(y, y, transpose_y=True), begin_norm_axis=3)
    best, counts = b.topk(y, 1)[1], b.arange(0, b.shape64(y)[0])
    picked = b.take_along_axis(b.gather(y, counts), best, 3), b.full_like(y, 1)
    return *picked, b.one_hot(b.argmax(y), 9), b.argmin(y, 1)


def kernels_for(other, program, **options):
    """The name and the LLVM IR of each kernel that the program gets on that processor."""
    kernels = []

    def write_only(self):
        self.write(k := KernelBuilder(other), *self.fixed)
        k.finish()
        kernels.append((self.write.__name__, str(k.module)))
        file = SimpleNamespace(note=" ".join(k.argument_names), data=bytes)
        return pool.KernelObject("", file, self.write.__name__, str)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIRLITE_CACHE_MB", "0")
        patch.setattr(target, "host", lambda: other)
        patch.setattr(pool, "_pool", {})
        patch.setattr(pool.CompiledKernel, "_compile", write_only)
        patch.setattr(host_function, "machine_code", lambda target: None)
        patch.setattr(instance, "Instance", lambda *_: None)
        pl.compile(program, **options)
    return kernels


@pytest.mark.parametrize("other", OTHERS, ids=lambda other: other.cpu + other.triple)
def test_every_kind_of_kernel_compiles(other):
    kernels = kernels_for(other, program_of(every_kind, x=[None, 3, None, None]))
    assert len(dict(kernels)) == 25, dict(kernels).keys()
    for _, text in [*kernels, ("machine", str(machine.write_module(other)))]:
        assert object_code._start(text, other, None)()


def integer_products(b, x):
    weights, scale = np.full((64, 64), 127, "int8"), np.array(0.5, "float32")
    small = b.op(QuantizedMatmul, x, weights // 2, scale, np.array(7, "uint8"))
    return b.op(QuantizedMatmul, small, weights, scale, np.array(7, "uint8")) @ noise(64, 64)


@pytest.mark.parametrize(
    ("triple", "features", "instructions"),
    [
        (AVX_512.triple, "+avx512f,+avx512bw,+avx512vnni", [r"vpdpbusd.*zmm", r"vpdpwssd.*zmm"]),
        (AVX_512.triple, "+avx,+avx2,+fma,+avxvnni", [r"vpdpbusd.*ymm", r"vpdpwssd.*ymm"]),
        (AVX_512.triple, "+avx,+avx2,+fma", ["vpmaddubsw", "vpmaddwd"]),
        (OTHERS[0].triple, "+neon,+dotprod", ["sdot"]),
    ],
    ids=["avx512vnni", "avxvnni", "avx2", "dotprod"],
)
def test_integer_products_use_the_processors_instructions(triple, features, instructions):
    other, assembly = target.Target(triple, "generic", features), ""
    for _, text in kernels_for(other, program_of(integer_products, x=[9, 64]), precision="high"):
        with object_code._optimized(text, other) as module:
            assembly += object_code._machine(other).emit_assembly(module)
    assert [x for x in instructions if not re.search(x, assembly)] == []


def test_code_for_windows_is_in_the_format_that_the_jit_loads():
    assert object_code._start(str(machine.write_module(WINDOWS)), WINDOWS, None)().startswith(
        b"\x7fELF"
    )


class JoinsBits(pl.Elementwise, name="test.joins_bits"):
    """Some bits of x and the others of its square, in three spellings."""

    KINDS = "i"
    spelling: int

    def formula(self, m, x):
        own, others = x & 21, (x * x) & ~21
        joined = own | others, own + others, ((x ^ (x * x)) & 21) ^ (x * x)
        return m.where(x > 7, joined[self.spelling], x)


del OPS[JoinsBits.name]  # or other tests would draw it for their programs


SELECTS_OF_JOINED_BITS = {
    "elu": ("bfloat16", lambda b, x: b.elu(x)),
    "celu": ("float16", lambda b, x: b.celu(x)),
    "expm1": ("bfloat16", lambda b, x: b.where((y := b.cast(x, "float32")) < 1, b.expm1(y), y)),
    "or": ("int32", lambda b, x: b.op(JoinsBits, x, 0)),
    "add": ("int64", lambda b, x: b.op(JoinsBits, x, 1)),
    "xor": ("int32", lambda b, x: b.op(JoinsBits, x, 2)),
}


def select_of_joined_bits(name):
    b, (dtype, function) = pl.Builder(), SELECTS_OF_JOINED_BITS[name]
    b.fetch(function(b, b.data("x", [None], dtype)), "y")
    return b.program


@pytest.mark.parametrize("name", SELECTS_OF_JOINED_BITS)
def test_avx_512_code_has_no_masked_vpternlog(name):
    """LLVM 22.1 gives it the wrong truth table. The assembly shows that on any processor."""
    ((_, text),) = kernels_for(AVX_512, select_of_joined_bits(name))
    with object_code._optimized(text, AVX_512) as module:
        assembly = object_code._machine(AVX_512).emit_assembly(module)
    assert "zmm" in assembly
    assert not re.findall(r"vpternlog.*\{%k\d\}(?! \{z\})", assembly)


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("name", SELECTS_OF_JOINED_BITS)
def test_a_select_of_joined_bits_is_right_at_any_length(name):
    run = pl.compile(program := select_of_joined_bits(name))
    for size in (1, 16, 64, 100):
        x = np.resize([-2, 300, 9, -0.5, 0], size).astype(program.inputs["x"].dtype)
        assert not assert_matches_reference(program, {"x": x}, run=run).stats.fallback_ops


@pytest.fixture
def choose(monkeypatch):
    yield lambda features: (
        monkeypatch.setenv("PIRLITE_CPU_FEATURES", features),
        target.host.cache_clear(),
    )
    target.host.cache_clear()


@pytest.mark.parametrize(
    ("features", "lanes"), [("sse2", 4), ("avx2,fma", 8), ("avx512f", 16), ("neon", 4)]
)
def test_features_can_be_chosen(features, lanes, choose):
    is_there = all(map(target.host().has, features.split(",")))
    choose(features)
    if is_there:
        assert target.host().lanes == lanes
        assert_matches_reference(pl.load(DIGITS), {"image": noise(2, 1, 8, 8)})
    else:
        with pytest.raises(pl.PirliteError, match="features of this processor as PIRLITE_CPU"):
            pl.compile(pl.load(DIGITS))


@pytest.mark.parametrize("has_them", [False, True])
def test_the_dot_products_of_arm_are_found_without_llvm(has_them, choose, monkeypatch):
    monkeypatch.setattr(target.llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(target.llvm, "get_host_cpu_features", target.llvm.FeatureMap)
    monkeypatch.setattr(target, "_has_arm_dot_products", lambda: has_them)
    choose("")
    assert target.host().features == "+dotprod" * has_them
