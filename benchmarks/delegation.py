"""Time a model on the `onnxruntime` engine, beside ONNX Runtime called directly on its export.

    python benchmarks/delegation.py MODEL --random [--shape x=1,3,640,640]

The two take turns on the same input, NumPy in to NumPy out. Each figure is the best round's median.
"""

import argparse
import tempfile

from runtimes import open_onnxruntime
from timing import best_of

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

    with tempfile.TemporaryDirectory() as folder:
        pl.save(program, path := f"{folder}/model.onnx")
        session = open_onnxruntime(None, path, options.threads)

    calls = (lambda: run(feeds), lambda: session(feeds))
    delegated, direct = (seconds * 1e3 for seconds in best_of(calls, options.rounds))
    print(f"ops by place: {run.stats.ops_by_place}")
    print(f"delegated {delegated:.2f} ms, direct {direct:.2f} ms: {delegated / direct:.3f} times")


if __name__ == "__main__":
    main()
