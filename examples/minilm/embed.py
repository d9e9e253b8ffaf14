"""Builds the sentence encoder all-MiniLM-L6-v2 from its weights, and compares a few sentences.

It needs `pip install huggingface_hub`, and downloads 90 MB. The model is by the
Sentence Transformers authors, under the Apache-2.0 licence.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import pirlite as pl

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH = 6, 12, 384


def build(weights: dict[str, np.ndarray]) -> pl.Program:
    b = pl.Builder()
    names = "input_ids", "attention_mask", "token_type_ids"
    ids, mask, kinds = (b.data(name, [None, None], "int64") for name in names)

    def weight(name: str) -> pl.Value:
        return b.parameter(name, weights[name])

    def linear(x: pl.Value, name: str) -> pl.Value:
        return b.matmul(x, weight(f"{name}.weight"), transpose_y=True) + weight(f"{name}.bias")

    def norm(x: pl.Value, name: str) -> pl.Value:
        return b.layer_norm(x, weight(f"{name}.weight"), weight(f"{name}.bias"), epsilon=1e-12)

    def heads(x: pl.Value) -> pl.Value:
        return b.transpose(b.reshape(x, [0, 0, HEADS, WIDTH // HEADS]), [0, 2, 1, 3])

    positions = b.arange(0, b.shape64(ids)[1])
    x = b.embedding(ids, weight("embeddings.word_embeddings.weight"))
    x += b.embedding(kinds, weight("embeddings.token_type_embeddings.weight"))
    x += b.embedding(positions, weight("embeddings.position_embeddings.weight"))
    x = norm(x, "embeddings.LayerNorm")
    is_token = b.cast(mask, "float32")
    penalty = (is_token[:, None, None, :] - 1) * 1e30  # no token attends to the padding

    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = "query", "key", "value"
        q, k, v = (heads(linear(x, f"{layer}.attention.self.{part}")) for part in parts)
        scores = b.matmul(q, k, transpose_y=True) * (WIDTH // HEADS) ** -0.5
        mixed = b.transpose(b.softmax(scores + penalty) @ v, [0, 2, 1, 3])
        mixed = linear(b.reshape(mixed, [0, 0, WIDTH]), f"{layer}.attention.output.dense")
        x = norm(x + mixed, f"{layer}.attention.output.LayerNorm")
        hidden = b.gelu(linear(x, f"{layer}.intermediate.dense"))
        x = norm(x + linear(hidden, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")

    b.fetch(x, "last_hidden_state")
    total = b.sum(x * is_token[..., None], axis=1)
    b.fetch(total / b.p_norm(total, keepdim=True), "embedding")
    return b.program


def main() -> None:
    # Each of these words is one token. Other text needs a WordPiece tokenizer.
    sentences = ["a cat sleeps on the sofa", "the kitten is having a nap", "prices rose in may"]
    vocabulary = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").split("\n")
    ids = np.zeros((len(sentences), 8), "int64")
    for row, sentence in zip(ids, sentences, strict=True):
        words = ["[CLS]", *sentence.split(), "[SEP]"]
        row[: len(words)] = [vocabulary.index(word) for word in words]

    encode = pl.compile(build(load_file(hf_hub_download(MODEL, "model.safetensors"))))
    feeds = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
    embeddings = encode(feeds)["embedding"]
    for sentence, similarity in zip(sentences, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
