"""The largest error of each generated float32 function, in units in the last place (ULP).

    python benchmarks/accuracy.py [--every 1]

It tries every Nth bit pattern, against the same op in float64. `pow` gets seeded random pairs.
"""

import argparse

import numpy as np
from scipy import special

import pirlite as pl

EXACT = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "tanh": np.tanh,
    "erf": special.erf,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "sin": np.sin,
    "cos": np.cos,
    "elementwise_pow": np.power,
}
CHUNK = 2**20


def error(actual, exact):
    """Infinite if a NaN or an infinity is in the wrong place."""
    rounded = exact.astype("float32")
    is_right = (actual == rounded) & np.isinf(actual) | (np.isnan(actual) & np.isnan(exact))
    unit = np.exp2(np.frexp(exact)[1].clip(-125, 128) * (exact != 0) - 125 * (exact == 0) - 24.0)
    return np.nan_to_num(np.abs(actual - exact) / unit, nan=np.inf).max(where=~is_right, initial=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=1)
    every, random = parser.parse_args().every, np.random.default_rng(0)
    for name, exact in EXACT.items():
        b = pl.Builder()
        names = "xy"[: 1 + (exact is np.power)]
        b.fetch(getattr(b, name)(*(b.data(each, [None]) for each in names)), "result")
        run, worst = pl.compile(b.program), 0
        for start in range(0, 2**32, CHUNK * every):
            bits = np.arange(start, min(start + CHUNK * every, 2**32), every).astype("uint32")
            x = bits.view("float32")
            with np.errstate(all="ignore"):
                # Exponents that spread the powers over the whole range.
                y = names[1:] and (random.uniform(-155, 135, len(x)) / np.log2(abs(x))).astype("f")
                feeds = dict(zip(names, (x, y), strict=False))
                wanted = exact(*(array.astype("float64") for array in feeds.values()))
                worst = max(worst, error(run(feeds)["result"], wanted))
        print(f"{name:16} {worst:.2f}", flush=True)


if __name__ == "__main__":
    main()
