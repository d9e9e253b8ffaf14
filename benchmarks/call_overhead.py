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


def chain(op, length, opt, size=4):
    b = pl.Builder()
    x = first = b.data("x", [size])
    for _ in range(length):
        x = op(b, x, first)
    b.fetch(x, "y")
    run, feeds = pl.compile(b.program, opt), {"x": np.ones(4, "float32")}
    return lambda: run(feeds)


def decoder(turns):
    b, (w, rows) = pl.Builder(), np.random.default_rng(0).standard_normal((2, 16, 16), "float32")
    _, y = b.while_(
        lambda i, _: i < turns,
        lambda i, y: (i + 1, b.tanh(y @ w + b.gather(rows, b.argmax(y)))),
        [0, b.data("x", [16])],
    )
    b.fetch(y, "y")
    run, feeds = pl.compile(b.program), {"x": np.ones(16, "float32")}
    return lambda: run(feeds)


def best_times(calls):
    rounds = [[timeit.timeit(call, number=100) for call in calls] for _ in range(60)]
    return np.min(rounds, axis=0)


def main():
    x = np.ones(4, "float32")
    print("| Op | One-op call | With an open size | At `opt=0` | Each further op, `opt=0` |")
    print("|---|---|---|---|---|")
    for name, op in OPS.items():
        calls = [chain(op, 1, 2), chain(op, 1, 2, None), chain(op, 1, 0), chain(op, 1 + CHAIN, 0)]
        unit, *singles, many = best_times([lambda: np.add(x, x), *calls])
        costs = np.array([*singles, (many - singles[-1]) / CHAIN]) / unit
        print(f"| `{name}` | {' | '.join(f'{cost:.1f}' for cost in costs)} |")
    unit, short, long = best_times([lambda: np.add(x, x), decoder(1), decoder(1 + CHAIN)])
    print(f"\nAn iteration of a decoder's loop costs {(long - short) / CHAIN / unit:.2f}.")
    print(f"One `np.add` takes {unit * 1e4:.2f} microseconds.")


if __name__ == "__main__":
    main()
