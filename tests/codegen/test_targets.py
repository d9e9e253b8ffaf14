"""Every kind of kernel compiles for other processors, and the host's features can be cut down."""

import pytest

import pirlite as pl
from pirlite.codegen import jit, launcher, pool, target
from pirlite.codegen.kernel import KernelBuilder
from tests.support import DIGITS, assert_matches_reference, noise, program_of

OTHERS = [
    target.Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    target.Target("arm64-apple-darwin", "apple-m1", "+neon"),
    target.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
]


def every_kind(b, x):
    y = b.relu(b.conv2d(b.conv2d(x, noise(32, 3, 3, 3)), noise(32, 32, 3, 3)))
    y = b.gelu(b.conv2d(b.conv2d(y, noise(32, 1, 3, 3), groups=32), noise(32, 32, 1, 1)))
    y = b.nearest_interp(b.pool2d(b.softmax(b.concat([y, y], 1), 2), 2), scale=[2, 2])
    y = b.bilinear_interp(b.conv2d_transpose(y, noise(64, 2, 2, 2), 2), scale=[2, 2])
    y = b.grid_sample(x, b.transpose(y, [0, 2, 3, 1]))
    return b.layer_norm(b.matmul(y, y, transpose_y=True), begin_norm_axis=3)


@pytest.mark.parametrize("other", OTHERS, ids=lambda other: other.cpu + other.triple)
def test_every_kind_of_kernel_compiles(other, monkeypatch):
    kinds = set()

    def compile_only(self, write, *fixed):
        write(k := KernelBuilder(other), *fixed)
        k.finish()
        assert jit._machine_code(str(k.module), other)
        kinds.add(write.__name__)

    monkeypatch.setattr(target, "host", lambda: other)
    monkeypatch.setattr(pool.Compiler, "__call__", compile_only)
    pl.compile(program_of(every_kind, x=[None, 3, None, None]))
    assert len(kinds) == 16, kinds
    assert jit._machine_code(str(launcher.write_module(other)), other)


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
