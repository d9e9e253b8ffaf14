"""What a signal handler raises, such as a request's timeout, reaches the caller as itself."""

import functools
import gzip
import json
import pathlib
import shutil
import signal

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.llvm import compiler as pool
from pirlite.dialects.pd_op.functions import Tan
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.sorting import Unique
from tests.support import DIGITS, noise, program_of


def deleting(number, frame):
    del number, frame
    raise TimeoutError


def leaving(error, *arguments):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise error


@pytest.fixture(params=[deleting, functools.partial(leaving, TimeoutError)], ids=["plain", "once"])
def interrupt(request, monkeypatch):
    """Makes the signal arrive during the next call of a function. Later calls are left alone."""

    def during(owner, name):
        function, pending = getattr(owner, name), [signal.SIGINT]

        def interrupted(*args, **kwargs):
            if pending:
                signal.raise_signal(pending.pop())
            return function(*args, **kwargs)

        monkeypatch.setattr(owner, name, interrupted)

    earlier = signal.signal(signal.SIGINT, request.param)
    yield during
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("target", [(Tan, "formula"), (Unique, "reference")], ids=str)
def test_in_a_numpy_kernel(interrupt, target):
    run = pl.compile(program_of(lambda b, x: b.unique(b.tan(x)), x=[2]), opt=0)
    interrupt(*target)
    with pytest.raises(TimeoutError):
        run({"x": [0, 0]})
    assert run({"x": [0, 0]})["y0"].tolist() == [0]


@pytest.mark.parametrize(
    "target",
    [(Tan, "formula"), (Softmax, "reference"), (pl.Program, "erase"), (pathlib.Path, "open")],
    ids=["tracing a formula", "folding a constant", "a pass", "the code cache"],
)
def test_while_compiling(interrupt, target):
    program = program_of(lambda b, x: b.tan(x + b.softmax(noise(2))), x=[2])
    pool._pool.clear()
    interrupt(*target)
    with pytest.raises(TimeoutError):
        pl.compile(program, threads=1)


def test_in_an_engine(interrupt):
    class Slow(pl.Engine):
        name, min_region_size = "slow", 1

        def supports(self, op):
            return True

        def build(self, region):
            return lambda inputs: [np.tan(inputs[0])]

    run = pl.compile(program_of(lambda b, x: b.tan(x), x=[2]), engines=[Slow()])
    interrupt(np, "tan")
    with pytest.raises(TimeoutError):
        run({"x": noise(2)})


def test_while_loading_or_saving(interrupt, tmp_path):
    program = pl.load(DIGITS)
    interrupt(pathlib.Path, "open")
    with pytest.raises(TimeoutError):
        pl.save(program, tmp_path / "m.mlir")
    assert not list(tmp_path.iterdir())
    signal.signal(signal.SIGINT, deleting)
    interrupt(pathlib.Path, "open")
    with pytest.raises(TimeoutError):
        pl.load(DIGITS)


def test_the_same_exception_from_a_pass_itself_is_blamed_on_the_pass():
    def impatient(program):
        raise TimeoutError

    with pytest.raises(pl.PirliteError, match="pass impatient: TimeoutError"):
        pl.optimize(pl.load(DIGITS), [impatient])


def test_a_value_error_is_not_taken_for_a_damaged_file(interrupt):
    signal.signal(signal.SIGINT, functools.partial(leaving, ValueError("late")))
    interrupt(json, "loads")
    with pytest.raises(ValueError, match="late"):
        pl.load(DIGITS)


def test_one_that_a_library_turns_into_its_own_error(interrupt, tmp_path):
    path = shutil.make_archive(tmp_path / "m", "gztar", DIGITS)
    interrupt(gzip.GzipFile, "read")
    with pytest.raises(TimeoutError):
        pl.load(path)


def test_an_older_one_that_the_caller_is_handling_is_left_alone(interrupt, tmp_path):
    with pytest.raises(pl.PirliteError, match="cannot write"):  # noqa: PT012
        try:
            signal.raise_signal(signal.SIGINT)
        except TimeoutError:
            pl.save(pl.load(DIGITS), tmp_path / "no" / "m.mlir")
