"""Follows the tutorial: writes its files, applies its diffs, and runs its commands."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, downloaded

PARTS = (ROOT / "docs" / "tutorial.md").read_text("utf-8").split("\n## Part")[1:]


def starting_with(mark, block):
    return "".join(
        line.removeprefix(mark) for line in block.splitlines(True) if line.startswith(mark)
    )


def test_part_1(tmp_path):
    follow(PARTS[0], tmp_path)


def test_part_2(tmp_path):
    downloaded("distilbert/distilgpt2", "model.safetensors")
    follow(PARTS[1], tmp_path)


def follow(part, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    steps = re.findall(r"(?s)(?:`(\w+\.py)`:\n\n)?```(\w+)\n(.*?)```", part)
    assert {kind for _, kind, _ in steps} | {"diff"} == {"python", "diff", "console"}
    for name, kind, block in steps:
        if kind == "python":
            (tmp_path / name).write_text(block)
        elif kind == "diff":
            file, old = tmp_path / "my_passes.py", starting_with("-", block)
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, starting_with("+", block)))
        else:
            line = ["sh", "-c", f"exec 2>&1\n{starting_with('$ ', block)}"]
            done = subprocess.run(
                line, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            shown = re.sub(r"(?m)^\$ .*\n", "", block)
            assert doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS), (
                done.stdout
            )
