"""Time a model on the `onnxruntime` engine, beside ONNX Runtime called directly on its export.

    python benchmarks/delegation.py MODEL --random [--shape x=1,3,640,640]

The two take turns on the same input, NumPy in to NumPy out. Each figure is the best round's median.
"""

import argparse
import tempfile

import numpy as np
import onnxruntime
from timing import one_round

import pirlite as pl
from pirlite.cli import inputs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    inputs.add_options(parser)
    options = parser.parse_args()

    program = pl.load(options.model)
    feeds = inputs.gather(options, program)
    run = pl.compile(program, threads=options.threads, engines=["onnxruntime"])

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    with tempfile.TemporaryDirectory() as folder:
        pl.save(program, path := f"{folder}/model.onnx")
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])

    calls = (lambda: run(feeds), lambda: session.run(None, feeds))
    rounds = [
        [one_round(call, seconds=0.4, pause=0.25) for call in calls] for _ in range(options.rounds)
    ]
    delegated, direct = np.min(rounds, axis=0) * 1e3
    print(f"ops by place: {run.stats.ops_by_place}")
    print(f"delegated {delegated:.2f} ms, direct {direct:.2f} ms: {delegated / direct:.3f} times")


if __name__ == "__main__":
    main()
