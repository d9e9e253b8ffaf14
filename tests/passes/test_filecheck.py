"""Pipes each case in filecheck/ through its file's RUN line, and FileCheck reads the result."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pirlite as pl

FILES = sorted(Path(__file__).with_name("filecheck").glob("*.mlir"))
CASES = [
    pytest.param(re.search("// RUN: pirlite (.*)", text)[1], case, id=f"{path.stem}-{number}")
    for path in FILES
    for text in [path.read_text("utf-8")]
    for number, case in enumerate(text.split("// -----\n"))
]


def filecheck(case, printed):
    Path("case.mlir").write_text(case, "utf-8")
    arguments = [sys.executable, "-m", "filecheck", "case.mlir"]
    return subprocess.run(arguments, input=printed, capture_output=True, text=True)


@pytest.mark.parametrize(("line", "case"), CASES)
def test_case(command, line, case):
    status, printed, errors = command(f"{line} --verify-each", stdin=case)
    assert status == 0, errors
    checked = filecheck(case, printed)
    assert checked.returncode == 0, checked.stdout + checked.stderr + printed


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_first_case_fails_without_its_pass(command, path):
    case = path.read_text("utf-8").split("// -----\n")[0]
    assert filecheck(case, command("opt", stdin=case)[1]).returncode


def test_every_default_pass_has_a_file():
    assert {path.stem for path in FILES} == set(pl.default_passes())
