"""The distilgpt2 example, against plain NumPy without a cache."""

import runpy

import numpy as np
import pytest

import pirlite as pl
from tests.support import ROOT, unavailable

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "gpt2" / "generate.py"))


@pytest.fixture(scope="module")
def weights():
    try:
        return EXAMPLE["download"]()
    except OSError as error:
        return unavailable(f"the model cannot be downloaded: {error}")


def next_token(weights, tokens):
    def weight(name):
        return weights[f"transformer.{name}"]

    def linear(x, name):
        return x @ weight(f"{name}.weight") + weight(f"{name}.bias")

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weight(f"{name}.weight") + weight(f"{name}.bias")

    x = weight("wte.weight")[tokens] + weight("wpe.weight")[: len(tokens)]
    for layer in (f"h.{number}" for number in range(6)):
        mixed = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = mixed.reshape(-1, 3, 12, 64).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(len(tokens), dtype=bool), q @ k.mT / 8, -np.inf)
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (powers / powers.sum(-1, keepdims=True)) @ v
        x = x + linear(mixed.swapaxes(0, 1).reshape(-1, 768), f"{layer}.attn.c_proj")
        h = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        h = 0.5 * h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h)))
        x = x + linear(h, f"{layer}.mlp.c_proj")
    return int((weight("wte.weight") @ norm(x[-1], "ln_f")).argmax())


def test_it_generates_numpys_tokens_without_a_numpy_kernel(weights, capsys, monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_MB", "0")
    program = EXAMPLE["build"](weights)
    assert [op.name for op in program.walk()].count("pd_op.while") == 1
    generate = pl.compile(program)
    for prompts, count in (
        ([[464, 3139, 286], [40, 588, 284]], 6),
        ([[15496]], 3),
        ([[11, 13]], 0),
    ):
        found = generate({"prompt": prompts, "count": count})["tokens"]
        assert generate.stats.fallback_ops == []
        for tokens, row in zip(prompts, found.tolist(), strict=True):
            for _ in range(count):
                tokens.append(next_token(weights, tokens))
            assert row == tokens

    monkeypatch.setitem(EXAMPLE["main"].__globals__, "build", lambda weights: program)
    monkeypatch.setattr(pl, "compile", lambda program: generate)
    EXAMPLE["main"]()
    assert capsys.readouterr().out.startswith("The capital of France is the ")
