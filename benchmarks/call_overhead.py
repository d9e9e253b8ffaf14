"""What a call costs beyond its arithmetic, in bare `np.add` calls on 4 floats.

python benchmarks/call_overhead.py
"""

import timeit

import numpy as np

import pirlite as pl

CHAIN = 200
OPS = {
    "add": lambda b, x, y: x + y,
    "relu": lambda b, x, y: b.relu(x),
    "scale": lambda b, x, y: b.scale(x, 0.5, 1.0),
    "tanh": lambda b, x, y: b.tanh(x),
}


def chain(op, length, opt):
    b = pl.Builder()
    x = first = b.data("x", [4])
    for _ in range(length):
        x = op(b, x, first)
    b.fetch(x, "y")
    run, feeds = pl.compile(b.program, opt), {"x": np.ones(4, "float32")}
    return lambda: run(feeds)


def main():
    x = np.ones(4, "float32")
    print("| Op | One-op call, `opt=2` | One-op call, `opt=0` | Each further op, `opt=0` |")
    print("|---|---|---|---|")
    for name, op in OPS.items():
        calls = [lambda: np.add(x, x), chain(op, 1, 2), chain(op, 1, 0), chain(op, 1 + CHAIN, 0)]
        rounds = [[timeit.timeit(call, number=100) for call in calls] for _ in range(60)]
        unit, generated, one, many = np.min(rounds, axis=0)
        costs = np.array([generated, one, (many - one) / CHAIN]) / unit
        print(f"| `{name}` | {' | '.join(f'{cost:.1f}' for cost in costs)} |")
    print(f"\nOne `np.add` takes {unit * 1e4:.2f} microseconds.")


if __name__ == "__main__":
    main()
