import ctypes
import ctypes.util
import shutil
import subprocess

import numba
import numpy as np
import pytest

import pirlite as pl
from pirlite.dialects import extern
from tests.support import noise, on_every_path, program_of, unavailable

SOURCE = """
#include <stdint.h>
double mix(float x, int32_t n, double y, int64_t k) { return x * n + y / k; }
int32_t quotient(int32_t x, int32_t y) { return x / y; }
float total(const float *x, int64_t n) { float t = 0; while (n--) t += x[n]; return t; }
void above(const float *x, int64_t n, float limit, float *kept, int32_t *count) {
    for (int64_t i = 0; i < n; i++) if (x[i] > limit) kept[(*count)++] = x[i];
}
"""
ABOVE = {
    "arguments": ["float32*", "int64", "float32"],
    "mutable": ["float32*", "int32*"],
    "shape_rule": lambda x, n, limit: [x, []],
}


@pytest.fixture(autouse=True)
def _forget_functions(monkeypatch):
    monkeypatch.setattr(extern, "_EXTERNS", {})


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        unavailable("there is no C compiler")
    path = tmp_path_factory.mktemp("c") / "functions.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=SOURCE, text=True, check=True
    )
    return path


def results(program, **feeds):
    found = [[y.tolist() for y in run(feeds).values()] for run in on_every_path(program)]
    assert all(each == found[0] for each in found)
    return found[0]


def test_a_scalar_function_broadcasts_and_fuses(library):
    pl.register_extern(
        "mix", library, returns="float64", arguments=["float32", "int32", "float64", "int64"]
    )

    def network(b, x):
        return b.sum(b.call_extern("mix", b.relu(x), [[2], [3]], 1.0, 4) + 1, -1)

    program = program_of(network, x=[2, None])
    assert results(program, x=[[1, -1, 2], [1, 1, 1]]) == [[9.75, 12.75]]
    run = pl.compile(
        program_of(lambda b, x: b.call_extern("mix", b.relu(x), 2, 1.0, 4) + 1, x=[None])
    )
    assert run({"x": np.ones(99999, "float32")})["y0"].tolist() == [3.25] * 99999
    assert (run.stats.launches, run.stats.fallback_ops) == (1, [])


def test_it_is_never_called_for_a_lane_past_the_end(library):
    """There it would divide by 0, which ends the process."""
    pl.register_extern(
        "div", ctypes.CDLL(library), symbol="quotient", returns="int32", arguments=["int32"] * 2
    )
    program = program_of(lambda b, x: b.call_extern("div", 12, b.cast(x, "int32")), x=[None])
    assert results(program, x=[1, 2, 5]) == [[12, 6, 2]]


def test_a_void_function_returns_through_its_mutable_arguments(library):
    pl.register_extern("above", library, **ABOVE)
    program = program_of(lambda b, x: b.call_extern("above", x[::-1] * 2, b.numel(x), 3), x=[None])
    assert results(program, x=[1, 5, 0, 2]) == [[4, 10, 0, 0], 2]
    assert results(program, x=[]) == [[], 0]
    run = pl.compile(program)
    run({"x": noise(3)})
    assert "extern.call" not in run.stats.fallback_ops


def test_a_function_of_a_tensor_may_return_a_number(library):
    pl.register_extern("total", str(library), returns="float32", arguments=["float32*", "int64"])
    program = program_of(lambda b, x: x / b.call_extern("total", x, b.numel(x)), x=[None])
    assert results(program, x=[1, 3]) == [[0.25, 0.75]]


@pytest.mark.parametrize(
    "wrap", [ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float), numba.cfunc("float32(float32)")]
)
def test_a_ctypes_function_or_a_numba_cfunc(wrap):
    pl.register_extern("f", wrap(lambda x: x * x + 1), returns="float32", arguments=["float32"])
    program = program_of(lambda b, x: b.call_extern("f", b.max(x, -1)), x=[2, 2])
    assert results(program, x=[[1, 2], [3, 0]]) == [[5, 10]]


def test_functions_of_one_prototype_share_no_address():
    for name in ("floorf", "ceilf"):
        pl.register_extern(
            name, ctypes.util.find_library("m"), returns="float32", arguments=["float32"]
        )
    programs = [
        program_of(lambda b, x, f=f: b.call_extern(f, x), x=[1]) for f in ("floorf", "ceilf")
    ]
    assert [results(program, x=[1.5]) for program in programs] == [[[1]], [[2]]]


def test_a_file_can_call_only_what_is_registered(library, tmp_path):
    pl.register_extern("above", library, **ABOVE)
    pl.save(program_of(lambda b, x: b.call_extern("above", x, 2, 0), x=[2]), tmp_path / "m.mlir")
    assert results(pl.load(tmp_path / "m.mlir"), x=[-1, 1]) == [[1, 0], 1]
    (tmp_path / "m.mlir").write_text((tmp_path / "m.mlir").read_text().replace("above", "abort"))
    with pytest.raises(pl.PirliteError, match="unknown extern function 'abort'; known: above"):
        pl.load(tmp_path / "m.mlir")


def declared_with(first):
    rest = ctypes.c_int64, ctypes.c_float, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int32)
    return ctypes.CFUNCTYPE(None, first, *rest)(print)


def test_a_shape_rule_can_be_corrected():
    function = declared_with(np.ctypeslib.ndpointer(np.float32))
    for size in (1, 9):
        pl.register_extern("f", function, **ABOVE | {"shape_rule": lambda *_, n=size: [[n], []]})
    assert program_of(lambda b, x: b.call_extern("f", x, 2, 0), x=[2]).outputs["y0"].shape == (9,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"symbol": "absent"}, "cannot resolve the symbol 'absent'"),
        ({"source": "no-such-library.so"}, "cannot resolve the symbol 'above'"),
        ({"source": abs}, "a shared library, a ctypes function or a Numba cfunc"),
        ({"source": ctypes.CFUNCTYPE(None)()}, "a null pointer"),
        ({"source": ctypes.CFUNCTYPE(None, ctypes.c_int)(print)}, r"found \['int32'\]"),
        ({"source": declared_with(ctypes.POINTER(ctypes.c_double))}, r"found \['float64\*'"),
        ({"source": declared_with(ctypes.c_wchar_p)}, "a function that takes"),
        ({"source": "a\0"}, "cannot resolve"),
        ({"returns": "float32"}, "either returns or mutable"),
        ({"mutable": ["float32"]}, "pointers as mutable"),
        ({"arguments": ["float16"]}, "a pointer, or one of"),
        ({"shape_rule": None}, "a shape_rule"),
        ({"symbol": "total"}, "one that has another address or prototype"),
    ],
)
def test_a_faulty_registration_is_refused(library, change, message):
    for _ in range(2):
        pl.register_extern("above", library, **ABOVE)
    with pytest.raises(pl.PirliteError, match=f"extern function 'above': .*{message}"):
        pl.register_extern("above", **{"source": library} | ABOVE | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, x: b.call_extern("below", x), "unknown extern function 'below'"),
        (lambda b, x: b.call_extern("above", x, 2), "expected 3 arguments, found 2"),
        (lambda b, x: b.call_extern("above", b.cast(x, "int32"), 2, 0), "float32 as argument 0"),
        (lambda b, x: b.call_extern("above", x, 2, x), "a single number as argument 2"),
        (lambda b, x: b.call_extern("unruly", x, 2, 0), "the shape rule of 'unruly'"),
    ],
)
def test_a_faulty_call_is_refused_as_it_is_built(library, call, message):
    pl.register_extern("above", library, **ABOVE)
    pl.register_extern("unruly", library, symbol="above", **ABOVE | {"shape_rule": lambda *_: 3})
    with pytest.raises(pl.PirliteError, match=message):
        program_of(call, x=[2])


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_float), ctypes.POINTER(ctypes.c_int64))
def _fills(floats, integers):
    floats[1], integers[0] = 1.5, 7


@pytest.mark.parametrize(
    "options", [{"opt": 0}, {}, {"passes": []}, {"place": "fake_cpu"}], ids=str
)
def test_a_function_may_have_only_mutable_arguments(options):
    pl.register_extern(
        "fills", _fills, mutable=["float32*", "int64*"], shape_rule=lambda: [[3], []]
    )
    b = pl.Builder()
    floats, integer = b.call_extern("fills")
    b.fetch(floats + b.data("x", [3]), "y")
    b.fetch(integer, "n")
    found = pl.compile(pl.parse(str(b.program)), **options)({"x": [1, 1, 1]})
    assert (found["y"].tolist(), found["n"]) == ([1, 2.5, 1], 7)
