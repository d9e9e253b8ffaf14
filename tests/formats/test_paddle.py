import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, assert_close, noise

SAVED = Path(__file__).parent / "paddle_saved"


@pytest.mark.parametrize("opt", [0, 2])
@pytest.mark.parametrize("file", sorted(SAVED.glob("*.json")), ids=lambda file: file.stem)
def test_results_are_those_that_paddle_recorded(file, opt):
    with np.load(file.with_suffix(".npz")) as recorded:
        outputs = pl.compile(pl.load(file), opt)({"x": recorded["x"]})
        assert len(outputs) == len(recorded) - 1
        for index, actual in enumerate(outputs.values()):
            expected = recorded[f"arr_{index}"]
            # For the maximum of a window of only padding, Paddle gives the lowest float.
            expected[expected == np.finfo("float32").min] = -np.inf
            assert_close(actual, expected)


@pytest.mark.parametrize("opt", [0, 1, 2])
def test_the_trained_model_matches_paddle(opt):
    run = pl.compile(pl.load(DIGITS), opt)
    with np.load(DIGITS / "held_out.npz") as data:
        (scores,) = run({"image": data["image"]}).values()
        assert_close(scores, data["paddle_scores"])
    assert bool(run.stats.fallback_ops) == (opt < 2)


@pytest.fixture
def folder(tmp_path):
    for file in DIGITS.glob("inference.*"):
        shutil.copy(file, tmp_path)
    return tmp_path


def edit(folder, change):
    document = json.loads((folder / "inference.json").read_text())
    change(document, document["program"]["regions"][0]["blocks"][0]["ops"])
    (folder / "inference.json").write_text(json.dumps(document))


def first(ops, name):
    return next(op for op in ops if op["#"] == name)


def set_attribute(op, name, value):
    next(entry for entry in op["A"] if entry["N"] == name)["AT"]["D"] = value


@pytest.mark.parametrize("ending", ["", "inference", "inference.json", "inference.pdiparams"])
def test_a_model_is_found_by_folder_prefix_or_file(folder, ending):
    (folder / "config.json").write_text("{}")
    assert str(pl.load(folder / ending)) == str(pl.load(str(DIGITS)))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_there_is_a_recorded_file_of_each_older_version(version):
    document = json.loads((SAVED / f"version_{version}.json").read_text())
    assert document["base_code"]["version"] == version


def test_constant_operands_do_not_clutter_the_program():
    text = str(pl.load(DIGITS))
    assert "full" not in text
    assert "{kernel_size = [2, 2], strides = [2, 2]}" in text


def test_all_unsupported_ops_are_listed_at_once(folder):
    def change(_, ops):
        first(ops, "1.hardswish")["#"] = "1.novel"
        first(ops, "1.hardswish")["#"] = "1.novel"
        inner = {"blocks": [{"ops": [{"#": "3.mine"}]}]}
        first(ops, "1.softmax").update({"#": "1.loop", "regions": [inner]})

    edit(folder, change)
    with pytest.raises(
        pl.PirliteError, match=r"custom_op.mine \(1\), pd_op.loop \(1\), pd_op.novel \(2\)"
    ):
        pl.load(folder)


def use_side_result(_, ops):
    first(ops, "1.hardswish")["I"] = [{"%": first(ops, "1.batch_norm_")["O"][1]["%"]}]


def train_batch_norm(_, ops):
    for name in ("is_test", "use_global_stats"):
        set_attribute(first(ops, "1.batch_norm_"), name, False)


def add_attribute(_, ops):
    first(ops, "1.softmax")["A"].append({"N": "mood", "AT": {"#": "0.a_i32", "D": 1}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda doc, _: doc["base_code"].update(version=5), "version 1 to 4, found 5"),
        (lambda doc, _: doc.pop("base_code"), "not a Paddle 3 program"),
        (lambda _, ops: first(ops, "1.conv2d").pop("I"), "damaged"),
        (lambda _, ops: first(ops, "1.softmax").update(I=[{"%": 999}]), "value 999 is used before"),
        (
            lambda _, ops: set_attribute(first(ops, "1.conv2d"), "data_format", "NCDHW"),
            r"conv2d: data_format: .*found 'NCDHW'\n  at op \d+ of inference.json",
        ),
        (use_side_result, "a result of pd_op.batch_norm that only training has"),
        (train_batch_norm, "eval mode"),
        (add_attribute, "unknown attribute 'mood'"),
    ],
)
def test_a_program_that_cannot_be_followed_is_refused(folder, change, message):
    edit(folder, change)
    with pytest.raises(pl.PirliteError, match=f"inference.json: .*{message}"):
        pl.load(folder)


def test_wrong_result_types_are_only_hints(folder):
    edit(folder, lambda _, ops: first(ops, "1.conv2d")["O"][0]["TT"]["D"].__setitem__(1, [7]))
    assert str(pl.load(folder)) == str(pl.load(DIGITS))


def test_outputs_follow_their_columns(folder):
    def add_output(_, ops):
        extra = json.loads(json.dumps(ops[-1])) | {"I": [{"%": first(ops, "1.data")["O"][0]["%"]}]}
        set_attribute(ops[-1], "col", 1)
        set_attribute(extra, "name", "image")
        ops.append(extra)

    edit(folder, add_output)
    assert list(pl.load(folder).outputs) == ["image", "fetch_name_0"]


def test_a_parameter_that_is_not_persistable_has_no_record(folder):
    def add_parameter(_, ops):
        extra = json.loads(json.dumps(first(ops, "p"))) | {"OA": [0, 1, 0]}
        extra["A"][3], extra["O"]["%"] = "a_state", 9999
        ops.insert(0, extra)

    edit(folder, add_parameter)
    feeds = {"image": noise(1, 1, 8, 8)}
    for opt in (0, 1):
        np.testing.assert_equal(*(pl.compile(pl.load(x), opt)(feeds) for x in (folder, DIGITS)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "at the weight 'linear_0.w_0': expected 1280 more bytes"),
        (lambda data: data + b"\0", "1 bytes are left"),
        (lambda data: data[:2], "the end of the file"),
        (lambda data: b"some other file" + data, "expected a tensor record"),
        (
            lambda data: data.replace(b"\x08\x05", b"\x08\x02", 1),
            r"float32\[16\], found int32\[16\]",
        ),
        (lambda data: data.replace(b"\x10\x10", b"\x10\x0f", 1), r"\[16\], found float32\[15\]"),
        (lambda data: data.replace(b"\x08\x05", b"\x08\x20", 1), "dtype number 32"),
    ],
)
def test_weights_are_checked_against_the_program(folder, change, message):
    file = folder / "inference.pdiparams"
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(pl.PirliteError, match=f"inference.pdiparams: .*{message}"):
        pl.load(folder)


def test_missing_and_wrong_files_are_explained(folder):
    def refuses(path, message):
        with pytest.raises(pl.PirliteError, match=message):
            pl.load(path)

    refuses(folder / "nothing", "there is no model at")
    shutil.copy(folder / "inference.json", folder / "other.json")
    (folder / "inference.pdiparams").unlink()
    refuses(folder, "several models; .*: inference.json, other.json")
    refuses(folder / "inference", "inference.pdiparams is missing")
    (folder / "other.json").write_text("{")
    refuses(folder / "other", "not valid JSON")
    (folder / "inference.json").unlink()
    (folder / "other.json").unlink()
    refuses(folder, "holds no Paddle program")
