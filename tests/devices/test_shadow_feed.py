import numpy as np
import pytest

import pirlite as pl
from tests.devices.support import usable


def feeding(kind):
    b = pl.Builder()
    x, y = b.data("x", [None, 2]), b.data("y", [None], "int64")
    b.fetch(b.shadow_feed(x, kind), "same")
    b.fetch(b.shadow_feed(b.shadow_feed(x, kind) * 2, kind) + 1, "odd")
    for name, value in zip("uv", b.shadow_feed_tensors([x, y], kind), strict=True):
        b.fetch(value, name)
    b.fetch(b.reshape(x, b.shadow_feed(b.shape64(x)[::-1], kind)), "turned")
    return b.program


@pytest.mark.parametrize("place", ["cpu", "fake_cpu", "opencl:0"])
@pytest.mark.parametrize("opt", [0, 1, 2])
@pytest.mark.parametrize("kind", [0, 1])
def test_values_and_lods_pass_through(kind, opt, place):
    run = pl.compile(feeding(kind), opt, usable(place) if "opencl" in place else place)
    found = run({"x": pl.LoDTensor(np.float32([[1, 2]]), [[0, 1]]), "y": np.zeros(0, "int64")})
    values = [np.asarray(x).tolist() for x in found.values()]
    assert values == [[[1, 2]], [[3, 5]], [[1, 2]], [], [[1], [2]]]
    assert found["same"].lod == found["odd"].lod == found["u"].lod
    assert str(pl.parse(str(run.kernels), run.kernels.weights)) == str(run.kernels)


@pytest.mark.parametrize(("kind", "place"), [(0, "cpu"), (1, "fake_cpu")])
def test_it_decides_where_a_tensor_lives(kind, place):
    b = pl.Builder()
    x = b.data("x", [2])
    b.shadow_output(b.shadow_feed(x, kind), "fed")
    b.shadow_output(b.shadow_feed_tensors([b.exp(x)], kind)[0], "computed")
    kernels = pl.compile(b.program, place="fake_cpu").kernels
    assert [op.x.type.place for op in kernels.declared("variable").values()] == [place] * 2


@pytest.mark.parametrize("name", ["model.mlir", "model.json"])
def test_files_keep_both_ops(name, tmp_path):
    pl.save(program := feeding(1), tmp_path / name)
    kept, loaded = (
        [(op.name, op.dst_place_type) for op in x.ops if "shadow_feed" in op.name]
        for x in (program, pl.load(tmp_path / name))
    )
    assert kept == loaded
    assert {name for name, _ in kept} == {"pd_op.shadow_feed", "pd_op.shadow_feed_tensors"}


def test_an_unknown_kind_of_place():
    with pytest.raises(pl.PirliteError, match="pd_op.shadow_feed: expected a dst_place_type of 0"):
        feeding(2)
