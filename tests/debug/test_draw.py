import re
import sys
from xml.etree import ElementTree

import pytest

import pirlite as pl
from tests.support import DIGITS, reference_case

ENGINE = """module attributes {pirlite.version = 1} {
  %0 = pd_op.data() {name = "x"} : tensor<2xf32>
  %1 = builtin.combine(%0) : vec<tensor<2xf32>>
  %2 = custom_engine.engine(%1) {engine = "mine", input_names = ["x"], output_names = ["y"],
      output_shapes = [[2]], output_dtypes = ["float32"]} : vec<tensor<2xf32>> {
  ^body(%3: tensor<2xf32>):
    %4 = pd_op.exp(%3) : tensor<2xf32>
    cf.yield(%4)
  }
  %5 = builtin.split(%2) : tensor<2xf32>
  pd_op.fetch(%5) {name = "y"}
}"""


def texts_in(program, folder):
    pl.draw(program, folder / "graph.svg")
    root = ElementTree.parse(folder / "graph.svg")
    assert not any(element.tag.endswith(("}a", "}script", "}image")) for element in root.iter())
    return [x.text.replace("\xa0", " ") for x in root.iter("{http://www.w3.org/2000/svg}text")]


def test_the_trained_model_as_recorded_in_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    pl.draw(pl.load(DIGITS), tmp_path / "graph.dot")
    text = (tmp_path / "graph.dot").read_text("utf-8")
    assert (text.count("fusion group"), text.count(" -> ")) == (4, 11)
    assert r"matmul  [32,10]\ladd  [10]\l→ %39 f32[?, 10]" in text
    with pytest.raises(pl.PirliteError, match="needs Graphviz.*pip install pygraphviz"):
        pl.draw(pl.load(DIGITS), tmp_path / "graph.svg")


def test_engine_regions(tmp_path):
    assert {"engine mine", "exp", "output y"} <= set(texts_in(pl.parse(ENGINE), tmp_path))
    assert "engine fake_cpu" in texts_in(reference_case(), tmp_path)


@pytest.mark.parametrize("has_dot", [True, False])
def test_names_stay_plain_text(tmp_path, monkeypatch, has_dot):
    if not has_dot:
        monkeypatch.setenv("PATH", "")
    b, names = pl.Builder(), ['"]; x [URL="y', "<script>&lt;</script>", "\\N\\", "{a|b} é 名"]
    for name in [*names, "a\nb\0"]:
        b.fetch(b.data(name, [1]), name)
    assert {f"input {name}" for name in [*names, r"a\nb\x00"]} <= set(texts_in(b.program, tmp_path))


@pytest.mark.parametrize("seed", range(10))
def test_every_arrow_joins_two_boxes(seed, tmp_path):
    pl.draw(pl.random_program(seed, 25)[0], tmp_path / "graph.dot")
    text = (tmp_path / "graph.dot").read_text("utf-8")
    joined = {box for arrow in re.findall(r"(n\d+) -> (n\d+)", text) for box in arrow}
    assert set() < joined <= set(re.findall(r"(?m)^(n\d+) \[label", text))
