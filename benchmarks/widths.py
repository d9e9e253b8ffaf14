"""What new input sizes cost: the last axis of a model's one input takes many widths. Linux only.

python benchmarks/widths.py MODEL 1,3,48,100 [--count 200] [--step 1]
"""

import argparse
import random
import time

import numpy as np
from timing import megabytes

import pirlite as pl


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("shape", help="the narrowest")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--step", type=int, default=1)
    options = parser.parse_args()
    run, (*outer, first) = pl.compile(options.model), map(int, options.shape.split(","))
    (name,) = run.inputs

    def seconds(width):
        feeds, start = {name: np.ones((*outer, width), "float32")}, time.perf_counter()
        run(feeds)
        return time.perf_counter() - start

    *widths, widest = range(first, first + (options.count + 1) * options.step, options.step)
    random.Random(0).shuffle(widths)
    seconds(widest)
    compiled, before = run.stats.kernels_compiled, megabytes()
    ratios = [seconds(width) / seconds(width) for width in widths]
    print(f"a first call takes {np.median(ratios):.3f} times as long as a second (median)")
    print(f"{run.stats.kernels_compiled - compiled} more kernels were compiled")
    print(f"resident memory grew by {megabytes() - before:.1f} MB")


if __name__ == "__main__":
    main()
