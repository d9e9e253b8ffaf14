"""Files as people have them."""

import gzip
import json
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest

import pirlite as pl
from pirlite.formats import archive
from tests.oracle.test_sweeps import assert_agree
from tests.support import DIGITS, noise, python

PROGRAM, WEIGHTS = "inference.json", "inference.pdiparams"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 985712\n"


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "mon modèle [1] 模型").mkdir()
    for name in (PROGRAM, WEIGHTS):
        shutil.copyfile(DIGITS / name, folder / name)
    (folder / "config.json").write_text("{}")
    return folder


def assert_is_digits(path):
    program, clean = pl.load(path), pl.load(DIGITS)
    assert str(program) == str(clean)
    np.testing.assert_equal(program.weights, clean.weights)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(model, encoding):
    pretty = json.dumps(json.loads((model / PROGRAM).read_bytes()), indent=2)
    (model / PROGRAM).write_text(pretty, encoding, newline="\r\n")
    assert_is_digits(model)
    pl.save(pl.load(model), native := model / "m.mlir")
    text = f"// A comment\n{native.read_text()}"
    for newline in ("\r\n", "\r"):
        native.write_text(text, encoding, newline=newline)
        assert_is_digits(native)


@pytest.mark.parametrize("prefix", ["model", "v1.2.final", "a b", "*"])
def test_any_prefix(model, prefix):
    for name in (PROGRAM, WEIGHTS):
        (model / name).rename(model / name.replace("inference", prefix))
    for path in ("", prefix, f"{prefix}.json", f"{prefix}.pdiparams"):
        assert_is_digits(model / path)


def test_a_read_only_folder_under_an_ascii_locale(model):
    before = sorted(model.iterdir())
    model.chmod(0o555)
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = model.with_name("é.npz")
    text = python(
        "-m", "pirlite", "run", model, "--random", "--output", output, env=os.environ | plain
    )
    model.chmod(0o755)
    assert "float32[1, 10]" in text
    assert (sorted(model.iterdir()), output.is_file()) == (before, True)


def packed(model, suffix=".tar"):
    with tarfile.open(
        path := model.with_name(f"m{suffix}"), "w:gz" if "gz" in suffix else "w"
    ) as tar:
        tar.add(model, "./m_infer")
    return path


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_an_archive_is_read_where_it_is(model, suffix, command):
    for name in (PROGRAM, WEIGHTS):
        (model / f"._{name}").write_bytes(b"\0\5\26\7")
    path = packed(model, suffix)
    shutil.rmtree(model)
    assert_is_digits(path)
    assert "pd_op.conv2d" in command(f"show {path}")[1]
    assert list(path.parent.iterdir()) == [path]


def test_a_compressed_archive_is_decompressed_once(model, monkeypatch):
    path, read, sizes = packed(model, ".tar.gz"), gzip._GzipReader.read, []
    whole = len(gzip.decompress(path.read_bytes()))

    def counted(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    monkeypatch.setattr(gzip._GzipReader, "read", counted)
    assert_is_digits(path)
    assert sum(sizes) == whole


def test_members_too_large_to_keep_are_read_in_place(model, monkeypatch):
    monkeypatch.setattr(archive, "_MOST_KEPT_BYTES", 10)
    assert_is_digits(packed(model, ".tar.gz"))


def write(name, content):
    return lambda model: (model / name).write_bytes(
        content(model / name) if callable(content) else content
    )


def only(name, content):
    return lambda model: ([x.unlink() for x in list(model.iterdir())], write(name, content)(model))


def another_model(model, name):
    b = pl.Builder()
    b.fetch(b.parameter("w", [1.0]), "y")
    pl.save(b.program, model / name)


def as_a_stub(path):
    return path.read_bytes().replace(b'"1.conv2d"', b'"1.tensorrt_engine"')


def with_other_weights(model):
    another_model(model.parent, "other.json")
    shutil.copyfile(model.with_name("other.pdiparams"), model / WEIGHTS)


LEGACY = b"\n\x8e\x15\x08\x00\x10\xff\xff\xff\xff"
MISHAPS = {
    f"{WEIGHTS}.* is a Git LFS pointer.*git lfs pull": write(WEIGHTS, POINTER),
    f"{PROGRAM}.* is a Git LFS pointer": write(PROGRAM, POINTER),
    f"{WEIGHTS}.*the end of the file.*Is the file whole": write(
        WEIGHTS, lambda x: x.read_bytes()[:-5]
    ),
    f"{WEIGHTS}.* is missing": lambda model: (model / WEIGHTS).unlink(),
    f"{WEIGHTS}.*saved with this program": with_other_weights,
    f"{WEIGHTS}.* is a training checkpoint": write(WEIGHTS, pickle.dumps({"w": 1}, 4)),
    f"{WEIGHTS}.* is a web page": write(WEIGHTS, b"<!DOCTYPE html>"),
    f"{PROGRAM}.* is empty; fetch": write(PROGRAM, b""),
    f"{PROGRAM}.* is not valid JSON.*again": write(PROGRAM, lambda x: x.read_bytes()[:999]),
    "a.json.*not a Paddle 3 program.*Give the file": only("a.json", b"[1]"),
    "several models; .*give the path of one: .*inference.json, .*z.json": lambda x: another_model(
        x, "z.json"
    ),
    "a.pdmodel.*the program is damaged.*again": only("a.pdmodel", LEGACY),
    f"{WEIGHTS}.* is a program of Paddle 1 or 2": write(WEIGHTS, LEGACY),
    "best.pdparams.* is a training checkpoint.*export": only("best.pdparams", b"\x80\x04"),
    f"{PROGRAM}.*stub that Paddle made for TensorRT.*original model": write(PROGRAM, as_a_stub),
}


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("message", MISHAPS)
def test_a_wrong_file_is_named(model, message, is_packed, command):
    MISHAPS[message](model)
    path = packed(model) if is_packed else model
    with pytest.raises(pl.PirliteError, match=message) as caught:
        pl.load(path)
    assert command(f"run '{path}' --random") == (1, "", f"pirlite: error: {caught.value}\n")


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_an_archive_that_was_cut_short(model, suffix):
    path = packed(model, suffix)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(pl.PirliteError, match=f"m{suffix} is not a whole tar archive.*again"):
        pl.load(path)


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz"])
def test_a_flipped_bit_in_a_compressed_archive_changes_no_weight(model, kind):
    with tarfile.open(path := model.with_name(f"m.tar.{kind}"), f"w:{kind}") as tar:
        tar.add(model, "m")
    whole = path.read_bytes()
    for at in range(200, len(whole) - 200, len(whole) // 12):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(pl.PirliteError, match="is not a whole tar archive"):
            pl.load(path)


def test_names_that_downloads_and_windows_give(model):
    for suffix, name in (".tar", "m.tar.1"), (".tar", "download"), (".tar.gz", "m.tar (1).gz"):
        assert_is_digits(packed(model, suffix).rename(model.with_name(name)))
    pl.save(pl.load(model), native := model / "m.mlir")
    assert_is_digits(native.rename(model / "m.MLIR"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"\x08\x08", "is no whole ONNX model"),
        ("m.zip", b"PK\x03\x04", "is a zip archive; unpack it"),
        ("inference.yml", b"Global:", "is no model; give a model's folder"),
    ],
)
def test_a_file_of_another_kind(model, name, content, message):
    (model / name).write_bytes(content)
    with pytest.raises(pl.PirliteError, match=f"{name} {message}"):
        pl.load(model / name)


def test_a_path_that_just_misses(model, monkeypatch):
    packed(model)
    with pytest.raises(pl.PirliteError, match=r"Did you mean .*m\.tar or .*模型\?"):
        pl.load(model.parent)
    monkeypatch.chdir(model)
    with pytest.raises(pl.PirliteError, match="found an empty string"):
        pl.load("")


def test_a_link_in_an_archive_is_not_followed(model):
    (model / WEIGHTS).unlink()
    (model / WEIGHTS).symlink_to(DIGITS / WEIGHTS)
    with pytest.raises(pl.PirliteError, match="is missing"):
        pl.load(packed(model))


def test_a_folder_with_a_file_for_each_weight(paddle, tmp_path):
    specs = {"x": ([None, 4], "float32")}
    paddle.export_eager(str(tmp_path / "together" / "m"), "Encoder", specs)
    paddle.export_eager(str(tmp_path / "apart" / "m"), "Encoder", specs, True)
    folder, feeds = tmp_path / "apart", {"x": noise(3, 4)}
    (expected,) = paddle.run(str(tmp_path / "together" / "m"), [feeds])
    for path in (folder, folder / "__model__.json", packed(folder, ".tar.gz")):
        assert_agree(pl.compile(pl.load(path), opt=0)(feeds).values(), expected)
    name = min(pl.load(folder).weights)
    (folder / name).rename(tmp_path / name)
    with pytest.raises(pl.PirliteError, match=f"{name} is missing: it holds a weight"):
        pl.load(folder)
    program = folder / "__model__.json"
    program.write_text(program.read_text().replace(f'"{name}"', f'"../{name}"'))
    with pytest.raises(pl.PirliteError, match="leads out of its folder"):
        pl.load(folder)
