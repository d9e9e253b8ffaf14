"""The MiniLM example and the model's ONNX export, against that export on ONNX Runtime."""

import runpy

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file

import pirlite as pl
from tests.support import ROOT, downloaded

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "minilm" / "embed.py"))


@pytest.fixture(scope="module")
def files():
    weights = downloaded(EXAMPLE["MODEL"], "model.safetensors")
    return weights, downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def test_it_matches_onnx_runtime_at_any_batch_and_length(files):
    built, imported = pl.compile(EXAMPLE["build"](load_file(files[0]))), pl.compile(files[1])
    session, random = onnxruntime.InferenceSession(files[1]), np.random.default_rng(0)
    for batch, length in ((1, 1), (3, 17), (2, 130)):
        feeds = {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": 1 * (np.arange(length) < random.integers(1, length + 1, (batch, 1))),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        (expected,) = session.run(None, feeds)
        for encode in (built, imported):
            found = encode(feeds)["last_hidden_state"]
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
            assert encode.stats.fallback_ops == []


@pytest.mark.usefixtures("files")
def test_it_finds_the_sentence_that_means_the_same(capsys):
    EXAMPLE["main"]()
    same, near, far = (float(line.split()[0]) for line in capsys.readouterr().out.splitlines())
    assert same == 1
    assert near > 0.4 > 0.2 > far
