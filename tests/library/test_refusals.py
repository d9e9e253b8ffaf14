"""What cannot become a library gets a message, and leaves no file."""

import ctypes

import pytest

import pirlite as pl
from pirlite.library.platforms import find_platform
from tests.support import program_of

OUTPUT = f"libmodel{find_platform(None).suffix}"


def refusal(program, folder, output=OUTPUT, **options):
    with pytest.raises(pl.PirliteError) as caught:
        pl.build(program, folder / output, **options)
    assert not list(folder.iterdir())
    return str(caught.value)


def test_each_op_that_needs_python_is_listed_with_advice(tmp_path):
    halve = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(lambda x: x / 2)
    pl.register_extern("halve_for_a_library", halve, arguments=["float32"], returns="float32")

    def needing_python(b, x):
        wide = b.cast(x, "float64")
        foreign = b.call_extern("halve_for_a_library", x)
        return b.print(x), b.uniform([2]), b.uniform([3]), wide @ wide, foreign

    message = refusal(program_of(needing_python, x=[2, 2]), tmp_path)
    assert "pd_op.print (1): remove it" in message
    assert "pd_op.uniform (2): make the random numbers an input" in message
    assert "pd_op.matmul (1): no generated kernel runs it on float64" in message
    assert "its function is in this process only" in message
    assert "test_refusals.py" in message


def test_state_and_complex_tensors(tmp_path):
    b = pl.Builder()
    b.set_parameter(total := b.parameter("n", [0.0]) + b.data("x", [1]), "n")
    b.fetch(total, "y")
    assert "cannot store into the parameter 'n'" in refusal(b.program, tmp_path)
    b = pl.Builder()
    b.fetch(b.data("x", [1], "complex64"), "y")
    assert "real tensors, but 'x' is" in refusal(b.program, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "aarch64-linx"}, "did you mean 'aarch64-linux'"),
        ({"target": "x86_64-windows", "output": "libm.so"}, "such as libmodel.dll"),
        ({"output": f"my {OUTPUT}"}, "with only ASCII letters"),
        ({"instruction_sets": ["avx3"]}, "unknown instruction set"),
        ({"instruction_sets": "avx2"}, "a list of one or more instruction sets"),
        ({"precision": "low"}, "'highest' or 'high'"),
        ({"output": OUTPUT.replace("model", "json"), "wheel": True}, "a new Python package"),
    ],
)
def test_bad_options(options, message, tmp_path):
    assert message in refusal(program_of(lambda b, x: -x, x=[1]), tmp_path, **options)


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("no-such-cc", "needs a C compiler"), ("cc --no-such-option", "cannot link the library")],
)
def test_a_compiler_that_is_missing_or_fails(compiler, message, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    assert message in refusal(program_of(lambda b, x: -x, x=[1]), tmp_path)
