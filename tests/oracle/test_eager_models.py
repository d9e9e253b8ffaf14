"""Control flow, lists and in-place writes, as `paddle.jit.save` exports them."""

import ast
from pathlib import Path

import pytest

import pirlite as pl
from tests.oracle.test_sweeps import assert_agree
from tests.support import noise

SOURCE = ast.parse(Path(__file__).with_name("eager_models.py").read_text())
NAMES = [node.name for node in SOURCE.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]


@pytest.mark.parametrize("name", NAMES)
def test_model(name, paddle, tmp_path):
    prefix = str(tmp_path / "model")
    paddle.export_eager(prefix, name, {"x": ([None, 4], "float32")})
    calls = [{"x": noise(rows, 4) + shift} for rows, shift in ((3, 1), (5, -1), (1, 0), (6, -0.3))]
    expected = paddle.run(prefix, calls)
    program = pl.load(prefix)
    for suffix in (".mlir", ".json"):
        pl.save(program, tmp_path / f"again{suffix}")
    versions = program, pl.load(tmp_path / "again.mlir"), pl.load(tmp_path / "again.json")
    for version, options in zip(versions, ({}, {"opt": 0}, {"place": "fake_cpu"}), strict=True):
        run = pl.compile(version, **options)
        for feeds, wanted in zip(calls, expected, strict=True):
            assert_agree(run(feeds).values(), wanted)
    for answers, wanted in zip(paddle.run(str(tmp_path / "again"), calls), expected, strict=True):
        assert_agree(answers, wanted)
