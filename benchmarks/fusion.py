"""Time fused row kernels on pirlite, `jax.jit`, `torch.compile` and NumPy, in one run.

    python benchmarks/fusion.py [--rows 64 1024 16384] [--rounds 7]

pirlite and NumPy go from NumPy in to NumPy out. JAX and PyTorch get their inputs already placed,
and their outputs are not converted. All take turns, and each figure is the best round's median.
"""

import argparse
import math
import os
import tempfile
import time
import types

from timing import one_round

# Every compile time is with an empty cache.
CACHES = tempfile.TemporaryDirectory()
os.environ["PIRLITE_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = CACHES.name

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from scipy import special  # noqa: E402

import pirlite as pl  # noqa: E402

WIDTH = 1024

# Each takes a library's functions, and then its inputs: whole matrices, or one row for "r".
CASES = {
    "gated SiLU": ("mm", lambda f, x, gate: f.silu(x) * gate),
    "bias + GELU + residual": ("mrm", lambda f, x, bias, skip: f.gelu(x + bias) + skip),
    "residual + layer norm": ("mmrr", lambda f, x, skip, w, b: f.layer_norm(x + skip, w, b)),
    "scaled, masked softmax": ("mm", lambda f, x, mask: f.softmax(x * 0.125 + mask)),
    "row sum of softplus": ("m", lambda f, x: f.sum(f.softplus(x), -1)),
}


def layer_norm(xp):
    def apply(x, scale, bias):
        centred = x - x.mean(-1, keepdims=True)
        return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * scale + bias

    return apply


NUMPY = types.SimpleNamespace(
    silu=lambda x: x / (1 + np.exp(-x)),
    gelu=lambda x: x * 0.5 * (1 + special.erf(x * math.sqrt(0.5))),
    layer_norm=layer_norm(np),
    softmax=lambda x: special.softmax(x, -1),
    softplus=lambda x: np.log1p(np.exp(x)),
    sum=np.sum,
)
JAX = types.SimpleNamespace(
    silu=jax.nn.silu,
    gelu=lambda x: x * 0.5 * (1 + jax.lax.erf(x * math.sqrt(0.5))),  # faster than jax.nn.gelu
    layer_norm=layer_norm(jnp),
    softmax=jax.nn.softmax,
    softplus=jax.nn.softplus,
    sum=jnp.sum,
)
TORCH = types.SimpleNamespace(
    silu=torch.nn.functional.silu,
    gelu=torch.nn.functional.gelu,
    layer_norm=lambda x, scale, bias: torch.nn.functional.layer_norm(x, (WIDTH,), scale, bias),
    softmax=lambda x: torch.softmax(x, -1),
    softplus=torch.nn.functional.softplus,
    sum=torch.sum,
)


def on_pirlite(function, arrays):
    b = pl.Builder()
    feeds = {f"x{index}": array for index, array in enumerate(arrays)}
    inputs = [b.data(name, [None, WIDTH][-array.ndim :]) for name, array in feeds.items()]
    b.fetch(function(b, *inputs), "y")
    run = pl.compile(b.program)
    run(feeds)
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])
    return lambda: run(feeds)["y"]


def on_jax(function, arrays):
    compiled, placed = jax.jit(lambda *xs: function(JAX, *xs)), list(map(jax.device_put, arrays))
    return lambda: compiled(*placed).block_until_ready()


def on_torch(function, arrays):
    torch.compiler.reset()
    compiled = torch.compile(lambda *xs: function(TORCH, *xs), dynamic=False)
    placed = list(map(torch.from_numpy, arrays))
    return lambda: compiled(*placed)


def measure(function, arrays, rounds):
    """Seconds for pirlite, JAX, PyTorch, NumPy and a copy; and to the first answer of the three."""
    calls, first_answers = [], []
    expected = function(NUMPY, *arrays)
    for prepare in (on_pirlite, on_jax, on_torch):
        start = time.perf_counter()
        calls.append(prepare(function, arrays))
        answer = calls[-1]()
        first_answers.append(time.perf_counter() - start)
        np.testing.assert_allclose(np.asarray(answer), expected, rtol=1e-4, atol=1e-5)
    source, target = torch.from_numpy(arrays[0]), torch.empty(arrays[0].shape)
    calls += [lambda: function(NUMPY, *arrays), lambda: target.copy_(source)]
    turns = [[one_round(call, seconds=0.12, pause=0.03) for call in calls] for _ in range(rounds)]
    return np.min(turns, axis=0), first_answers, expected.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[64, 1024, 16384])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    random, ratios, compiles = np.random.default_rng(0), [], []
    print("| Case | Rows | pirlite, µs | JAX | PyTorch | NumPy | Share of a copy's bandwidth |")
    print("|---|---|---|---|---|---|---|")
    for name, (kinds, function) in CASES.items():
        for rows in options.rows:
            shapes = [(rows, WIDTH) if kind == "m" else WIDTH for kind in kinds]
            arrays = [random.standard_normal(shape, "float32") for shape in shapes]
            (ours, *peers, copy), first_answers, written = measure(function, arrays, options.rounds)
            share = (sum(x.nbytes for x in arrays) + written) / ours / (2 * arrays[0].nbytes / copy)
            ratios.append(np.array(peers) / ours)
            cells = " | ".join(f"{ratio:.2f}" for ratio in ratios[-1])
            print(f"| {name} | {rows} | {ours * 1e6:.0f} | {cells} | {share:.0%} |", flush=True)
            compiles += [first_answers] * (rows == options.rows[0])
    for label, row in (
        ("Geometric mean", np.exp(np.log(ratios).mean(0))),
        ("Lowest", np.min(ratios, 0)),
    ):
        print(f"| {label} | | | {' | '.join(f'{ratio:.2f}' for ratio in row)} | |")
    ours, on_xla, on_inductor = np.median(compiles, axis=0) * 1e3
    print(
        f"\nMedian ms to compile: pirlite {ours:.0f}, JAX {on_xla:.0f}, PyTorch {on_inductor:.0f}"
    )
    print(f"JAX {jax.__version__}, PyTorch {torch.__version__}, NumPy {np.__version__}")


if __name__ == "__main__":
    main()
