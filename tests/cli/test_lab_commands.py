import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, program_of

FAULTY = """
import pirlite as pl

@pl.rewrite("hardswish(x)")
def faulty(b, x):
    return b.swish(x)
"""


def test_opt_prints_the_program_and_reads_it_back(command):
    _, text, _ = command("opt DIGITS")
    assert text == f"{pl.load(DIGITS)}\n"
    status, printed, errors = command("opt - --passes channels_last --stats", stdin=text)
    assert (status, printed) == (0, f"{pl.optimize(pl.parse(text), 'channels_last')}\n")
    assert re.search(r"channels_last +[\d.]+ +\d+  \+\d+ transpose", errors)


def test_opt_saves_the_result_with_its_weights(command):
    assert command("opt DIGITS --passes default --output fused.mlir") == (0, "", "")
    assert "7 launches" in command("run fused.mlir --random")[1]


def test_opt_lists_passes(command):
    Path("mine.py").write_text(FAULTY)
    _, text, _ = command("opt --list-passes --plugin mine.py")
    for part in ("\nfaulty\n", "option max_elements=4096", "default = dce,cse,"):
        assert part in text


def test_a_diff_shows_only_what_changed(command):
    Path("mine.py").write_text(FAULTY)
    _, text, _ = command(
        "opt DIGITS --plugin mine.py --passes cse,faulty --print-after diff --quiet"
    )
    changed = [line for line in text.splitlines() if line[:2] in ("+ ", "- ")]
    assert text.startswith("// cse: no change\n")
    assert len(changed) == 8
    assert changed[1] == "+  %25 = pd_op.swish(%24) : tensor<?x16x8x8xf32>"


def test_the_text_after_each_pass_parses(command):
    _, text, _ = command("opt DIGITS --passes default --print-after ir --quiet")
    programs = [pl.parse(part) for part in re.split("// after .*\n", text)[1:]]
    assert len(programs) == len(pl.default_passes())
    assert str(programs[-1]) == str(pl.optimize(pl.load(DIGITS)))


def test_blame_exits_with_0_if_nothing_differs(command):
    status, text, _ = command("blame DIGITS --random --shrink")
    assert (status, text.split(":")[0], list(Path().iterdir())) == (0, "nothing differs", [])


def test_blame_writes_a_case_that_fails_again(command):
    Path("mine.py").write_text(FAULTY)
    status, text, _ = command(
        "blame DIGITS --random --plugin mine.py --passes cse --passes faulty --shrink --threads 1"
    )
    assert status == 1
    assert "--threads 1" in text
    assert "guilty: pass faulty (number 2 of 2)\nfirst op that differs: %25 = pd_op.hardsw" in text
    assert len(pl.load("shrunk.mlir").ops) == 3
    status, again, _ = command(text.rpartition("again: pirlite")[2])
    assert (status, again.splitlines()[0]) == (1, text.splitlines()[0])


def test_run_fetches_values_and_profiles(command):
    status, text, _ = command("run DIGITS --random --fetch %24,39 --output o.npz --profile t.json")
    assert status == 0
    assert "value   %24 = pd_op.batch_norm: float32[1, 16, 8, 8]  min" in text
    assert re.search(r"% +[\d.]+ GFLOP/s .* conv2d\+add\+hardswish", text)
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    with np.load("o.npz") as arrays:
        assert list(arrays) == ["fetch_name_0", "%24", "%39"]


def test_run_prints_once_and_stops_at_nan(command):
    pl.save(program_of(lambda b, x: b.log(b.print(x) - 9), x=[2]), "log.mlir")
    assert command("run log.mlir --random")[1].count("Variable: x") == 1
    status, _, errors = command("run log.mlir --random --stop-at-nan")
    assert status == 1
    assert "%4 = pd_op.log: it makes the first NaN" in errors


def test_bench(command):
    status, text, _ = command("bench DIGITS --random --passes default,-fuse_epilogues --seconds 0")
    assert status == 0
    assert re.search(
        r"baseline +[\d.]+ +7 .*\npasses +[\d.]+ +12 .*\nspeedup.*\noutputs  agree", text
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("opt DIGITS --passes cse,dec", "did you mean 'dce'"),
        ("opt", "standard input: expected 'module'"),
        ("opt DIGITS --plugin none.py", "cannot load plug-in none.py"),
        (
            "run DIGITS --random --fetch %99",
            "unknown value '%99'; the printed program has %0 to %40",
        ),
        ("run DIGITS --random --profile trace.txt", "--profile to name a .json file"),
        (f"run DIGITS --random --profile {shlex.quote(str(DIGITS))}/inference.json", "replace"),
        ("blame DIGITS --random --output small.mlir", "--shrink beside --output"),
        ("blame shrunk.mlir --random --shrink", "replaces no file that is read"),
        ("blame DIGITS --random --place tpu", "unknown place 'tpu'"),
        ("blame DIGITS --random --tolerance -1", "a tolerance of 0 or more"),
        ("bench DIGITS --random", "--passes or --baseline"),
        ("show DIGITS --output graph.txt", "a .dot, .svg, .png or .pdf file"),
        ("show DIGITS --passes cse", "--output beside --passes"),
    ],
)
def test_a_mistake_is_a_message(command, line, message):
    status, _, errors = command(line)
    assert status == 1
    assert message in errors


def test_long_work_shows_progress_only_on_a_terminal():
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    line = [sys.executable, "-m", "pirlite", "bench", DIGITS, "--random", "--opt", "1"]
    line += ["--passes", "cse", "--seconds", "1"]
    assert subprocess.run(line, capture_output=True, check=True).stderr == b""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.set_blocking(ours, False)
    assert b"timing:" in os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
