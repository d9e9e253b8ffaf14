"""What matters in a long-running process: long programs, too many threads, and memory. Linux only.

python benchmarks/service.py [MODEL --random --shape ...]
"""

import argparse
import gc
import time

import numpy as np
from timing import best_of, megabytes

import pirlite as pl
from pirlite.cli import inputs
from pirlite.runtime.cpu_count import usable_processors


def seconds_for(ops):
    """To build, to compile and to run: residual blocks of four ops."""
    gc.collect()
    marks, b = [time.process_time()], pl.Builder()
    x = b.data("x", [None, 8])
    for _ in range(ops // 4):
        x = x + b.tanh(x @ np.eye(8, dtype="float32"))
    b.fetch(x, "y")
    marks.append(time.process_time())
    run = pl.compile(b.program, threads=1)
    marks.append(time.process_time())
    run({"x": np.ones((2, 8), "float32")})
    return np.diff([*marks, time.process_time()])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?")
    inputs.add_options(parser)
    options = parser.parse_args()
    if not options.model:
        short, long = np.min([seconds_for(2_000) for _ in range(3)], 0), seconds_for(20_000)
        print(f"build, compile, run: {short.round(2)} s for 2,000 ops, {long.round(2)} for 20,000")
        print(f"ten times the ops take {long.sum() / short.sum():.1f} times as long")
        return
    program = pl.load(options.model)
    feeds = inputs.gather(options, program)
    runs = [pl.compile(program, threads=times * usable_processors()) for times in (1, 4)]
    calls = [lambda run=run: run(feeds) for run in runs]
    fitting, crowded = best_of(calls, 7)
    print(f"4 times more threads than processors take {crowded / fitting:.2f} times as long")
    before, count = megabytes(), min(10_000, int(20 / fitting))
    for _ in range(count):
        calls[0]()
    print(f"{count} calls grew resident memory by {megabytes() - before:.1f} MB")


if __name__ == "__main__":
    main()
