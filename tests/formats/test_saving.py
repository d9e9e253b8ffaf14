import cProfile
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pirlite as pl
from pirlite.passes.optimize import optimize
from pirlite.runtime.dtypes import all_dtypes
from tests.dialects.test_effects import counter
from tests.support import DIGITS, assert_close, noise, program_of, reference_case
from tests.test_random_control_flow import network

NATIVE = Path(__file__).parent / "native"
each_format = pytest.mark.parametrize("suffix", [".mlir", ".json"])


def with_weights(weights):
    return program_of(lambda b: [b.parameter(name, array) for name, array in weights.items()])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@each_format
def test_weights_come_back_bit_for_bit(suffix, tmp_path):
    bits = np.random.default_rng(0).integers(0, 256, 1600, "uint8")
    weights = {dtype.name: bits.view(dtype).reshape(2, -1).T for dtype in all_dtypes()}
    weights |= {
        "bool": bits > 99,
        "权重 a/b": noise(),
        "": noise(0, 3),
        "w_10": noise(2),
        "w_2": noise(2),
    }
    pl.save(program := with_weights(weights), tmp_path / f"model{suffix}")
    loaded = pl.load(tmp_path / f"model{suffix}")
    assert str(loaded) == str(program)
    assert {n: w.tobytes() for n, w in loaded.weights.items()} == {
        n: w.tobytes() for n, w in weights.items()
    }


def test_the_safetensors_library_reads_native_weights(tmp_path):
    weights = {dtype.name: np.arange(3).astype(dtype) for dtype in all_dtypes()} | {"模型": noise()}
    pl.save(with_weights(weights), tmp_path / "m.mlir")
    with safetensors.safe_open(tmp_path / "m.safetensors", "numpy") as file:
        for name, weight in weights.items():
            assert_close(file.get_tensor(name), weight, 0)


def test_a_native_file_of_version_1_opens_whole():
    program = pl.load(NATIVE / "version_1.mlir")
    assert f"{program}\n" == (NATIVE / "version_1.mlir").read_text("utf-8")
    outputs = pl.compile(program)({"x": [[1, 2], [3, -4]]})
    assert outputs["rows"].tolist() == [[3, -1], [2, -1], [7, 2.5], [0, -1]]
    assert outputs["scale"].astype(float).tolist() == [0.5, 3]


@pytest.mark.parametrize("ending", ["", "version_1", "version_1.safetensors"])
def test_a_native_model_is_found_by_folder_prefix_or_file(ending):
    assert list(pl.load(NATIVE / ending).inputs) == ["x"]


def rewrite_weights(file, change, version="1"):
    weights = safetensors.numpy.load_file(file)
    change(weights)
    safetensors.numpy.save_file(weights, file, {"pirlite.version": version})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "Is the file whole"),
        (lambda file: file.write_bytes(b"\x80\x04\x95 a pickle"), "is a training checkpoint"),
        (lambda file: rewrite_weights(file, len, "2"), "expected version 1, found 2"),
        (lambda file: rewrite_weights(file, lambda x: x.pop("w")), "a weight called 'w'"),
        (lambda file: rewrite_weights(file, lambda x: x.update(w=noise(3))), r"found float32\[3\]"),
    ],
)
def test_native_weights_are_checked(damage, message, tmp_path):
    shutil.copytree(NATIVE, tmp_path, dirs_exist_ok=True)
    damage(tmp_path / "version_1.safetensors")
    with pytest.raises(pl.PirliteError, match=f"version_1.safetensors.*{message}"):
        pl.load(tmp_path / "version_1.mlir")


def test_a_newer_text_is_refused_by_number(tmp_path):
    (tmp_path / "m.mlir").write_text(str(reference_case()).replace("version = 1", "version = 7"))
    with pytest.raises(pl.PirliteError, match="m.mlir: the text has version 7"):
        pl.load(tmp_path / "m.mlir")


@each_format
@pytest.mark.parametrize(
    ("has_older", "function", "failing_call"),
    [*itertools.product([False, True], ["fsync", "replace"], [0, 1]), (True, "replace", 2)],
)
def test_a_failure_at_any_step_leaves_the_older_files(
    suffix, has_older, function, failing_call, tmp_path, monkeypatch
):
    path = tmp_path / f"model{suffix}"
    if has_older:
        pl.save(with_weights({"old": noise(3)}), path)
    before, real, calls = contents(tmp_path), getattr(os, function), iter(range(99))

    def failing(*arguments):
        if next(calls) == failing_call:
            raise OSError(28, "No space left on device")
        real(*arguments)

    monkeypatch.setattr(os, function, failing)
    with pytest.raises(pl.PirliteError, match="cannot write .*model.*: No space left"):
        pl.save(with_weights({"new": noise(4)}), path)
    assert contents(tmp_path) == before


@each_format
def test_without_parameters_there_is_no_weights_file(suffix, tmp_path):
    pl.save(program_of(lambda b, x: x + 1, x=[1]), tmp_path / f"model{suffix}")
    assert list(contents(tmp_path)) == [f"model{suffix}"]


@pytest.mark.parametrize(
    ("make", "name", "message"),
    [
        (reference_case, "m.txt", "a name that ends in .mlir, .json or .onnx"),
        (reference_case, "a\0.mlir", "cannot write"),
        (reference_case, "no/m.mlir", "cannot write"),
        (reference_case, "m.json", r"Paddle has no such ops.*custom_engine.engine \(1\)"),
        (lambda: pl.lower(pl.load(DIGITS)), "m.json", "Paddle has no such ops.*kernel.conv2d"),
        (lambda: pl.parse(str(pl.load(DIGITS))), "m.mlir", "no weights for parameter"),
        (lambda: program_of(lambda b, x: b.tril(x, 2**40), x=[2, 2]), "m.json", "in 32 bits"),
    ],
)
def test_what_cannot_be_saved_is_refused(make, name, message, tmp_path):
    with pytest.raises(pl.PirliteError, match=message):
        pl.save(make(), tmp_path / name)
    assert not contents(tmp_path)


@pytest.mark.parametrize("loader", ["predict", "call_loaded"])
@pytest.mark.parametrize("change", [pl.Program.clone, optimize])
def test_paddle_deploys_a_saved_model(paddle, loader, change, tmp_path):
    program = change(pl.load(DIGITS))
    program.metadata["labels"] = "0123456789"  # Paddle must pass over it
    pl.save(program, tmp_path / "model.json")
    with np.load(DIGITS / "held_out.npz") as data:
        (scores,) = getattr(paddle, loader)(str(tmp_path / "model"), {"image": data["image"]})
        assert_close(scores, data["paddle_scores"])


@pytest.mark.parametrize("seed", range(40))
def test_paddle_runs_saved_control_flow(paddle, seed, tmp_path):
    pl.save(
        program := program_of(lambda b, x: network(b, x, seed), x=[None, 4]), tmp_path / "m.json"
    )
    feeds = {"x": noise(3, 4)}
    (answers,) = paddle.run(str(tmp_path / "m"), [feeds])
    for answer, expected in zip(answers, pl.compile(program, 0)(feeds).values(), strict=True):
        assert_close(answer, expected)


@pytest.mark.parametrize("loader", ["predict", "call_loaded"])
def test_paddle_deploys_an_array_that_changes_in_a_nested_block(paddle, loader, tmp_path):
    def positive_rows(b, x):
        rows = b.create_array([2])

        def step(i):
            b.if_(x[i, 0] > 0, lambda: b.array_write_(rows, x[i], b.array_length(rows)))
            return i + 1

        b.while_(lambda i: i < b.shape64(x)[0], step, [0])
        return b.array_to_tensor(rows)[0] * [1.0]

    pl.save(program_of(positive_rows, x=[None, 2]), tmp_path / "m.json")
    x = np.array([[1, 2], [-3, 4], [5, 6]], "float32")
    assert getattr(paddle, loader)(str(tmp_path / "m"), {"x": x})[0].tolist() == [1, 2, 5, 6]
    assert "array<tensor<2xf32>>" in str(pl.load(tmp_path))


def test_saving_for_paddle_visits_each_branch_a_fixed_number_of_times(tmp_path):
    def calls_to_save(branches):
        def network(b, x):
            rows = b.create_array([1])
            for _ in range(branches):
                b.if_(x > 0, lambda: b.array_write_(rows, x, 0))
            return b.array_length(rows)

        program, profile = program_of(network, x=[1]), cProfile.Profile()
        profile.runcall(pl.save, program, tmp_path / "m.json")
        return sum(entry.callcount for entry in profile.getstats())

    assert calls_to_save(80) < 8.5 * calls_to_save(10)


def test_paddle_keeps_a_parameter_that_is_written(paddle, tmp_path):
    pl.save(program_of(counter, x=[1]), tmp_path / "m.json")
    calls = [{"x": np.array([x], "float32")} for x in (1, -5, 2)]
    run = pl.compile(pl.load(tmp_path))
    for answers in (paddle.run(str(tmp_path / "m"), calls), [run(x).values() for x in calls]):
        assert [[y.item() for y in call] for call in answers] == [[20, 11], [22, 11], [22, 13]]


def test_paddle_runs_a_program_that_sets_a_new_parameter(paddle, tmp_path):
    pl.save(
        program_of(lambda b, x: b.set_parameter(x * 2, "w") or x + 1, x=[1]), tmp_path / "m.json"
    )
    assert paddle.run(str(tmp_path / "m"), [{"x": np.ones(1, "float32")}]) == [[2]]
    core = pl.InterpreterCore(pl.lower(pl.load(tmp_path)))
    assert (core.run({"x": [1]})["y0"], core.scope.find_var("w")) == (2, 2)


def test_paddle_reads_weights_of_every_dtype(paddle, tmp_path):
    weights = {dtype.name: np.arange(200).astype(dtype) for dtype in all_dtypes()}
    pl.save(with_weights(weights), tmp_path / "m.json")
    (answers,) = paddle.run(str(tmp_path / "m"), [{}])
    for answer, weight in zip(answers, weights.values(), strict=True):
        assert_close(answer, weight, 0)
    assert json.loads((tmp_path / "m.json").read_text())["base_code"]["version"] == 4
