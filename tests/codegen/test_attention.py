"""The fused attention kernel, against the reference."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects.composites import Attention
from tests.support import assert_matches_reference, noise, outline, program_of

LENGTHS = [(1, 1), (5, 7), (33, 70), (3, 300), (4, 0), (0, 4)]


def attention_of(feeds, declared, **settings):
    b = pl.Builder()
    operands = {name: b.data(name, declared[name], x.dtype) for name, x in feeds.items()}
    b.fetch(b.op(Attention, **operands, **settings), "y")
    return b.program


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("mask", [None, "rows", "one row", "bools"])
def test_any_length_is_right(mask):
    def feeds(rows, keys):
        masks = {"rows": noise(rows, keys), "one row": noise(2, 1, 1, keys)}
        masks["bools"] = noise(3, rows, keys) > -0.5
        given = {"queries": noise(2, 3, rows, 19), "keys": noise(2, 1, keys, 19)}
        return given | {"values": noise(3, keys, 21)} | ({"mask": masks[mask]} if mask else {})

    declared = {name: [n if n < 50 else None for n in x.shape] for name, x in feeds(50, 50).items()}
    program = attention_of(feeds(1, 1), declared, scale=0.3, fill=-50.0)
    run = pl.compile(program, threads=3)
    for lengths in LENGTHS:
        assert_matches_reference(program, feeds(*lengths), run=run)
    assert (outline(run.kernels), run.stats.fallback_ops) == (["attention"], [])


def test_open_sizes_may_broadcast_and_special_values_spread():
    feeds = {name: noise(2, 6, 8) for name in ("queries", "keys", "values")}
    program = attention_of(feeds | {"mask": noise(1)}, dict.fromkeys([*feeds, "mask"], [None] * 3))
    run = pl.compile(program)
    hidden = np.where(np.tri(6, k=-1), 0, -np.inf).astype("float32")[None]  # the first row is empty
    for mask in (noise(1, 1, 1), noise(2, 6, 1), noise(1, 1, 6), hidden):
        assert_matches_reference(program, feeds | {"mask": mask}, run=run)
    for name, array in feeds.items():
        (spoiled := array.copy())[1, 2, 3] = np.nan
        assert_matches_reference(program, feeds | {name: spoiled, "mask": noise(1, 1, 1)}, run=run)


def test_the_heads_of_a_layer_are_read_where_they_lie():
    def layer(b, x):
        q, k, v = ((x @ noise(24, 24)).reshape(2, -1, 3, 8).transpose(0, 2, 1, 3) for _ in range(3))
        mixed = b.softmax(q @ k.transpose(0, 1, 3, 2) * 0.05) @ v
        return mixed.transpose(0, 2, 1, 3).reshape(2, -1, 24)

    run = assert_matches_reference(program_of(layer, x=[2, None, 24]), {"x": noise(2, 37, 24)})
    assert "attention" in outline(run.kernels)
    assert "transpose" not in outline(run.kernels)
