import ctypes
import json
import pickle
import re

import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects import code_pool
from tests.devices.support import usable
from tests.support import assert_close, noise

FLOATS, DOUBLES = ctypes.POINTER(ctypes.c_float), ctypes.POINTER(ctypes.c_double)
DTYPES = {"inputs": ["float32", "float32"], "outputs": ["float32", "float64"]}
SETTINGS = {"func_name": "both", "inputs_dtype": DTYPES["inputs"], "outs_dtype": DTYPES["outputs"]}
OPENCL = """
__kernel void both(int n, __global const float *x, __global const float *y,
                   __global float *sum, __global double *difference) {
  size_t i = get_global_id(0);
  if (i < n) sum[i] = x[i] + y[i], difference[i] = x[i] - y[i];
}"""
C = """
void both(void **arguments, long long blocks) {
  float *x = *(float **)arguments[1], *y = *(float **)arguments[2], *sum = *(float **)arguments[3];
  for (int i = 0; i < *(int *)arguments[0]; ++i)
    sum[i] = x[i] + y[i], (*(double **)arguments[4])[i] = x[i] - y[i];
}"""


@pytest.fixture(autouse=True)
def counts(monkeypatch):
    """Registers the native code, and gives the count of each of its calls."""
    monkeypatch.setattr(code_pool, "_POOL", {})
    seen = []

    @ctypes.CFUNCTYPE(None, ctypes.c_int, FLOATS, FLOATS, FLOATS, DOUBLES)
    def both(n, x, y, total, difference):
        seen.append(n)
        for i in range(n):
            total[i], difference[i] = x[i] + y[i], x[i] - y[i]

    pl.register_code("both", both, **DTYPES)
    return seen


def launching(shape=(None, None), **settings):
    """Between ops that would fuse."""
    b = pl.Builder()
    inputs = [b.data("x", shape) * 2, b.data("y", shape)]
    total, difference = b.op("pd_op.fusion_group", inputs, **SETTINGS | settings)
    b.fetch(b.relu(total) + 1, "a")
    b.fetch(difference, "b")
    return b.program


def check(run, shapes=((3, 100), (0, 4), (1, 5))):
    for shape in shapes:
        x, y = noise(*shape), noise(*shape[::-1]).T
        found = run({"x": x, "y": y})
        assert_close(found["a"], np.maximum(2 * x + y, 0) + 1)
        assert_close(found["b"], (2 * x - y).astype("float64"), 1e-6)


@pytest.mark.parametrize("options", [{"opt": 0}, {"opt": 1}, {}, {"place": "fake_cpu"}], ids=str)
def test_native_code(options, counts):
    check(run := pl.compile(launching(), **options))
    assert counts == [300, 5]
    assert options or not run.stats.fallback_ops


@pytest.mark.parametrize("opt", [0, 2])
def test_opencl_source(opt, counts):
    pl.register_code("both", OPENCL, language="opencl", **DTYPES)
    check(pl.compile(launching(), opt, usable("opencl:0")))
    assert not counts
    assert OPENCL.strip() in pl.emit(launching(), "opencl")


def test_c_source(sample_library, counts):
    place = pl.register_device(sample_library).name
    check(pl.compile(launching(), 0, place), [(1, 2)])
    pl.register_code("both", C, language="c", **DTYPES)
    check(pl.compile(launching(), 0, place))
    assert counts == [2]


def test_code_for_a_device_alone_runs_there_even_on_one_integer():
    source = "__kernel void next(int n, __global int *x, __global int *y) { *y = *x + 1; }"
    pl.register_code("f", source, inputs=[2], outputs=[2], language="opencl", symbol="next")
    b = pl.Builder()
    b.fetch(*b.fusion_group([b.shape(b.data("x", [None]))], "f", [2], [2]), "y")
    assert pl.compile(b.program, place=usable("opencl:0"))({"x": [1, 2]})["y"].tolist() == [3]
    with pytest.raises(pl.PirliteError, match="pd_op.fusion_group: 'f' has code only for opencl"):
        pl.compile(b.program)


def test_source_that_does_not_compile():
    pl.register_code("both", "no kernel", language="opencl", **DTYPES)
    with pytest.raises(pl.PirliteError, match="fusion_group: .*failed to compile kernel both"):
        pl.compile(launching(), place=usable("opencl:0"))


def test_its_text_also_after_the_passes_and_lowering():
    program = launching(inputs_dtype=[5, 5], outs_dtype=[5, 6])
    assert str(program) == str(launching())
    for version in (program, pl.optimize(program), pl.lower(pl.optimize(program))):
        assert re.search(r'(pd_op|kernel).fusion_group\(%\d\) {func_name = "both"', str(version))
        assert str(pl.parse(str(version))) == str(version)
    check(pl.compile(pl.parse(str(program))))
    check(pickle.loads(pickle.dumps(pl.compile(program))))
    assert pl.blame(program, {"x": noise(2, 2), "y": noise(2, 2)}).ok


@pytest.mark.parametrize("name", ["model.mlir", "model.json"])
def test_a_file_holds_only_the_name_and_so_does_the_cache(name, tmp_path):
    pl.save(launching(), path := tmp_path / name)
    check(pl.compile(path))
    code_pool._POOL.clear()
    assert "pd_op.fusion_group" in [op.name for op in pl.load(path).ops]
    for opt in (0, 2):
        with pytest.raises(pl.PirliteError, match="unknown code 'both'.*register_code"):
            pl.compile(path, opt)


def test_paddles_form(tmp_path):
    pl.save(launching(), path := tmp_path / "model.json")
    ops = json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    (record,) = (op for op in ops if op["#"] == "1.fusion_group")
    attributes = {entry["N"]: entry["AT"]["D"] for entry in record["A"]}
    assert attributes.keys() == {"func_name", "inputs_dtype", "outs_dtype", "type"}
    assert attributes["outs_dtype"] == [{"#": "0.a_i32", "D": code} for code in (5, 6)]
    assert (len(record["I"]), len(record["O"])) == (1, 1)


@pytest.mark.parametrize(("opt", "place"), [(0, "cpu"), (2, "cpu"), (2, "opencl:0")])
def test_no_program_launches_it_on_tensors_that_do_not_fit(opt, place, counts):
    pl.register_code("both", OPENCL, language="opencl", **DTYPES)
    place = place if place == "cpu" else usable(place)
    with pytest.raises(pl.PirliteError, match="fusion_group: .*inputs"):
        pl.compile(launching(), opt, place)({"x": noise(4, 9), "y": noise(4, 1)})
    with pytest.raises(pl.PirliteError, match="the dtypes of 'both'"):
        pl.compile(launching(outs_dtype=["float32"] * 2), opt, place)
    b = pl.Builder()  # not even to fold constants
    b.fetch(*b.fusion_group([noise(3)], "both", ["float32"], ["int8"]), "y")
    with pytest.raises(pl.PirliteError, match="the dtypes of 'both'"):
        pl.compile(b.program, opt, place)
    assert not counts


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs_dtype": ["float32", "float64"]}, "expected inputs of"),
        ({"outs_dtype": []}, "at least one"),
        ({"outs_dtype": [7]}, "Paddle's codes"),
        ({"type": 1}, "a type of 0"),
        ({"shape": [2**16, 2**15]}, r"under 2\*\*31"),
    ],
)
def test_a_wrong_op(settings, message):
    with pytest.raises(pl.PirliteError, match=f"pd_op.fusion_group: .*{message}"):
        launching(**settings)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ctypes.CFUNCTYPE(None, ctypes.c_int)(print), {}, "a function that takes"),
        (ctypes.CFUNCTYPE(None, ctypes.c_int, *[ctypes.c_void_p] * 4)(print), {}, "a new name"),
        ("", {"language": "metal"}, "unknown language"),
        (print, {"language": "cuda"}, "source text"),
        ("", {"language": "cuda", "inputs": []}, "at least one"),
    ],
)
def test_a_wrong_registration(source, options, message):
    with pytest.raises(pl.PirliteError, match=f"code 'both': .*{message}"):
        pl.register_code("both", source, **DTYPES | options)
