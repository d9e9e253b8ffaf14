"""Whole programs in the disk cache. A hit must never be stale."""

import os
import pickle
import shutil
import sys

import numpy as np
import pytest

import pirlite as pl
from pirlite import compilation
from pirlite.ir.registry import OPS
from pirlite.runtime import fingerprint, target
from pirlite.runtime.disk_cache import DiskCache
from tests.support import DIGITS, noise, program_of, python


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """Gets an item for each program that was not found."""
    monkeypatch.setenv("PIRLITE_CACHE_DIR", str(tmp_path / "cache"))
    found, build = [], compilation.build_runner
    monkeypatch.setattr(compilation, "build_runner", lambda *x: found.append(1) or build(*x))
    return found


def scaling(weight, size=2, function=lambda b, y: y):
    matrix = np.eye(size, dtype="float32") * weight
    return program_of(lambda b, x: function(b, x @ b.parameter("w", matrix)), x=[None, size])


def first(run):
    return run({"x": np.ones((1, run.inputs["x"].shape[1]), "float32")})["y0"].flat[0]


def test_a_second_process_loads_no_compiler():
    script = f"""
import sys, numpy as np, pirlite as pl
run = pl.compile({str(DIGITS)!r})
image = np.linspace(0, 1, 192, dtype="float32").reshape(3, 1, 8, 8)
print(run({{"image": image[..., ::-1]}}), run({{"image": image.tolist()}}), run.inputs, run.outputs)
print(run.stats.launches, run.stats.ops_by_place)
print("xdsl" in sys.modules)
"""
    (*cold, needed), (*warm, loaded) = (python("-c", script).splitlines() for _ in range(2))
    assert (warm, needed, loaded) == (cold, "True", "False")


@pytest.mark.parametrize("name", ["m.json", "m.mlir", "folder/__model__.json"])
def test_weights_that_are_replaced_at_the_same_size_and_time_are_noticed(name, tmp_path, builds):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    for weight in (2, 3, 2):
        pl.save(scaling(weight), path)
        for file in path.parent.glob("*m*"):
            os.utime(file, (9, 9))
        assert first(pl.compile(path)) == weight
    assert len(builds) == 2


def test_an_archive_is_known_by_its_content(tmp_path, builds):
    for weight in (2, 3, 3):
        (tmp_path / "m").mkdir(exist_ok=True)
        if len(builds) < 2:
            pl.save(scaling(weight), tmp_path / "m" / "inference.json")
            path = shutil.make_archive(tmp_path / "a", "tar", tmp_path / "m")
        assert first(pl.compile(path)) == weight
    assert len(builds) == 2


def test_a_model_that_changes_while_it_is_read_is_not_kept_as_the_older(tmp_path, monkeypatch):
    pl.save(scaling(2), path := tmp_path / "m.json")
    with monkeypatch.context() as patch:
        patch.setattr(compilation, "load", lambda x: pl.save(scaling(3), x) or pl.load(x))
        assert first(pl.compile(path)) == 3
    pl.save(scaling(2), path)
    assert first(pl.compile(path)) == 2


def test_a_program_is_found_by_its_content(builds):
    assert [first(pl.compile(scaling(x), threads=n)) for x, n in [(2, 1), (2, 3), (4, 1)]] == [
        2,
        2,
        4,
    ]
    assert len(builds) == 2


def test_the_key_has_the_passes_the_target_the_limits_and_the_version(builds, monkeypatch):
    program, baseline = scaling(2), target.Target(target.host().triple, "generic", "")
    pl.compile(program)
    pl.compile(program, passes="dce")
    for change in (
        lambda: monkeypatch.setattr(target, "host", lambda: baseline),
        lambda: monkeypatch.setenv("PIRLITE_MAX_OPS", "99"),
        lambda: monkeypatch.setattr(fingerprint, "package_fingerprint", lambda: "later"),
    ):
        change()
        pl.compile(program)
        pl.compile(program)
    assert len(builds) == 5


@pytest.mark.parametrize("by_name", [False, True])
def test_a_users_pass_always_runs(by_name):
    program = scaling(2, function=lambda b, y: b.relu(y))
    for factor in (3, 5):

        @pl.rewrite("relu(x)")
        def amplify(b, x):
            return x * factor  # noqa: B023

        assert first(pl.compile(program, passes="amplify" if by_name else amplify)) == 2 * factor


def test_a_users_op_is_always_compiled_anew(tmp_path, monkeypatch):
    monkeypatch.setitem(OPS, "test.shifted", None)
    for shift in (3, 5):

        class Shifted(pl.Elementwise, name="test.shifted"):
            def formula(self, m, x):
                return x + shift  # noqa: B023

        pl.save(program := scaling(2, function=lambda b, y: b.op(Shifted, y)), tmp_path / "m.mlir")
        assert [first(pl.compile(x)) for x in (program, tmp_path / "m.mlir")] == [2 + shift] * 2


@pytest.mark.parametrize("size", [2, 600], ids=["read", "mapped"])
def test_a_hit_does_all_that_a_new_compilation_does(size, builds, capsys):
    def network(b, y):
        return (
            b.print(b.logcumsumexp(y), summarize=1),
            b.gather(y, b.argmax(y, 1) + 1),
            b.reshape(y, [size]),
        )

    def seen(run):
        errors, x = [], np.eye(1, size, dtype="float32")
        for feeds in ({"x": x}, {"x": x.repeat(2, 0)}, {"x": [1]}):
            with pytest.raises(pl.PirliteError) as failure:
                run(feeds)
            errors.append(str(failure.value).splitlines()[:3])
        return (
            errors,
            str(run.kernels),
            run.kernels.weights["w"].sum(),
            capsys.readouterr().out[:40],
        )

    program = scaling(2, size, network)
    assert seen(pl.compile(program)) == seen(pl.compile(program))
    assert len(builds) == 1


def test_a_hit_keeps_lods_and_pickles(builds):
    run = [pl.compile(scaling(2)) for _ in range(2)][1]
    assert run({"x": pl.LoDTensor(noise(3, 2), [[0, 1, 3]])})["y0"].lod == [[0, 1, 3]]
    assert [first(pickle.loads(pickle.dumps(run))) for _ in range(2)] == [2, 2]
    assert len(builds) == 2


@pytest.mark.parametrize("share", [0, 0.0001, 0.3, None])
def test_a_damaged_entry_is_built_again(share, builds):
    pl.compile(scaling(2, 600))
    data = bytearray((path := max(DiskCache().entries(), key=lambda x: x.size).path).read_bytes())
    data[int((share or 0) * len(data))] ^= share is not None
    path.unlink()
    path.write_bytes(data if share is not None else data[:-1])
    assert (first(pl.compile(scaling(2, 600))), len(builds)) == (2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's memory maps")
def test_weights_are_held_once_and_in_the_cache(tmp_path):
    pl.save(scaling(2, 3000), tmp_path / "m.mlir")
    script = """
import gc, sys, tracemalloc, numpy as np, pirlite as pl
pl.Builder
tracemalloc.start()
run = pl.compile(sys.argv[1])
gc.collect()
y = run({"x": np.ones((1, 3000), "float32")})["y0"]
print(y[0, 0], tracemalloc.get_traced_memory()[0] < 20e6)
"""
    assert python("-c", script, tmp_path / "m.mlir") == "2.0 True\n"


def test_the_command_reads_a_model_only_once(command, monkeypatch):
    _, first_time, _ = command("run DIGITS --random")
    monkeypatch.delattr("pirlite.cli.run.read_model")
    status, second_time, _ = command("run DIGITS --random")
    assert (status, second_time.splitlines()[:2]) == (0, first_time.splitlines()[:2])
