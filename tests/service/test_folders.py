"""`pirlite run` over a folder of inputs, here and on a cluster."""

import logging
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from pirlite.cli import folder
from tests.support import DIGITS, assert_close, noise, program_of

RUN = "run DIGITS --input in --output out"


@pytest.fixture
def images(command):
    Path("in/deeper").mkdir(parents=True)
    images = {f"{'deeper/' * (n % 2)}{n}": noise(1 + n % 3, 1, 8, 8) for n in range(40)}
    for name, image in images.items():
        np.save(f"in/{name}.npy", image)
    return images


def assert_all_there(images):
    run = pl.compile(pl.load(DIGITS))
    assert len([x for x in Path("out").rglob("*") if x.is_file()]) == len(images)
    for name, image in images.items():
        with np.load(f"out/{name}.npz") as stored:
            assert_close(stored["fetch_name_0"], run({"image": image})["fetch_name_0"])


def test_bad_inputs_are_reported_and_the_rest_run(command, images):
    Path("in/cut.npy").write_bytes(Path("in/0.npy").read_bytes()[:-9])
    Path("in/notes.txt").write_text("not an input")
    np.save("in/small.npy", noise(3))
    np.savez("in/misnamed.npz", picture=images["0"])
    np.savez("in/named.npz", image=images["0"])
    np.savez("in/unnamed.npz", images["0"])
    np.savez("in/2.npz", image=images.pop("2"))
    status, text, errors = command(RUN)
    assert (status, text) == (1, "41 written, 0 done before, 5 failed\n")
    for part in (
        "cut.npy: it is not a whole",
        "small.npy: input 'image'",
        "unknown input 'picture'",
        "2.npy: expected one input",
    ):
        assert part in errors
    assert_all_there(images | {"named": images["0"], "unnamed": images["0"]})


def test_links_to_folders_are_followed_but_not_in_circles(command, images):
    Path("in/deeper").rename("elsewhere")
    for link, target in {"in/deeper": "elsewhere", "elsewhere/up": "in", "in/o": "out"}.items():
        Path(link).symlink_to(Path(target).absolute())
    assert command(RUN)[1] == "40 written, 0 done before, 0 failed\n"
    assert command(RUN)[1] == "0 written, 40 done before, 0 failed\n"
    assert_all_there(images)


def test_a_folder_that_cannot_be_listed_is_a_bad_input(command, images, monkeypatch):
    def refuse_deeper(path, iterdir=Path.iterdir):
        if path.name == "deeper":
            raise PermissionError
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refuse_deeper)  # root could list any folder
    status, text, errors = command(RUN)
    assert (status, text) == (1, "20 written, 0 done before, 1 failed\n")
    assert "cannot read in/deeper" in errors


def test_a_file_that_is_no_earlier_result_is_not_replaced(command, images):
    Path("out").mkdir()
    np.savez("out/0.npz", mine=[1])
    assert "out/0.npz is in the way" in command(RUN)[2]
    with np.load("out/0.npz") as kept:
        assert list(kept) == ["mine"]


def test_it_goes_on_where_it_stopped(command, images, monkeypatch):
    write = folder._write

    def write_until_ctrl_c(target, content):
        if target.name == "20.npz":
            raise KeyboardInterrupt
        write(target, content)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "_write", write_until_ctrl_c)
        assert command(RUN)[::2] == (
            130,
            "pirlite: stopped after 7 of 40 inputs; run it again to go on\n",
        )
    assert command(RUN)[:2] == (0, "33 written, 7 done before, 0 failed\n")
    np.save("in/0.npy", images["4"])
    Path("out/2.npz").write_bytes(b"PK")
    assert command(RUN)[1] == "2 written, 38 done before, 0 failed\n"
    assert_all_there(images | {"0": images["4"]})
    pl.save(program_of(lambda b, image: image * 2, image=[None, 1, 8, 8]), "other.mlir")
    assert command(RUN.replace("DIGITS", "other.mlir"))[1].startswith("40 written")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input in", "--output FOLDER"),
        ("--input in --output in/out", "apart from in"),
        ("--input image=in --output out", "expected --input in for a folder"),
        ("--input in --output held/out", "cannot make the folder held/out: Not a directory"),
        ("--input held.npz --output ./held.npz", "--output to be none of the inputs"),
        ("--input seven.png", "is an image, but a model takes arrays"),
        ("--random --place gpu:0", "opencl; did you mean 'cuda'"),
        ("--input in --output out --random", "--random is for one input"),
        ("--random --scheduler tcp://127.0.0.1:1", "--input FOLDER"),
    ],
)
def test_mistakes(command, images, options, message):
    Path("held").touch()
    np.savez("held.npz", image=images["0"])
    status, _, errors = command(f"run DIGITS {options}")
    assert (status, message in errors) == (1, True)


def test_a_missing_extra_names_its_command(command, images, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "pirlite.cli.cluster", raising=False)
    assert "pip install 'dask[distributed]'" in command(f"{RUN} --scheduler somewhere")[2]


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_loses_a_worker_and_no_result(command, images, monkeypatch):
    import distributed

    Path("in/bad.npy").write_bytes(b"?")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        write, victim, written = folder._write, cluster.workers[0].pid, []

        def write_and_kill(target, content):
            write(target, content)
            written.append(target)
            if len(written) == 9:
                os.kill(victim, signal.SIGKILL)

        monkeypatch.setattr(folder, "_write", write_and_kill)
        status, text, errors = command(f"{RUN} --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].pid != victim
        assert not [name for name in cluster.scheduler.worker_plugins if "pirlite" in name]
    assert (status, text) == (1, "40 written, 0 done before, 1 failed\n")
    assert "bad.npy: it is not a whole" in errors
    assert_all_there(images)
