"""What Paddle 1.8.5 and 2.6.2 have saved gives the answers that they gave."""

import numpy as np
import pytest

import pirlite as pl
from tests.formats.legacy.recorded import calls_of, cases_in, check, unpacked
from tests.oracle.test_sweeps import assert_agree
from tests.support import DIGITS, assert_close

PARTS = 3


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("archive", ["1.8.5.tar.xz", "2.6.2.tar.xz"])
def test_the_answers_are_those_of_the_writer(archive, part, tmp_path):
    failures, cases = [], list(cases_in(archive).items())[part::PARTS]
    for name, files in cases:
        try:
            check(pl.load(unpacked(files, tmp_path / name)), files, opt=0)
        except (AssertionError, pl.PirliteError) as error:
            failures.append(f"{name}, {files['what.txt'].decode()}: {str(error)[:400]}")
    assert len(cases) > 50
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", ["Decoder", "break_and_continue", "branches_of_two_shapes"])
def test_control_flow_compiles_and_is_converted_for_paddle_3(name, paddle, tmp_path):
    files = cases_in("2.6.2.tar.xz")[name]
    program = pl.load(unpacked(files, tmp_path))
    check(program, files)
    pl.save(program, tmp_path / "converted.json")
    feeds, expected = zip(*calls_of(files), strict=True)
    for answers, wanted in zip(
        paddle.run(str(tmp_path / "converted"), feeds), expected, strict=True
    ):
        assert_agree(answers, wanted)


def test_a_trained_network_needs_no_numpy_kernel():
    run, held_out = pl.compile(DIGITS / "paddle-2.tar.gz"), np.load(DIGITS / "held_out.npz")
    (scores,) = run({"image": held_out["image"]}).values()
    assert_close(scores, held_out["paddle_scores"])
    assert not run.stats.fallback_ops
