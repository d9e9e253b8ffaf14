"""Time a Paddle model on pirlite, Paddle Inference, ONNX Runtime and OpenVINO.

    python benchmarks/models.py MODEL --random [--shape x=1,3,640,640] [--onnx MODEL.onnx]

Each has a process of its own, and they take turns on one input, NumPy in to NumPy out. A time is
the best round's median. A peer whose outputs differ from pirlite's is timed too, and marked.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import runtimes

import pirlite as pl
from pirlite.cli import inputs
from pirlite.formats.files import read_model


class Contender:
    def __init__(self, name, options, folder):
        python = sys.executable if name == "pirlite" else options.python
        prefix = read_model(options.model, lambda file: file.with_suffix(""))
        outputs = folder / "outputs.npz"
        given = name, prefix, options.onnx, options.threads, folder / "inputs.npz", outputs
        start = time.time()
        self.process = subprocess.Popen(
            [python, runtimes.__file__, *map(str, given)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if name == "pirlite" else subprocess.DEVNULL,
            env=os.environ | {"PIRLITE_CACHE_DIR": str(folder), "ORT_DISABLE_TELEMETRY": "1"},
            text=True,
            bufsize=1,
        )
        answered, self.megabytes = map(float, self.process.stdout.readline().split() or (0, 0))
        self.startup, self.times = answered - start, []
        self.outputs = list(np.load(outputs).values()) if answered else None

    def take_a_turn(self):
        print(file=self.process.stdin)
        self.times.append(float(self.process.stdout.readline()) * 1e3)


def agree(ours, theirs):
    """Boxes with near-equal scores may change places, so values are compared in sorted order."""
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return False
    pairs = ((np.sort(x, None), np.sort(y, None)) for x, y in zip(ours, theirs, strict=True))
    return all(np.allclose(x, y, rtol=0, atol=0.02 * np.abs(x).max(initial=0)) for x, y in pairs)


def race(options, folder):
    cold = Contender("pirlite", options, folder)
    cold.process.communicate()
    if cold.outputs is None:
        sys.exit(1)
    everyone = {name: Contender(name, options, folder) for name in runtimes.RUNTIMES}
    racing = {n: x for n, x in everyone.items() if x.outputs}
    for _ in range(options.rounds):
        for each in racing.values():
            each.take_a_turn()
    print(f"{'':24}{'ms a call':>10}{'ratio':>8}{'first answer, s':>17}{'peak MB':>9}")
    print(f"{'pirlite, empty cache':42}{cold.startup:17.2f}{cold.megabytes:9.0f}")
    for name, each in everyone.items():
        each.process.communicate()
        if name in racing:
            best, ours = min(each.times), min(racing["pirlite"].times)
            figures = f"{best:10.2f}{best / ours:8.2f}{each.startup:17.2f}{each.megabytes:9.0f}"
            mark = "" if agree(cold.outputs, each.outputs) else "  gives other outputs"
            print(f"{name:24}{figures}{mark}")
        else:
            print(f"{name:24}is missing, or fails")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--onnx", help="for ONNX Runtime and OpenVINO (default: pirlite's export)")
    parser.add_argument("--python", default=sys.executable, help="the one that has the peers")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    inputs.add_options(parser)
    options = parser.parse_args()
    program = pl.load(options.model)
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name, "inputs.npz"), **inputs.gather(options, program))
        if not options.onnx:
            options.onnx = Path(name, "model.onnx")
            pl.save(program, options.onnx)
        race(options, Path(name))


if __name__ == "__main__":
    main()
