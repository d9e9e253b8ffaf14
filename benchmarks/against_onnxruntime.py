"""Time a Paddle model on pirlite and, converted to ONNX, on ONNX Runtime.

    python benchmarks/against_onnxruntime.py MODEL MODEL.onnx --random [--shape x=1,3,640,640]

The two take turns on the same input, NumPy in to NumPy out. Each figure is the best round's median.
"""

import argparse
import sys
import time

import numpy as np
import onnxruntime
from timing import one_round

import pirlite as pl
from pirlite.cli import inputs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("onnx")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    inputs.add_options(parser)
    options = parser.parse_args()

    program = pl.load(options.model)
    feeds = inputs.gather(options, program)
    start = time.perf_counter()
    run = pl.compile(program, threads=options.threads)
    compile_seconds = time.perf_counter() - start

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(options.onnx, settings, ["CPUExecutionProvider"])

    for ours, theirs in zip(run(feeds).values(), session.run(None, feeds), strict=True):
        if not np.allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max()):
            sys.exit("the outputs differ, so the times would mean nothing")

    calls = (lambda: run(feeds), lambda: session.run(None, feeds))
    rounds = [
        [one_round(call, seconds=0.4, pause=0.25) for call in calls] for _ in range(options.rounds)
    ]
    ours, theirs = np.min(rounds, axis=0) * 1e3
    print(f"pirlite {ours:.2f} ms, after {compile_seconds:.1f} s of compiling")
    print(f"ONNX Runtime {onnxruntime.__version__} {theirs:.2f} ms")
    print(f"pirlite runs at {theirs / ours:.2f} times its speed")


if __name__ == "__main__":
    main()
