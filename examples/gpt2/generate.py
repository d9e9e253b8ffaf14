"""Builds the language model distilgpt2 from its weights, and lets it continue a sentence.

One call generates all the tokens: the greedy loop and its key-value cache are in the program.
It needs `pip install huggingface_hub`, and downloads 350 MB. The model is by Hugging Face, under
the Apache-2.0 licence.
"""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import pirlite as pl

MODEL = "distilbert/distilgpt2"
HEADS, HEAD_WIDTH = 12, 64


def download() -> dict[str, np.ndarray]:
    return load_file(hf_hub_download(MODEL, "model.safetensors"))


def build(weights: dict[str, np.ndarray], layers: int = 6) -> pl.Program:
    """The program takes a `prompt`, and gives `tokens`: the prompt and `count` more."""
    b = pl.Builder()
    prompt, count = b.data("prompt", ["batch", "length"], "int64"), b.data("count", [], "int64")

    def weight(name: str) -> pl.Value:
        return b.parameter(name, weights[f"transformer.{name}"])

    def linear(x: pl.Value, name: str) -> pl.Value:
        return x @ weight(f"{name}.weight") + weight(f"{name}.bias")

    def norm(x: pl.Value, name: str) -> pl.Value:
        return b.layer_norm(x, weight(f"{name}.weight"), weight(f"{name}.bias"))

    def heads(x: pl.Value, name: str, part: int) -> pl.Value:
        """The file has the weights of the queries, the keys and the values side by side."""
        columns = slice(part * HEADS * HEAD_WIDTH, (part + 1) * HEADS * HEAD_WIDTH)
        y = x @ weight(f"{name}.weight")[:, columns] + weight(f"{name}.bias")[columns]
        return y.reshape(0, 0, HEADS, HEAD_WIDTH).swapaxes(1, 2)

    def attend(x: pl.Value, name: str, mask: pl.Value, keys: pl.Value, values: pl.Value) -> tuple:
        q, k, v = (heads(x, f"{name}.c_attn", part) for part in range(3))
        keys, values = b.concat([keys, k], axis=2), b.concat([values, v], axis=2)
        mixed = b.attention(q, keys, values, mask, scale=HEAD_WIDTH**-0.5).swapaxes(1, 2)
        return linear(mixed.reshape(0, 0, HEADS * HEAD_WIDTH), f"{name}.c_proj"), keys, values

    def step(tokens: pl.Value, seen: pl.Value, *cache: pl.Value) -> list[pl.Value]:
        """Reads the tokens that the cache lacks: first the whole prompt, then one at a time."""
        length = b.shape64(tokens)[1]
        positions = b.arange(seen, length)
        mask = positions[:, None] >= b.arange(0, length)  # no token attends to a later one
        x = weight("wte.weight")[tokens[:, seen:]] + weight("wpe.weight")[positions]
        grown = []
        for layer in range(layers):
            name, past = f"h.{layer}", cache[2 * layer : 2 * layer + 2]
            with b.scope(f"layer{layer}/attention"):
                mixed, *present = attend(norm(x, f"{name}.ln_1"), f"{name}.attn", mask, *past)
                x, grown = x + mixed, grown + present
            with b.scope(f"layer{layer}/mlp"):
                hidden = linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
                x += linear(b.gelu(hidden, approximate=True), f"{name}.mlp.c_proj")
        logits = b.matmul(norm(x[:, -1], "ln_f"), weight("wte.weight"), transpose_y=True)
        return [b.concat([tokens, logits.argmax(-1, keepdims=True)], axis=1), length, *grown]

    batch, length = b.unbind(b.shape64(prompt))
    empty = b.full_with_tensor(0.0, [batch, HEADS, 0, HEAD_WIDTH], "float32")
    tokens, *_ = b.while_(
        lambda tokens, *_: b.shape64(tokens)[1] < length + count,
        step,
        [prompt, 0, *[empty] * (2 * layers)],
    )
    b.fetch(tokens, "tokens")
    return b.program


def main() -> None:
    # Each of these words is one token, in which Ġ is a space. Other text needs a BPE tokenizer.
    vocabulary = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_text("utf-8"))
    prompt = [vocabulary[word] for word in ("The", "Ġcapital", "Ġof", "ĠFrance", "Ġis")]

    generate = pl.compile(build(download()))
    (tokens,) = generate({"prompt": [prompt], "count": 16})["tokens"]
    words = {token: word for word, token in vocabulary.items()}
    print("".join(words[token] for token in tokens).replace("Ġ", " ").replace("Ċ", "\n"))


if __name__ == "__main__":
    main()
