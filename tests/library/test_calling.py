"""A built library, called from Python and from C."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from pirlite.library.platforms import find_platform
from pirlite.runtime.dtypes import all_dtypes
from tests.library.support import HERE, output_of
from tests.support import DIGITS, ROOT, assert_close, noise, program_of, python

PLATFORM = find_platform(None)
QUICK = {"instruction_sets": [PLATFORM.instruction_sets[-1].name]}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's tools")


def loaded(program, folder, **options):
    path, *_ = pl.build(program, folder / f"libmodel{PLATFORM.suffix}", **QUICK | options)
    return pl.load_library(path, threads=3)


def assert_like_the_reference(run, program, feeds):
    found, expected = run(feeds), pl.compile(program, opt=0)(feeds)
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
        assert found[name].tobytes() == array.tobytes()


def test_every_kind_of_input_and_result(tmp_path):
    b, name = pl.Builder(), '*/ "größe" ??/ \\ %s @inputs@\n'
    feeds = {x.name: noise(3, 2, dtype=x) for x in all_dtypes()} | {name: np.array(5)}
    for dtype in all_dtypes():
        b.fetch(b.transpose(b.data(dtype.name, [None, 2], dtype), [1, 0]), f"turned {dtype}")
    x, count = b.data("x", [None]), b.data(name, [], "int64")
    chosen = b.if_(count > 3, lambda: b.concat([x, x]), lambda: -x)
    twice = x + x
    results = x, twice, twice, b.reshape(-x, [1, -1]), b.nonzero(x > 0), b.shape64(chosen), chosen
    for index, result in enumerate([*results, b.parameter("w", [1.5, 2]), count + 1]):
        b.fetch(result, f"{name}{index}")
    run = loaded(b.program, tmp_path)
    assert (run.inputs, list(run.outputs)) == (b.program.inputs, list(b.program.outputs))
    for size, count in ((0, 5), (7, 1), (70_000, 5)):
        assert_like_the_reference(run, b.program, feeds | {"x": noise(size), name: np.array(count)})
    library = tmp_path / f"libmodel{PLATFORM.suffix}"
    example = tmp_path / "model_example.c", library, f"-Wl,-rpath,{tmp_path}"
    output_of("cc", "-Wall", "-Wextra", "-Werror", *example, "-o", tmp_path / "example")
    assert f"{name}3: 1 1\n" in output_of(tmp_path / "example", encoding="utf-8")


def test_a_failed_call_names_its_cause_and_harms_no_other(tmp_path, monkeypatch):
    b = pl.Builder()
    x, y, at = b.data("x", ["n"]), b.data("y", ["n"]), b.data("at", [None], "int64")
    with b.scope("picking"):
        b.fetch(b.gather(x, at) + b.data("z", [None]), "picked")
    b.fetch(b.cumsum(b.reshape(x, [-1, 1]) * y, 0), "square")
    monkeypatch.setenv("PIRLITE_MAX_TENSOR_BYTES", str(2**26))
    run = loaded(b.program, tmp_path)
    good = {"x": [1, 2], "y": [3, 4], "at": [1, 0], "z": [5]}
    for change, message in [
        ({"y": [1]}, "size 'n' is 2 on axis 0 of input 'x', but 1 on axis 0 of input 'y'"),
        ({"at": [2, 0]}, "out of range at gather.*picking"),
        ({"z": [1, 2, 3]}, r"the sizes do not fit at .*add.*input 'z' has shape \[3\]"),
        ({"x": noise(5000), "y": noise(5000)}, "over the limit of bytes"),
        ({"x": np.ones(2)}, "input 'x': expected dtype float32"),
    ]:
        with pytest.raises(pl.PirliteError, match=message):
            run(good | change)
        assert run(good)["picked"].tolist() == [7, 6]
    assert run(good | {"x": np.ones(4000, "f"), "y": np.ones(4000, "f")})["square"][-1, 0] == 4000


def test_a_rank_that_was_not_guessed_is_an_error(tmp_path):
    run = loaded(program_of(lambda b, x: b.squeeze(x, guess=[]), x=[None, 3, 1]), tmp_path)
    assert run({"x": noise(2, 3, 1)})["y0"].shape == (2, 3)
    with pytest.raises(pl.PirliteError, match="at squeeze.*a library has only one rank"):
        run({"x": noise(1, 3, 1)})


@on_linux
def test_memory_that_the_system_refuses_is_an_error(tmp_path):
    def outer_products(b, x, y):
        return b.cumsum(b.reshape(x, [-1, 1]) * x, 0)[-1], b.reshape(y, [-1, 1]) * y

    loaded(program_of(outer_products, x=[None], y=[None]), tmp_path)
    script = """
import resource, numpy as np, pirlite as pl
run, huge = pl.load_library("libmodel.so", threads=2), np.ones(50_000, "float32")
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
for feeds in {"x": huge, "y": [1]}, {"x": [1], "y": huge}, {"x": [1], "y": [3]}:
    try:
        print(run(feeds)["y1"])
    except pl.PirliteError as error:
        print(error)
try:
    pl.load_library("libmodel.so", threads=1024)
except pl.PirliteError as error:
    print(error, "xdsl" in __import__("sys").modules)
"""
    assert python("-c", script, cwd=tmp_path).splitlines() == [
        "out of memory: cannot allocate 10000000000 bytes for a tensor",
        "out of memory: cannot allocate 10000000000 bytes for y1",
        "[[9.]]",
        "the system refuses a thread; ask for fewer than 1024 False",
    ]


def test_threads_share_a_library_and_own_their_outputs(tmp_path):
    weights = noise(64, 64)
    program = program_of(lambda b, x: b.softmax(x @ weights) @ weights, x=[None, 64])
    run, inputs = loaded(program, tmp_path), [{"x": noise(rows * 37, 64)} for rows in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, inputs))
    alone = list(map(run, inputs))
    del run
    assert all(np.array_equal(x["y0"], y["y0"]) for x, y in zip(results, alone, strict=True))
    assert_close(results[9]["y0"], pl.compile(program, opt=0)(inputs[9])["y0"])


def test_normal_draws(tmp_path):
    def draws(b):
        return b.gaussian([100_001], mean=3, std=2), b.gaussian([9], seed=-4)

    run = loaded(program_of(draws), tmp_path)
    (free, seeded), (later, again) = run({}).values(), run({}).values()
    assert abs(free.mean() - 3) < 0.05
    assert abs(free.std() - 2) < 0.05
    assert abs((abs(free - 3) < 2).mean() - 0.6827) < 0.01
    assert abs(np.corrcoef(free, later)[0, 1]) < 0.03
    assert len(set(seeded)) == 9
    assert np.array_equal(seeded, again)


def test_a_rebuilt_library_is_loaded_anew_and_takes_only_its_own_weights(tmp_path):
    def scaled_by(factor):
        program = program_of(lambda b, x: x * b.parameter("w", [factor, 1.0]), x=[2])
        return loaded(program, tmp_path, separate_weights=True)

    first, path = scaled_by(2.0), tmp_path / "libmodel.weights"
    older = path.read_bytes()
    second, newer = scaled_by(3.0), path.read_bytes()
    assert [run({"x": [1, 1]})["y0"][0] for run in (first, second)] == [2, 3]
    assert newer[:16] == b"PIRLITEW\1\0\0\0\0\0\0\0"
    other, library = tmp_path / "größer", path.with_suffix(PLATFORM.suffix)
    with pytest.raises(pl.PirliteError, match="cannot read .*größer"):
        pl.load_library(library, weights=other)
    for contents, message in [
        (b"", "is no file of pirlite's weights"),
        (older, "was built with another library"),
        (newer[:8] + b"\2" + newer[9:], "has another version"),
        (newer[:-1], f"has {len(newer) - 1} bytes, not {len(newer)}"),
    ]:
        other.write_bytes(contents)
        with pytest.raises(pl.PirliteError, match=message):
            pl.load_library(library, weights=other)
    other.write_bytes(newer)
    assert pl.load_library(library, weights=other)({"x": [1, 1]})["y0"][0] == 3
    with pytest.raises(pl.PirliteError, match="cannot load a library of pirlite's"):
        pl.load_library(other)


@on_linux
def test_mistakes_in_c_get_messages_and_nothing_leaks(tmp_path, monkeypatch):
    sanitizer = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    monkeypatch.setenv("CC", " ".join(["cc", "-Wall", "-Werror", *sanitizer]))
    weights = np.float32([[1] * 64, [2] * 64])
    wide = program_of(lambda b, x: b.max(x @ weights, 1), x=[None, 2])
    pl.build(wide, tmp_path / "libwide.so", separate_weights=True)
    pl.build(program_of(lambda b, x: x + x, x=[None, 2]), tmp_path / "libtwice.so", **QUICK)
    linked = "-I.", "-L.", "-lwide", "-ltwice", f"-Wl,-rpath,{tmp_path}"
    output_of("cc", *sanitizer, HERE / "misuse.c", *linked, cwd=tmp_path)
    assert output_of(tmp_path / "a.out").splitlines() == [
        "5 4",
        "the model is NULL",
        "expected 1 inputs, found 0",
        "expected 'x' as input 0, found 'y'",
        "input 'x': expected dtype float32, which is 1, found 7",
        "input 'x': expected 2 sizes, found 1",
        "input 'x': expected 2 sizes, found 0",
        "input 'x': expected shape [-1, 2], found [1, 3]",
        "input 'x': expected shape [-1, 2], found [-1, 2]",
        f"input 'x': expected shape [-1, 2] that could fit in memory, found [{2**63 - 1}, 2]",
        "input 'x': its data is NULL",
        "input 'x': its data is not aligned to 4 bytes",
        "expected from 0 to 1024 threads, found -1",
        "this library holds its weights, so it cannot use other",
    ]


@on_linux
def test_the_c_example_and_the_wheel_read_a_digit(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    build, *commands = (
        (ROOT / "examples" / "classify.c").read_text().split("*/")[0].splitlines()[2:]
    )
    python("-m", *build.split(), "--wheel", "--separate-weights", cwd=tmp_path)
    assert output_of("sh", "-ec", "\n".join(commands), cwd=tmp_path).startswith("7 (")

    (wheel,), site = tmp_path.glob("dist/*.whl"), tmp_path / "site"
    python("-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)
    for numpy in Path(np.__file__).parents[1].glob("numpy*"):
        (site / numpy.name).symlink_to(numpy)
    script = f"""
import digits, numpy as np
data, model = np.load({str(DIGITS / "held_out.npz")!r}), digits.Model()
guesses = model({{"image": data["image"]}})["fetch_name_0"].argmax(1)
print((guesses == data["label"]).mean() > 0.95, model.inputs["image"].shape)
for feeds in {{}}, {{"image": np.ones(1)}}, {{"image": np.ones(1, "float32")}}:
    try:
        model(feeds)
    except RuntimeError as error:
        print(error)
"""
    assert python("-S", "-c", script, env=os.environ | {"PYTHONPATH": str(site)}, cwd=site) == (
        "True (None, 1, 8, 8)\nexpected the inputs ['image'], found []\n"
        "input 'image': expected dtype float32, found float64\n"
        "input 'image': expected 4 sizes, found 1\n"
    )
    assert (site / "digits" / "py.typed").exists()
