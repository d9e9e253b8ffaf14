"""The tools see both parts of a complex number, and the ONNX exporter refuses it."""

import numpy as np
import pytest

import pirlite as pl
from pirlite.debug.compare import compare, tolerances
from pirlite.debug.watch import summary
from tests.dialects.test_complex import complex_noise, fourier_layer


def test_comparing_allows_rounding_but_not_a_conjugate():
    z = complex_noise(9)
    assert compare(z * np.float32(1 + 1e-6), z, tolerances(None)) is None
    assert compare(z.conj(), z, tolerances(None)) is not None


def test_a_summary_is_of_the_magnitudes():
    assert summary(np.full(99, 3 + 4j)) == "magnitudes: min 5, mean 5, max 5"


def test_blame_drawing_and_export(tmp_path):
    program, feeds, _ = fourier_layer("complex64")
    assert "nothing differs" in str(pl.blame(program, feeds))
    pl.draw(program, tmp_path / "model.dot")
    assert "c64" in (tmp_path / "model.dot").read_text()
    with pytest.raises(pl.PirliteError, match="add on complex numbers"):
        pl.save(program, tmp_path / "model.onnx")
