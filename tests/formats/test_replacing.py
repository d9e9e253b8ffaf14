"""Saving over a model that is in use. A load gives one whole model, or an error."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pirlite as pl
from pirlite.formats import atomic, files
from tests.support import ROOT, program_of

WEIGHTS = {".mlir": ".safetensors", ".json": ".pdiparams"}
each_format = pytest.mark.parametrize("suffix", WEIGHTS)


def model(number, weight=None):
    """It gives the square of its number, and a mixture of two gives their product."""
    weights = np.float32([weight or number])
    return program_of(lambda b: b.parameter("w", weights) * float(number))


def answer(path):
    return pl.compile(pl.load(path), opt=0)({})["y0"].item()


@each_format
def test_a_save_between_the_program_and_its_weights(suffix, tmp_path, monkeypatch):
    pl.save(model(2), path := tmp_path / f"m{suffix}")

    def saving_first(*arguments):
        monkeypatch.undo()
        pl.save(model(3), path)
        return files.weights_beside(*arguments)

    monkeypatch.setattr(files, "weights_beside", saving_first)
    assert answer(path) == 9


@each_format
def test_two_savers_and_a_loader_at_once(suffix, tmp_path):
    pl.save(model(2), path := tmp_path / f"m{suffix}")
    with ThreadPoolExecutor(2) as threads:
        saves = [threads.submit(pl.save, model(number), path) for number in (2, 3) * 20]
        answers = {answer(path) for _ in range(40)}
    assert [save.result() for save in saves] == [None] * 40
    assert answers | {answer(path)} <= {4, 9}


KILLED = """
import os, sys, pirlite as pl
from tests.formats.test_replacing import model
replace, moves = os.replace, iter(range(9))
os.replace = lambda *paths: os._exit(9) if next(moves) == int(sys.argv[2]) else replace(*paths)
pl.save(model(3), sys.argv[1])
"""


@pytest.mark.parametrize("moves", [1, 2])
def test_a_save_that_is_killed_between_its_moves(moves, tmp_path, monkeypatch):
    pl.save(model(2), path := tmp_path / "m.json")
    older = {file.read_bytes() for file in tmp_path.iterdir()}
    killed = subprocess.run([sys.executable, "-c", KILLED, path, str(moves)], cwd=ROOT)
    assert killed.returncode == 9
    monkeypatch.setattr(atomic, "_PAUSES", [0])
    for given in (path, tmp_path):
        with pytest.raises(pl.PirliteError, match="m.json is being saved, or .* was killed"):
            pl.load(given)
    assert {file.read_bytes() for file in tmp_path.glob(".pirlite-*/older")} == older
    pl.save(model(3), path)
    assert answer(path) == 9


def test_native_weights_that_were_copied_from_another_program(tmp_path):
    path, weights = tmp_path / "m.mlir", tmp_path / "m.safetensors"
    pl.save(model(2), path)
    pl.save(model(3), tmp_path / "other.mlir")
    shutil.copyfile(tmp_path / "other.safetensors", weights)
    with pytest.raises(pl.PirliteError, match="weights of another program.*delete .* last line"):
        pl.load(path)
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    assert answer(path) == 6


def test_native_files_may_be_edited_or_get_new_weights(tmp_path):
    path, weights = tmp_path / "m.mlir", tmp_path / "m.safetensors"
    pl.save(model(2), path)
    pl.save(model(2, weight=5), tmp_path / "retrained.mlir")
    shutil.copyfile(tmp_path / "retrained.safetensors", weights)
    assert answer(path) == 10
    path.write_text(path.read_text().replace("2.0", "4.0"))
    assert answer(path) == 20
    safetensors.numpy.save_file({"w": np.float32([7])}, weights)
    assert answer(path) == 28


@each_format
@pytest.mark.parametrize("links_the_weights", [False, True])
def test_a_link_stays_and_its_target_changes(suffix, links_the_weights, tmp_path):
    (tmp_path / "versions").mkdir()
    target, link = tmp_path / "versions" / f"v1{suffix}", tmp_path / f"current{suffix}"
    pl.save(model(2), target)
    for ending in [suffix] + [WEIGHTS[suffix]] * links_the_weights:
        link.with_suffix(ending).symlink_to(Path("versions", f"v1{ending}"))
    before = {path: path.is_symlink() for path in tmp_path.rglob("*")}
    pl.save(model(3), link)
    assert (answer(link), answer(target)) == (9, 9)
    assert {path: path.is_symlink() for path in tmp_path.rglob("*")} == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs named pipes")
def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "m.mlir").symlink_to("pipe")
    with pytest.raises(pl.PirliteError, match="cannot write .*m.mlir: it is not a plain file"):
        pl.save(model(2), tmp_path / "m.mlir")
    assert (tmp_path / "pipe").is_fifo()


def test_links_never_reach_the_weights_of_another_model(tmp_path):
    for number in (2, 3):
        (tmp_path / f"{number}.json").symlink_to(f"model.v{number}")
        pl.save(model(number), tmp_path / f"{number}.json")
    assert [answer(tmp_path / f"{number}.json") for number in (2, 3)] == [4, 9]
    pl.save(model(2), tmp_path / "base.json")
    (tmp_path / "tuned.json").symlink_to("base.json")
    shutil.copyfile(tmp_path / "3.pdiparams", tmp_path / "tuned.pdiparams")
    with pytest.raises(pl.PirliteError, match="link to a program that has other weights"):
        pl.save(model(5), tmp_path / "tuned.json")
    assert [answer(tmp_path / name) for name in ("base.json", "tuned.json")] == [4, 6]
