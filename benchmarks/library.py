"""Time a built library beside `pl.compile`, and its first answer from C beside ONNX Runtime's.

    python benchmarks/library.py MODEL --random [--shape x=1,3,640,640] [--onnx MODEL.onnx]

All use two threads. The first answer is measured on Linux, for a model with one float32 input.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import runtimes
from timing import best_of

import pirlite as pl
from pirlite.cli import inputs


def first_answer(command):
    """The seconds from the start of a process, and its peak memory."""
    start = time.time()
    done = subprocess.run(list(map(str, command)), input="", capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    answered, megabytes = map(float, done.stdout.split())
    return answered - start, megabytes


def compare_first_answers(options, program, feeds, library):
    folder, (image,) = library.parent, feeds.values()
    source, caller = Path(__file__).with_name("first_answer.c"), folder / "first_answer"
    command = ["cc", "-O2", source, f"-I{folder}", library, f"-Wl,-rpath,{folder}", "-o", caller]
    subprocess.run(command, check=True)
    np.savez(given := folder / "inputs.npz", **feeds)
    if not (onnx := options.onnx):
        pl.save(program, onnx := folder / "model.onnx")
    peer = [options.python, runtimes.__file__, "ONNX Runtime", "", onnx, 2, given, folder / "out"]
    commands = {"The library, from C": [caller, 1, *image.shape], "ONNX Runtime": peer}
    rounds = [list(map(first_answer, commands.values())) for _ in range(options.rounds)]
    for name, (seconds, megabytes) in zip(commands, np.min(rounds, axis=0), strict=True):
        print(f"{name:22}first answer in {seconds:.3f} s, with {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--onnx", help="for ONNX Runtime (default: pirlite's export)")
    parser.add_argument("--python", default=sys.executable, help="the one that has ONNX Runtime")
    parser.add_argument("--rounds", type=int, default=7)
    inputs.add_options(parser)
    options = parser.parse_args()
    program = pl.load(options.model)
    feeds = inputs.gather(options, program)
    with tempfile.TemporaryDirectory() as folder:
        library, *_ = pl.build(program, Path(folder, "libmodel.so"))
        built, compiled = pl.load_library(library, threads=2), pl.compile(program, threads=2)
        ours, usual = best_of([lambda: built(feeds), lambda: compiled(feeds)], options.rounds)
        print(f"{library.stat().st_size / 1e6:.2f} MB, running on {built.instruction_set}")
        print(f"A call takes {ours * 1e3:.3f} ms, or {ours / usual:.3f} of pl.compile's time")
        if [x.dtype for x in feeds.values()] == [np.float32] and sys.platform == "linux":
            compare_first_answers(options, program, feeds, library)


if __name__ == "__main__":
    main()
