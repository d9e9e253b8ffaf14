"""Time a model on pirlite, Paddle Inference, ONNX Runtime and OpenVINO.

    python benchmarks/models.py MODEL --random [--shape x=1,3,640,640] [--onnx MODEL.onnx]

Each has a process of its own, and they take turns on one input, NumPy in to NumPy out. A time is
the best round's median. An error is the largest difference from pirlite's reference kernels, over
the largest magnitude in that output.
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
        is_ours, outputs = name.startswith("pirlite"), folder / "outputs.npz"
        python = sys.executable if is_ours else options.python
        given = name, options.file, options.onnx, options.threads, folder / "inputs.npz", outputs
        start = time.time()
        self.process = subprocess.Popen(
            [python, runtimes.__file__, *map(str, given)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if is_ours else subprocess.DEVNULL,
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


def error_of(outputs, expected, in_any_order):
    if [x.shape for x in outputs] != [x.shape for x in expected]:
        return np.inf
    worst = 0.0
    for pair in zip(outputs, expected, strict=True):
        x, y = (np.float64(np.sort(each, None) if in_any_order else each) for each in pair)
        worst = np.maximum(worst, np.abs(x - y).max(initial=0) / np.abs(y).max(initial=1e-30))
    return worst


def race(options, folder, expected):
    cold = Contender("pirlite", options, folder)
    cold.process.communicate()
    if cold.outputs is None:
        sys.exit(1)
    everyone = {name: Contender(name, options, folder) for name in runtimes.RUNTIMES}
    racing = {n: x for n, x in everyone.items() if x.outputs}
    for _ in range(options.rounds):
        for each in racing.values():
            each.take_a_turn()
    print(f"{'':24}{'ms a call':>10}{'ratio':>8}{'error':>8}{'first answer, s':>17}{'peak MB':>9}")
    print(f"{'pirlite, empty cache':50}{cold.startup:17.2f}{cold.megabytes:9.0f}")
    for name, each in everyone.items():
        each.process.communicate()
        if name in racing:
            best, ours = min(each.times), min(racing["pirlite"].times)
            error = error_of(each.outputs, expected, options.any_order)
            start = f"{each.startup:17.2f}{each.megabytes:9.0f}"
            print(f"{name:24}{best:10.3f}{best / ours:8.2f}{error:8.0e}{start}")
        else:
            print(f"{name:24}is missing, or fails")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--onnx", help="for ONNX Runtime and OpenVINO (default: pirlite's export)")
    parser.add_argument("--python", default=sys.executable, help="the one that has the peers")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--any-order", action="store_true", help="for boxes, which change places")
    inputs.add_options(parser)
    options = parser.parse_args()
    program, options.file = pl.load(options.model), read_model(options.model, str)
    feeds = inputs.gather(options, program)
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name, "inputs.npz"), **feeds)
        if options.file.endswith(".onnx"):
            options.onnx = options.file
        if not options.onnx:
            options.onnx = Path(name, "model.onnx")
            pl.save(program, options.onnx)
        race(options, Path(name), list(pl.compile(program, opt=0)(feeds).values()))


if __name__ == "__main__":
    main()
