import numpy as np
import pytest

from pirlite.cli.main import main
from tests.support import DIGITS, ROOT, assert_close, noise

RESIZE = ROOT / "tests/formats/paddle_saved/resize.json"


@pytest.fixture
def pirlite(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, options):
        status = main(["run", str(model), *options.split()])
        printed = capsys.readouterr()
        return status, printed.err if status else printed.out

    return run


@pytest.mark.parametrize("option", ["image=x.npy", "x.npy", "in.npz", "image=in.npz"])
def test_files_in_and_out(pirlite, option):
    with np.load(DIGITS / "held_out.npz") as data:
        images, scores = data["image"], data["paddle_scores"]
    np.save("x.npy", images)
    np.savez("in.npz", image=images)
    status, text = pirlite(DIGITS, f"--input {option} --output out.npz")
    assert status == 0
    assert "fetch_name_0: float32[200, 10]  min" in text
    assert "on NumPy: none" in text
    assert "ms a call" in text
    with np.load("out.npz") as outputs:
        assert_close(outputs["fetch_name_0"], scores)


def test_random_inputs(pirlite):
    assert "image: float32[1, 1, 8, 8]" in pirlite(DIGITS, "--random")[1]
    _, text = pirlite(RESIZE, "--random --shape x=2,4,16,9 --opt 0")
    assert "x: float32[2, 4, 16, 9]" in text
    assert "on NumPy: pd_op." in text


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (DIGITS, "", "missing input 'image' (float32[?, 1, 8, 8]); give --input image="),
        (
            DIGITS,
            "--input image=small.npy",
            "'image': expected shape [?, 1, 8, 8], found shape [2]",
        ),
        (DIGITS, "--input image=wide.npy", "'image': expected dtype float32, found dtype float64"),
        (DIGITS, "--input picture=small.npy", "unknown input 'picture'; known: image"),
        (DIGITS, "--input image=none.npy", "cannot read none.npy"),
        (DIGITS, "--input image=objects.npy", "not a whole .npy or .npz file of numbers"),
        (DIGITS, "--input small.npy --input small.npy", "given twice"),
        (DIGITS, "--random --shape image=1,x", "expected --shape NAME=SIZE"),
        (DIGITS, "--random --shape image=1,1,9,9", "found shape [1, 1, 9, 9]"),
        (DIGITS, "--shape image=1,1,8,8", "--shape is for inputs that --random makes up"),
        (DIGITS, "--random --shape 1,1,8,8 --shape 2,1,8,8", "one --shape for an input"),
        (DIGITS, "--random --output out.npy", "--output to name a .npz file"),
        (DIGITS, "--random --threads 0", "from 1 to 1024 threads"),
        (DIGITS, "--random --output no/out.npz", "cannot write no/out.npz"),
        (RESIZE, "--random", "give its sizes with --shape x=N,4,N,N"),
        ("nowhere", "--random", "there is no model at nowhere"),
    ],
)
def test_a_mistake_is_one_message_and_a_failing_status(pirlite, model, options, message):
    np.save("small.npy", noise(2))
    np.save("wide.npy", np.ones((1, 1, 8, 8)))
    np.save("objects.npy", np.array([{}]))
    status, text = pirlite(model, options)
    assert (status, text.count("\n")) == (1, 1)
    assert message in text


def test_npz_files_as_people_save_them(command):
    image = np.zeros((1, 1, 8, 8), "float32")
    np.savez("unnamed.npz", image)
    np.savez("notes.npz", image=image, notes={"camera": 3})
    for given in ("unnamed.npz", "image=unnamed.npz", "image=notes.npz"):
        status, text, _ = command(f"run DIGITS --opt 0 --input {given}")
        assert (status, "float32[1, 10]" in text) == (0, True)
    assert "'notes' in notes.npz is not a whole array" in command("run DIGITS --input notes.npz")[2]
